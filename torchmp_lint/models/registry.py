"""Connects launchers, the meanings of calls and the methods of library objects to handlers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..index.services import Service
from ..interpreter.invocation import Invocation
from ..interpreter.library import Body
from ..interpreter.machine import Machine
from ..settings.launchers import Form
from ..timeline.values import Kind, Obj, Value
from .tables.calls import Meaning

FunctionHandler = Callable[[Machine, Invocation], Value | None]
MethodHandler = Callable[[Machine, Obj, Invocation], Value | None]
AttributeHandler = Callable[[Machine, Obj, str], Value | None]
ContextHandler = Callable[[Machine, Obj, Body], None]
ServerHandler = Callable[[Machine, Service], None]

_F = TypeVar("_F", bound=FunctionHandler)
_K = TypeVar("_K", Kind, str)
_M = TypeVar("_M", bound=MethodHandler)

ANY_METHOD = ANY_MAKER = "*"

FUNCTIONS: dict[Meaning | Form, FunctionHandler] = {}
METHODS: dict[tuple[Kind, str], MethodHandler] = {}
SPECIALS: dict[tuple[Kind, str], MethodHandler] = {}
MEMBERS: dict[tuple[str, str], MethodHandler] = {}
ATTRIBUTES: dict[Kind, AttributeHandler] = {}
SERVERS: dict[str, ServerHandler] = {}
CONTEXTS: dict[Kind, ContextHandler] = {}


def function(*meanings: Meaning | Form) -> Callable[[_F], _F]:
    def register(handler: _F) -> _F:
        FUNCTIONS.update(dict.fromkeys(meanings, handler))
        return handler

    return register


def special(kinds: Kind | tuple[Kind, ...], names: str) -> Callable[[_M], _M]:
    """The handler is applied by syntax, as `__getitem__` is. With None it declines."""
    return _register(SPECIALS, kinds, names)


def method(kinds: Kind | tuple[Kind, ...], names: str) -> Callable[[_M], _M]:
    return _register(METHODS, kinds, names)


def member(makers: str | tuple[str, ...], names: str) -> Callable[[_M], _M]:
    """A method of an object of no particular kind, by its library class. With None it declines."""
    return _register(MEMBERS, makers, names)


def _register(
    table: dict[tuple[_K, str], MethodHandler], kinds: _K | tuple[_K, ...], names: str
) -> Callable[[_M], _M]:
    def register(handler: _M) -> _M:
        for kind in kinds if isinstance(kinds, tuple) else (kinds,):
            table.update({(kind, name): handler for name in names.split()})
        return handler

    return register


def attributes(*kinds: Kind) -> Callable[[AttributeHandler], AttributeHandler]:
    """The handler gives the attributes that are not methods, and None for any other name."""

    def register(handler: AttributeHandler) -> AttributeHandler:
        ATTRIBUTES.update(dict.fromkeys(kinds, handler))
        return handler

    return register


def server(package: str) -> Callable[[ServerHandler], ServerHandler]:
    """The handler runs a whole program: it imports what the server would, and starts workers."""

    def register(handler: ServerHandler) -> ServerHandler:
        SERVERS[package] = handler
        return handler

    return register


def context(*kinds: Kind) -> Callable[[ContextHandler], ContextHandler]:
    """The handler runs the body of a `with`, giving it the value for `as`."""

    def register(handler: ContextHandler) -> ContextHandler:
        CONTEXTS.update(dict.fromkeys(kinds, handler))
        return handler

    return register
