"""gunicorn, from a command line, a configuration file or a subclass of `BaseApplication`."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping

from ...index.services import Service
from ...interpreter.heap import entries, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...source.commands import Command
from ...timeline.frames import Site
from ...timeline.values import NONE, TRUE, Const, Kind, Obj, Value, known, objects
from ..python.flags import set_variable
from ..registry import member, server
from ..tables.library_launchers import GUNICORN, GUNICORN_APPLICATION
from . import web_apps
from .servers import by_default, imported, loaded, site_of, start_workers

_Settings = Mapping[Hashable, Value]
_OPTIONS = {
    "workers": ("-w", "--workers"),
    "threads": ("--threads",),
    "worker_class": ("-k", "--worker-class"),
}


@server(GUNICORN.package)
def _serve(m: Machine, service: Service) -> None:
    config = objects(m.load(str(service.config))) if service.config else []
    settings = dict(config[0].attrs) if config else {}
    for command in service.commands:
        settings |= _settings_in(m, command)
    name = service.app.name if service.app else ""

    def load() -> Value:
        if name or "wsgi_app" not in settings:
            app = loaded(m, service.app)
            return app if name else web_apps.app_in(m, app)
        text = known(settings["wsgi_app"])
        return imported(
            m, f"{text}:application" if isinstance(text, str) and ":" not in text else text
        )

    site = site_of(m, "preload_app", "wsgi_app", "workers", re.split(r"\W", name)[0])
    _run(m, settings, site, load, service)


def _settings_in(m: Machine, command: Command) -> dict[Hashable, Value]:
    found: dict[Hashable, Value] = {"preload_app": TRUE} if "--preload" in command.words else {}
    for name, spellings in _OPTIONS.items():
        if (text := command.option(*spellings)) is not None:
            value = int(text) if text.isdecimal() else text
            found[name] = m.data() if text.startswith(("$", "%", "{")) else Const(value)
    if (assignment := command.option("-e", "--env")) is not None:
        found["raw_env"] = sequence(m, [Const(assignment)])
    return found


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


def _run(
    m: Machine,
    settings: _Settings,
    site: Site,
    load: Callable[[], Value],
    service: Service | None = None,
) -> None:
    def hooks(*names: str) -> None:
        for name in names:
            if name in settings:
                m.invoke(settings[name], Invocation(open=True))

    for each in objects(settings.get("raw_env")):
        for _, assignment in entries(m, each):
            name, _, value = str(known(assignment)).partition("=")
            set_variable(m, name, Const(value))
    preloaded = load() if by_default(m, settings.get("preload_app")) else None
    hooks("on_starting", "when_ready", "pre_fork")
    worker_class = by_default(m, settings.get("worker_class", Const("sync")))
    has_threads = by_default(m, settings.get("threads", Const(1))) != 1
    threaded = worker_class in ("gthread", None) or (worker_class == "sync" and has_threads)

    def work() -> None:
        hooks("post_fork")
        app = preloaded or load()
        hooks("post_worker_init")
        m.here.process.resolved = web_apps.serve(m, app, threaded=threaded)

    count = by_default(m, settings.get("workers", Const(1)))
    start_workers(m, GUNICORN, site, count, work, service=service)
