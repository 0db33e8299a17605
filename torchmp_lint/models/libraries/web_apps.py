"""Flask, FastAPI and Starlette, as far as a server's worker calls the project's code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial

from ...interpreter.heap import append, entries
from ...interpreter.invocation import Invocation
from ...interpreter.language.functions import Generators
from ...interpreter.language.iteration import repeating
from ...interpreter.machine import Machine
from ...timeline.events import Opaque
from ...timeline.frames import Loop
from ...timeline.values import (
    NONE,
    Bound,
    Function,
    Kind,
    Obj,
    Value,
    alternatives,
    known,
    objects,
)
from ..processes.handles import in_thread
from ..registry import member

_WSGI = ("flask.Flask", "flask.Blueprint")
_ASGI = ("fastapi.FastAPI", "fastapi.APIRouter", "starlette.applications.Starlette")
APPS = (*_WSGI, *_ASGI)
_DECORATOR = "a web app's decorator"
_ROUTES = "route api_route get post put patch delete websocket before_request"
_ASYNC = re.compile(r"async\s+def\s+$")


@member(APPS, "__init__")
def _initialise(m: Machine, app: Obj, call: Invocation) -> Value:
    for name in ("_handlers", "_start_up"):
        m.store.set(app, app.attrs, name, m.new(Kind.LIST))
    m.store.set(app, app.attrs, "_lifespan", call.get(None, "lifespan"))
    return NONE


@member(APPS, f"{_ROUTES} on_event before_first_request")
def _decorator(m: Machine, app: Obj, call: Invocation) -> Value | None:
    if call.name == "on_event" and known(call.get(0, "event_type")) != "startup":
        return None
    is_early = call.name in ("on_event", "before_first_request")
    decorator = m.new(Kind.DATA, _DECORATOR)
    decorator.held = objects(app.attrs.get("_start_up" if is_early else "_handlers"))
    return _register(m, decorator, call) if call.name.startswith("before") else decorator


@member(_DECORATOR, "__call__")
def _register(m: Machine, decorator: Obj, call: Invocation) -> Value | None:
    for handlers in decorator.held:
        if isinstance(handlers, Obj) and call.args:
            append(m, handlers, call.args[0])
    return call.get(0)


@member(APPS, "include_router register_blueprint mount add_url_rule add_api_route add_route")
def _add(m: Machine, app: Obj, call: Invocation) -> Value:
    for handlers in objects(app.attrs.get("_handlers")):
        for each in call.values:
            if isinstance(each, Function | Bound) or is_app(each):
                append(m, handlers, each)
    return NONE


def is_app(value: Value) -> bool:
    return isinstance(value, Obj) and value.maker in APPS


def serve(m: Machine, app: Value, *, threaded: bool = False) -> bool:
    """Start the app up and answer requests. Returns whether any code was found to do so."""
    handlers = list(_listed(m, app, "_handlers", set()))

    def answer() -> None:
        m.emit(Opaque())
        with repeating(m, Loop(m.tick(), m.site, is_while=True, endless=True)):
            for owner, handler in handlers:
                call = partial(m.invoke, handler, Invocation(open=True))
                with repeating(m, Loop(m.tick(), m.site, 1)):
                    # ASGI frameworks hand a plain `def` to a thread pool.
                    if threaded or (owner in _ASGI and not _is_async(handler)):
                        in_thread(m, call)
                    else:
                        call()

    for _, handler in _listed(m, app, "_start_up", set()):
        m.call(handler)
    _within_lifespan(m, app, answer)
    return bool(handlers)


def _listed(m: Machine, app: Value, name: str, seen: set[Value]) -> Iterator[tuple[str, Value]]:
    """Handlers, each with the class that it was given to. A callable is its own handler."""
    for each in alternatives(app):
        if isinstance(each, Obj) and is_app(each) and each not in seen:
            seen.add(each)
            for key in dict.fromkeys((name, "_handlers")):
                for _, handler in entries(m, m.as_list(each.attrs.get(key, NONE))):
                    if is_app(handler):
                        yield from _listed(m, handler, name, seen)
                    elif key == name and isinstance(handler, Function | Bound):
                        yield each.maker, handler
        elif name == "_handlers" and _is_callable(each):
            yield "", each


def _is_callable(value: Value) -> bool:
    if isinstance(value, Obj):
        return value.cls is not None and value.cls.find("__call__") is not None
    return isinstance(value, Function | Bound)


def _is_async(handler: Value) -> bool:
    function = handler.function if isinstance(handler, Bound) else handler
    if not isinstance(function, Function):
        return False
    start = function.code.start
    return bool(_ASYNC.search(function.site.unit.source.code, max(start - 40, 0), start))


def _within_lifespan(m: Machine, app: Value, answer: Callable[[], None]) -> None:
    """A lifespan is a generator, and requests are answered at its `yield`."""
    lifespans = [each.attrs["_lifespan"] for each in objects(app) if "_lifespan" in each.attrs]
    generators = objects(m.call(lifespans[0], app)) if lifespans else []
    run = m.notes(Generators).pending.pop(generators[0], None) if generators else None
    if run is None:
        answer()
        return
    home = m.here.frame

    def on_yield(state: Value) -> None:
        inner, m.here.frame = m.here.frame, home
        answer()
        m.here.frame = inner

    run(on_yield)
