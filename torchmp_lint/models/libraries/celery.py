"""A Celery worker: it imports the tasks, and forks daemons to run them."""

from __future__ import annotations

import re
from collections.abc import Callable

from ...interpreter.heap import entries, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.language.iteration import repeating
from ...interpreter.machine import Machine
from ...timeline.facts import EnvironmentVariable, LibraryGlobal
from ...timeline.frames import Loop
from ...timeline.values import (
    NONE,
    Class,
    Const,
    External,
    Function,
    Kind,
    Obj,
    Scope,
    Value,
    known,
    objects,
)
from ..processes import launching
from ..processes.arguments import Arguments
from ..registry import function, member, server
from ..tables.calls import Meaning
from ..tables.library_launchers import CELERY
from .servers import imported, start_workers

_APP = LibraryGlobal("celery.current_app")
_TASKS = "celery.shared_task"
_SETTINGS = "celery.app.utils.Settings"
_OTHER_POOL = re.compile(r"(?:--pool|-P)\W+(?:solo|threads|gevent|eventlet)")


@member(CELERY.call, "__init__")
def _initialise(m: Machine, app: Obj, call: Invocation) -> Value:
    settings = m.new(Kind.DATA, _SETTINGS)
    settings.attrs.update(call.kwargs.items())
    m.store.set(app, app.attrs, "conf", settings)
    m.configure(_APP, app)
    if (source := call.get(None, "config_source")) is not None:
        _configure_from(m, app, Invocation([source]))
    return NONE


@member(_SETTINGS, "update")
def _update(m: Machine, settings: Obj, call: Invocation) -> Value:
    given = [pair for each in objects(call.get(0), Kind.DICT) for pair in entries(m, each)]
    for name, value in (*given, *call.kwargs.items()):
        m.store.set(settings, settings.attrs, name, value)
    return NONE


@member(CELERY.call, "config_from_object")
def _configure_from(m: Machine, app: Obj, call: Invocation) -> Value:
    source = call.get(0, "obj") or NONE
    if known(source) == "django.conf:settings":
        source = m.setting(EnvironmentVariable("DJANGO_SETTINGS_MODULE")) or NONE
    if isinstance(known(source), str):
        source = imported(m, known(source))
    if isinstance(source, Scope | Class):
        found = dict(source.attrs)
    elif isinstance(source, Obj) and source.kind is Kind.DICT and source.exact:
        found = dict(entries(m, source))
    else:
        found = {"worker_pool": m.data()}
    for settings in objects(app.attrs.get("conf")):
        for name, value in found.items():
            m.store.set(settings, settings.attrs, name, value)
    return NONE


@member(CELERY.call, "task")
def _task(m: Machine, app: Obj, call: Invocation) -> Value:
    return m.invoke(External(_TASKS), call)


@function(Meaning.CELERY_REGISTER)
def _register(m: Machine, call: Invocation) -> Value:
    """A decorator, with or without options, of a task or of a signal's receiver."""
    if not call.args:
        return External(call.name)
    listed = sequence(m, [*_registered(m, call.name), call.args[0]])
    m.configure(LibraryGlobal(call.name), listed)
    return call.args[0]


def _registered(m: Machine, name: str) -> list[Value]:
    lists = objects(m.setting(LibraryGlobal(name)))
    return list(dict.fromkeys(value for each in lists for _, value in entries(m, each)))


def _send_signal(m: Machine, name: str) -> None:
    for receiver in _registered(m, f"celery.signals.{name}.connect"):
        m.invoke(receiver, Invocation(open=True))


def _option(m: Machine, name: str) -> Value | None:
    """It may be spelt as in Celery 3, or in Django's settings."""
    old = name.upper().replace("WORKER_", "CELERYD_")
    apps = objects(m.setting(_APP))
    for settings in (each for app in apps for each in objects(app.attrs.get("conf"))):
        for spelling in (name, old, f"CELERY_{name.upper()}"):
            value = settings.attrs.get(spelling)
            if value is not None and not (isinstance(value, Obj) and value.member_of):
                return value
    return None


@server(CELERY.package)
def _work(m: Machine, module: Scope, load_app_module: Callable[[], Value]) -> None:
    if m.setting(_APP) is None:
        load_app_module()
    for listed in objects(_option(m, "include")) + objects(_option(m, "imports")):
        for _, name in entries(m, listed):
            imported(m, known(name))
    # Each other module of tasks is a program of its own.
    functions = (each for each in _registered(m, _TASKS) if isinstance(each, Function))
    tasks = [each for each in functions if each.site.unit is module.unit]
    pool = m.presumed(_option(m, "worker_pool") or Const("prefork"))
    if not tasks or pool not in ("prefork", "processes", None) or _names_other_pool(m):
        return
    site = next((app.site for app in objects(m.setting(_APP))), tasks[0].site)
    if pool is None:
        handle = m.new(Kind.PROCESS, CELERY.call)
        started = launching.launch(m, Arguments(CELERY, Invocation(), {}), handle, None, m.data())
        handle.site = started.site = site
        return

    def work() -> None:
        _send_signal(m, "worker_process_init")
        with repeating(m, Loop(m.tick(), site, is_while=True, endless=True)):
            _send_signal(m, "task_prerun")
            for task in tasks:
                with repeating(m, Loop(m.tick(), site, 1)):
                    launching.call_target(m, task, Invocation(open=True))

    _send_signal(m, "celeryd_init")
    _send_signal(m, "worker_init")
    count = m.presumed(_option(m, "worker_concurrency"))
    start_workers(m, CELERY, site, count, work, _option(m, "worker_pool_start_method"))


def _names_other_pool(m: Machine) -> bool:
    """The command line chooses the pool too, and a comment or `worker_main` may show it."""
    return any(_OTHER_POOL.search(each.unit.source.code) for each in m.imports.modules.values())
