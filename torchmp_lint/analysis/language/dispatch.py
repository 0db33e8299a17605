"""Calling any value."""

from __future__ import annotations

from pathlib import PurePath

from ...knowledge.calls import Meaning, meaning_of
from ...knowledge.names import is_plain, is_wrapper
from ..heap import worth_keeping
from ..library import effects, outside, side_effects, unknown
from ..library.registry import ANY_METHOD, FUNCTIONS, METHODS
from ..machine import Invocation, Machine
from ..values import (
    NONE,
    VAGUE,
    Bound,
    Choice,
    Class,
    Const,
    External,
    Flag,
    Function,
    Kind,
    Method,
    Obj,
    Value,
    known,
    not_none,
)
from . import classes, functions
from .operators import text_from

_LAZY = (Meaning.ITER, Meaning.ZIP, Meaning.MAP, Meaning.ENUMERATE, Meaning.CHAIN, Meaning.REPEAT)
_TEXT_METHODS = ("lower", "upper", "strip", "startswith", "endswith")


def invoke(m: Machine, callee: Value, call: Invocation) -> Value:
    if isinstance(callee, External):
        return _external(m, callee, call)
    if isinstance(callee, Method):
        return _method(m, callee.receiver, callee.name, call)
    if isinstance(callee, Bound):
        return functions.call(m, callee.function, call, callee.receiver)
    if isinstance(callee, Function):
        return functions.call(m, callee, call, None)
    if isinstance(callee, Choice):
        return m.each(not_none(callee), lambda option: invoke(m, option, call))
    if isinstance(callee, Class):
        return classes.instantiate(m, callee, call)
    if not isinstance(callee, Obj):
        return m.data()
    if callee.cls is not None and callee.cls.find("__call__") is not None:
        return m.invoke(m.attribute(callee, "__call__"), call)
    if callee.kind in VAGUE:
        return unknown.call_vague(m, callee, call)
    return _method(m, callee, "__call__", call)


def _external(m: Machine, callee: External, call: Invocation) -> Value:
    owner, _, name = callee.name.rpartition(".")
    receiver = call.get(0)
    is_class = owner.rpartition(".")[2][:1].isupper()
    if (
        is_class
        and isinstance(receiver, Obj)
        and (receiver.cls or (receiver.kind, name) in METHODS or receiver.kind is Kind.TENSOR)
    ):
        # `Process.__init__(self)`
        return _method(m, receiver, name, call.with_args(call.args[1:]))
    call.name, call.context = callee.name, callee.context
    side_effects.note_call(m, call)
    if (meaning := meaning_of(callee.name)) is not None:
        result = FUNCTIONS[meaning](m, call) or NONE
        if meaning in _LAZY and isinstance(result, Obj):
            result.name = result.name or "lazy"
        return result
    return unknown.call_outside(m, call, plain=is_plain(callee.name))


def _method(m: Machine, receiver: Value, name: str, call: Invocation) -> Value:
    call.name = name
    if isinstance(receiver, Const | Flag):
        return _of_constant(m, receiver, call)
    if not isinstance(receiver, Obj):
        return m.data()
    if name == "__init__" and (receiver.kind, name) not in METHODS:
        receiver.held = [*receiver.held, *worth_keeping(call.values)]
        if is_wrapper(receiver.name) and (inner := call.get(0, "env")) is not None:
            m.set_attribute(receiver, "env", inner)
        return NONE
    handler = METHODS.get((receiver.kind, name)) or METHODS.get((receiver.kind, ANY_METHOD))
    if handler is not None:
        return handler(m, receiver, call) or NONE
    return unknown.call_method(m, receiver, call, receiver)


def _of_constant(m: Machine, receiver: Const | Flag, call: Invocation) -> Value:
    plain = known(receiver)
    if isinstance(plain, PurePath) and call.name in ("resolve", "absolute"):
        return receiver
    if isinstance(plain, str) and call.name == "format":
        return text_from(m, [receiver, m.data()]) or effects.compute(m, call.values, Kind.DATA)
    if isinstance(plain, PurePath) and (handle := outside.path_method(m, call)) is not None:
        return handle
    arguments = [known(each) for each in call.args]
    constant = all(isinstance(each, Const) for each in (receiver, *call.args))
    if (
        constant
        and call.name in _TEXT_METHODS
        and all(isinstance(t, str) for t in (plain, *arguments))
    ):
        try:
            return Const(getattr(plain, call.name)(*arguments))
        except TypeError:
            pass
    return effects.compute(m, call.values, Kind.DATA)
