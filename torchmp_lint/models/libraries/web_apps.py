"""Flask, FastAPI, Starlette and Django, as far as a server's worker calls the project's code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from ...interpreter.heap import append, contents, entries, leaves, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.language.functions import Generators
from ...interpreter.language.iteration import repeating
from ...interpreter.language.members import set_item
from ...interpreter.machine import Machine
from ...syntax import nodes as ir
from ...timeline.events import Opaque
from ...timeline.facts import LibraryGlobal
from ...timeline.frames import Loop
from ...timeline.values import (
    NONE,
    SEQUENCES,
    Bound,
    Class,
    Const,
    Function,
    Kind,
    Obj,
    Scope,
    Value,
    alternatives,
    has_method,
    known,
    objects,
)
from ..processes.handles import in_thread
from ..registry import ANY_MAKER, member
from ..tables.names import DEPENDS
from . import django

_WSGI = ("flask.Flask", "flask.Blueprint")
_ASGI = ("fastapi.FastAPI", "fastapi.APIRouter", "starlette.applications.Starlette")
_APPS = (*_WSGI, *_ASGI)
_DECORATOR = "a web app's decorator"
_VERBS = ("get", "post", "put", "patch", "delete")
_ROUTES = " ".join((*_VERBS, "route api_route websocket before_request middleware"))
_OF_MIDDLEWARE = ("dispatch", "__call__")
_BACKGROUND = "fastapi.BackgroundTasks"
_CURRENT_APP = "flask.current_app"
_REQUEST_STATE = LibraryGlobal("starlette.requests.Request.state")
"""It has the entries of the dictionary that the lifespan yields."""


@member(_APPS, "__init__")
def _initialise(m: Machine, app: Obj, call: Invocation) -> Value:
    for name, option in (("_handlers", "routes"), ("_start_up", "on_startup")):
        m.store.set(app, app.attrs, name, sequence(m, [call.get(None, option) or NONE]))
    m.store.set(app, app.attrs, "_lifespan", call.get(None, "lifespan"))
    _keep_dependencies(m, app, call)
    if app.maker in _ASGI:
        m.store.set(app, app.attrs, "router", app)
    m.configure(LibraryGlobal(_CURRENT_APP), app)
    return NONE


def _keep_dependencies(m: Machine, app: Obj, call: Invocation) -> None:
    """Those of `dependencies=[...]` run for each request, ahead of its handler."""
    marks = contents(m, call.get(None, "dependencies"), *SEQUENCES)
    _keep(m, app, "_handlers", list(filter(None, map(_dependency, marks))))


def _keep(m: Machine, app: Obj, name: str, handlers: list[Value]) -> None:
    for listed in objects(app.attrs.get(name)):
        for each in handlers:
            append(m, listed, each)


@member(_APPS, f"{_ROUTES} on_event before_first_request")
def _decorator(m: Machine, app: Obj, call: Invocation) -> Value | None:
    if call.name == "on_event" and known(call.get(0, "event_type")) != "startup":
        return None
    _keep_dependencies(m, app, call)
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


@member(_APPS, "include_router register_blueprint mount add_url_rule add_api_route add_route")
def _add(m: Machine, app: Obj, call: Invocation) -> Value:
    _keep(m, app, "_handlers", call.values)
    return NONE


@member(_ASGI, "add_middleware")
def _add_middleware(m: Machine, app: Obj, call: Invocation) -> Value:
    """The app makes it when it starts, and calls it for each request."""
    _keep(m, app, "_handlers", [each for each in call.args[:1] if isinstance(each, Class)])
    return NONE


@member(_BACKGROUND, "add_task")
def _add_task(m: Machine, tasks: Obj, call: Invocation) -> Value:
    task = call.get(0, "func") or m.unknown()
    run = partial(m.invoke, task, call.with_args(call.args[1:]))
    if _is_async(task):
        run()
    else:
        in_thread(m, run)
    return NONE


@member(ANY_MAKER, "from_mapping")
def _configure(m: Machine, config: Obj, call: Invocation) -> Value | None:
    if config.whole.maker != "flask.Flask":
        return None
    given = [pair for each in objects(call.get(0), Kind.DICT) for pair in entries(m, each)]
    for key, value in (*given, *call.kwargs.items()):
        set_item(m, config, Const(key), value)
    return NONE


@member(_APPS, "add_event_handler")
def _add_event_handler(m: Machine, app: Obj, call: Invocation) -> Value:
    if known(call.get(0, "event_type")) == "startup":
        _keep(m, app, "_start_up", [call.get(1, "func") or NONE])
    return NONE


@member(("flask_restful.Api", "flask_restx.Api"), "add_resource")
def _add_resource(m: Machine, api: Obj, call: Invocation) -> Value:
    for app in [*filter(is_app, api.held)] or alternatives(m.setting(LibraryGlobal(_CURRENT_APP))):
        if isinstance(app, Obj):
            _keep(m, app, "_handlers", call.args[:1])
    return NONE


@member(ANY_MAKER, "as_view")
def _as_view(m: Machine, view: Obj, call: Invocation) -> Value | None:
    return view if isinstance(view, Class) else None


def is_app(value: Value) -> bool:
    return isinstance(value, Obj) and value.maker in (*_APPS, "django")


def app_in(m: Machine, module: Value) -> Value:
    """Routers and blueprints are parts of it."""
    values = (value for each in objects(module) for value in each.attrs.values())
    apps = (each for value in values for each in objects(value) if is_app(each))
    return m.any_of(each for each in apps if not each.maker.endswith(("Router", "Blueprint")))


def serve(m: Machine, app: Value, *, threaded: bool = False) -> bool:
    """Start the app up and answer requests. Returns whether any code was found to do so."""
    handlers = list(_listed(m, app, "_handlers", "", set()))

    def run(owner: str, code: Callable[[], Value], is_async: bool) -> Value:
        # ASGI frameworks hand a plain `def` to a thread pool.
        return in_thread(m, code) if threaded or (owner in _ASGI and not is_async) else code()

    def answer() -> None:
        m.emit(Opaque())
        for each in objects(app):
            for name, value in each.attrs.items():
                m.configure(LibraryGlobal(f"{_CURRENT_APP}.{name}"), value)
        with repeating(m, Loop(m.tick(), m.site, is_while=True, endless=True)):
            for owner, handler in handlers:
                with repeating(m, Loop(m.tick(), m.site, 1)):
                    response = run(owner, partial(_handle, m, app, handler), _is_async(handler))
                    for body in _streamed(m, response):
                        is_async = body in m.notes(Generators).asynchronous
                        run(owner, partial(m.as_list, body), is_async)

    for _, handler in _listed(m, app, "_start_up", "", set()):
        m.call(handler)
    _within_lifespan(m, app, answer)
    return bool(handlers)


def _streamed(m: Machine, response: Value, depth: int = 3) -> Iterator[Obj]:
    """The generators that the server goes through after the handler has returned."""
    for each in leaves(m, [response], 1):
        if each in m.notes(Generators).pending:
            yield each
        elif depth and each.kind is Kind.UNKNOWN and each.cls is None:
            yield from (body for held in each.held for body in _streamed(m, held, depth - 1))


def _handle(m: Machine, app: Value, handler: Value, asking: tuple[Value, ...] = ()) -> Value:
    """Call a handler, with the request and the dependencies that it asks for."""
    if handler in asking:
        return m.unknown()  # The handler has taken the name of what provides for it.
    if isinstance(handler, Class) and not asking:  # A dependency is only made.
        view = m.invoke(handler, Invocation(open=True))
        verbs = filter(handler.find, (*_VERBS, *_OF_MIDDLEWARE))
        return m.any_of([_handle(m, app, m.attribute(view, verb), (handler,)) for verb in verbs])
    function = handler.function if isinstance(handler, Bound) else handler
    call = Invocation(open=True)
    if isinstance(function, Function):
        for name, default in function.defaults.items():
            if (provider := _dependency(default)) is not None:
                call.kwargs[name] = _handle(m, app, provider, (*asking, handler))
        for each in (each for each in function.code.parameters if each.annotation):
            if function.site.unit.text(each.annotation or each).endswith("BackgroundTasks"):
                call.kwargs[each.name] = m.new(Kind.DATA, _BACKGROUND)
            elif (provider := _provider(each.annotation, function.scope)) is not None:
                call.kwargs[each.name] = _handle(m, app, provider, (*asking, handler))
        if any(each.name == "request" for each in function.code.parameters):
            request = call.kwargs["request"] = m.unknown()
            request.attrs["app"] = app
            if (state := m.setting(_REQUEST_STATE)) is not None:
                request.attrs["state"] = state
    return m.invoke(handler, call)


def _dependency(mark: Value | None) -> Value | None:
    return next(
        (each.held[0] for each in objects(mark) if each.maker == DEPENDS and each.held), None
    )


def _provider(annotation: ir.Node | None, scope: Scope) -> Value | None:
    """The function in `Annotated[..., Depends(function)]`, or in an alias of that."""
    match annotation:
        case ir.Name(id=name):
            return _dependency(scope.home_of(name).attrs.get(name))
        case ir.Subscript(index=ir.Display(items=[_, *marks])):
            for mark in marks:
                match mark:
                    case ir.Call(
                        func=ir.Name(id="Depends") | ir.Attribute(name="Depends"),
                        args=[ir.Argument(value=ir.Name(id=name)), *_],
                    ):
                        return scope.home_of(name).attrs.get(name)
    return None


def _listed(
    m: Machine, value: Value, name: str, owner: str, seen: set[Value]
) -> Iterator[tuple[str, Value]]:
    """The handlers or start-up functions, each with the class of app that it was given to."""
    for each in alternatives(value):
        if each in seen:
            continue
        inner: list[tuple[str, Value]] = []
        if isinstance(each, Obj) and each.maker == "django":
            inner = [("_handlers", django.views(m))] if name == "_handlers" else []
        elif isinstance(each, Obj) and is_app(each):
            inner = [(key, each.attrs.get(key, NONE)) for key in dict.fromkeys((name, "_handlers"))]
        elif isinstance(each, Obj) and each.kind in SEQUENCES:
            inner = [(name, item) for _, item in entries(m, each)]
        elif isinstance(each, Obj) and each.maker.startswith("starlette.routing."):
            inner = [(name, held) for held in each.held]
        elif _is_callable(each) and (owner or name == "_handlers"):
            yield owner, each
        seen.add(each)
        for key, item in inner:
            made_by = each.maker if isinstance(each, Obj) and is_app(each) else owner
            yield from _listed(m, item, name, made_by if key == name else "", seen)


def _is_callable(value: Value) -> bool:
    if isinstance(value, Obj) and not isinstance(value, Class):
        return has_method(value, "__call__")
    return isinstance(value, Function | Bound | Class)


def _is_async(handler: Value) -> bool:
    function = handler.function if isinstance(handler, Bound) else handler
    return isinstance(function, Function) and function.is_async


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
        for given in objects(state, Kind.DICT):
            m.configure(_REQUEST_STATE, shared := m.unknown())
            shared.attrs.update(entries(m, given))
        inner, m.here.frame = m.here.frame, home
        answer()
        m.here.frame = inner

    run(on_yield)
