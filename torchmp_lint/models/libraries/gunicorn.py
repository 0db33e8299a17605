"""gunicorn, from a configuration file or from a subclass of `BaseApplication`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from ...interpreter.heap import entries
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...syntax import nodes as ir
from ...timeline.frames import Frame, Site
from ...timeline.values import NONE, Const, Kind, Obj, Scope, Value, known, objects
from ..python.flags import set_variable
from ..registry import member, server
from ..tables.library_launchers import GUNICORN, GUNICORN_APPLICATION
from . import web_apps
from .servers import imported, start_workers

_Settings = Mapping[Hashable, Value]


@server(GUNICORN.package)
def _from_file(m: Machine, config: Scope, load_app_module: Callable[[], Value]) -> None:
    def load() -> Value:
        if "wsgi_app" in config.attrs:
            return imported(m, known(config.attrs["wsgi_app"]))
        # The command line names the app, and the project has only one.
        values = [value for each in objects(load_app_module()) for value in each.attrs.values()]
        return m.any_of(filter(web_apps.is_app, values))

    _run(m, dict(config.attrs), _site_in(config), load)


def _site_in(config: Scope) -> Site:
    """The line that asks for preloading, or else the one that names the app."""
    statements = config.unit.module.body.statements
    assignments = {
        target.id: each
        for each in statements
        if isinstance(each, ir.Assign)
        for target in each.targets
        if isinstance(target, ir.Name)
    }
    chosen = assignments.get("preload_app") or assignments.get("wsgi_app") or statements[0]
    return Site(Frame(config.unit, config, None, statement=chosen), chosen, chosen)


@member(GUNICORN_APPLICATION.call, "run")
def _from_application(m: Machine, application: Obj, call: Invocation) -> Value:
    """Its `load_config` hands gunicorn a dictionary of options, by the documented custom."""
    held = (each for value in application.attrs.values() for each in objects(value, Kind.DICT))
    options = next((each for each in held if {"bind", "workers"} & each.items.keys()), None)
    if options is not None and options.exact:
        _run(m, dict(entries(m, options)), m.site, lambda: m.call_method(application, "load"))
    else:
        # Hooks that are not seen may make anything right.
        _run(m, {"workers": m.data()}, m.site, m.unknown)
    return NONE


def _run(m: Machine, settings: _Settings, site: Site, load: Callable[[], Value]) -> None:
    def hooks(*names: str) -> None:
        for name in names:
            if name in settings:
                m.invoke(settings[name], Invocation(open=True))

    for each in objects(settings.get("raw_env")):
        for _, assignment in entries(m, each):
            name, _, value = str(known(assignment)).partition("=")
            set_variable(m, name, Const(value))
    preloaded = load() if m.presumed(settings.get("preload_app")) else None
    hooks("on_starting", "when_ready", "pre_fork")
    worker_class = m.presumed(settings.get("worker_class", Const("sync")))
    has_threads = m.presumed(settings.get("threads", Const(1))) != 1
    threaded = worker_class in ("gthread", None) or (worker_class == "sync" and has_threads)

    def work() -> None:
        hooks("post_fork")
        app = preloaded or load()
        hooks("post_worker_init")
        m.here.process.resolved = web_apps.serve(m, app, threaded=threaded)

    start_workers(m, GUNICORN, site, m.presumed(settings.get("workers", Const(1))), work)
