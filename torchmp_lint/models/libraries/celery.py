"""A Celery worker: it imports the tasks, and forks daemons to run them."""

from __future__ import annotations

from collections.abc import Iterator

from ...index.services import Service
from ...interpreter.heap import contents, entries, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.language.iteration import repeating
from ...interpreter.machine import Machine
from ...timeline.facts import LibraryGlobal
from ...timeline.frames import Loop, Site
from ...timeline.values import (
    NONE,
    Bound,
    Class,
    Const,
    External,
    Function,
    Kind,
    Obj,
    Scope,
    Value,
    has_method,
    known,
    objects,
)
from ..processes import launching
from ..processes.arguments import Arguments
from ..registry import function, member, server
from ..tables.calls import Meaning
from ..tables.library_launchers import CELERY
from . import django
from .servers import by_default, imported, loaded, module_in, start_workers

_APP = LibraryGlobal("celery.current_app")
_TASKS = "celery.shared_task"
_SETTINGS = "celery.app.utils.Settings"
_DECORATOR = "a task's decorator"
_FORKING_POOLS = ("prefork", "processes")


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
        source = django.settings(m)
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
    decorator = m.new(Kind.DATA, _DECORATOR)
    decorator.attrs.update({**call.kwargs, "list": Const(call.name)})
    return _decorate(m, decorator, call) if call.args else decorator


@member(_DECORATOR, "__call__")
def _decorate(m: Machine, decorator: Obj, call: Invocation) -> Value:
    target, name = call.get(0) or m.unknown(), known(decorator.attrs["list"])
    if name == _TASKS:
        _list(m, name, sequence(m, [target, decorator], Kind.TUPLE))
    else:
        _list(m, name, target)
    return target


@member(CELERY.call, "register_task")
def _register_task(m: Machine, app: Obj, call: Invocation) -> Value:
    task = call.get(0, "task") or m.unknown()
    task = m.call(task) if isinstance(task, Class) else task
    _list(m, _TASKS, sequence(m, [m.attribute(task, "run"), m.data()], Kind.TUPLE))
    return task


def _list(m: Machine, name: str, value: Value) -> None:
    # Not `heap.append`, which would merge the entries of a long list.
    m.configure(LibraryGlobal(name), sequence(m, [*_registered(m, name), value]))


def _registered(m: Machine, name: str) -> list[Value]:
    return list(dict.fromkeys(contents(m, m.setting(LibraryGlobal(name)))))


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
def _work(m: Machine, service: Service) -> None:
    loaded(m, service.app)
    django.set_up(m)
    module_in(m, m.entry.path)
    for listed in objects(_option(m, "include")) + objects(_option(m, "imports")):
        for _, name in entries(m, listed):
            imported(m, known(name))
    tasks = list(_own_tasks(m))
    pools = {each.option("-P", "--pool") for each in service.commands} or {None}
    configured = by_default(m, _option(m, "worker_pool") or Const("prefork"))
    forks = {_forks(pool or configured) for pool in pools}
    if not tasks or forks == {False}:
        return
    site = next((app.site for app in objects(m.setting(_APP))), tasks[0][0])
    if forks != {True}:
        # With workers of two kinds, the routing of a task decides.
        handle = m.new(Kind.PROCESS, CELERY.call)
        started = launching.launch(m, Arguments(CELERY, Invocation(), {}), handle, None, m.data())
        handle.site = started.site = site
        return

    def work() -> None:
        _send_signal(m, "worker_process_init")
        with repeating(m, Loop(m.tick(), site, is_while=True, endless=True)):
            _send_signal(m, "task_prerun")
            for _, task in tasks:
                with repeating(m, Loop(m.tick(), site, 1)):
                    launching.call_target(m, task, Invocation(open=True))

    for signal in ("celeryd_init", "worker_init", "celeryd_after_setup"):
        _send_signal(m, signal)
    counts = {each.option("-c", "--concurrency") for each in service.commands}
    count = counts.pop() if len(counts) == 1 else None
    count = count or by_default(m, _option(m, "worker_concurrency"))
    method = _option(m, "worker_pool_start_method")
    start_workers(m, CELERY, site, count, work, service=service, method=method)


def _forks(pool: object) -> bool | None:
    is_known = isinstance(pool, str) and pool.isidentifier()
    return pool in _FORKING_POOLS if is_known else None


def _own_tasks(m: Machine) -> Iterator[tuple[Site, Value]]:
    """Those of the program's file, since each other module of tasks is a program of its own."""
    for pair in _registered(m, _TASKS):
        assert isinstance(pair, Obj)
        target, options = pair.items.values()
        assert isinstance(options, Obj)
        if pair.site.unit is not m.entry:
            continue
        base = options.attrs.get("base")
        # The worker makes the one instance of a task's class before it forks.
        task = m.call(base) if isinstance(base, Class) else m.unknown()
        if isinstance(target, Function) and known(options.attrs.get("bind")):
            target = Bound(target, task)
        if has_method(task, "before_start"):
            yield pair.site, m.attribute(task, "before_start")
        if isinstance(base, Class) and base.find("__call__"):
            m.set_attribute(task, "run", target)
            target = task
        yield pair.site, target


@member("celery.Task", "__call__")
def _run_task(m: Machine, task: Obj, call: Invocation) -> Value:
    return m.invoke(m.attribute(task, "run"), call)
