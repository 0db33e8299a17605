"""Contexts and the default start method, a property of the whole program at each moment."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...interpreter.branching import on_each
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.symbols import by_main
from ...settings.launchers import Start
from ...timeline.events import Event, FixStartMethod, SetStartMethod
from ...timeline.facts import LibraryGlobal, ProcessState, Trait
from ...timeline.path_conditions import Condition, compared, compatible
from ...timeline.platforms import DEFAULT_START_METHOD, about_platform
from ...timeline.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    External,
    Mark,
    Obj,
    Value,
    join,
    known,
    marks,
    options,
    surely_set,
)
from ..registry import function
from ..tables.calls import Meaning

RUNTIME_CONTEXT = Const(Start.RUNTIME)
_NAMED = {
    start.value: start
    for start in (Start.FORK, Start.SPAWN, Start.FORKSERVER, Start.FRESH, Start.RERUN)
} | {Start.PLATFORM.value: Start.DEFAULT}


_STANDARD = ("fork", "forkserver", "spawn")
_IS_PLATFORMS: dict[Value, Condition] = {
    Const(name): frozenset(compared(DEFAULT_START_METHOD, "==", e, e == name) for e in _STANDARD)
    for name in _STANDARD
}
"""For each start method, what holds where it is the platform's default."""


def _default(m: Machine) -> Value:
    return m.setting(ProcessState.START_METHOD) or NONE


def _methods(m: Machine, chosen: Value | None) -> list[tuple[Condition, Value]]:
    found: list[tuple[Condition, Value]] = []
    for condition, option in options(chosen or NONE):
        if isinstance(option, External) and (option.name == "multiprocessing" or option.context):
            found += [(condition | inner, each) for inner, each in _methods(m, option.context)]
        elif option == NONE:
            found += [(condition | inner, each) for inner, each in options(_default(m))]
        else:
            found.append((condition, option))
    return [
        (condition, option) for condition, option in found if compatible(condition, m.here.path)
    ]


def starts(m: Machine, chosen: Value | None) -> list[tuple[Condition, Start]]:
    """How processes start, given a context, a method's name or, with None, the default."""

    def start(condition: Condition, method: Value) -> Start:
        if method in (NONE, RUNTIME_CONTEXT):
            return Start.DEFAULT if method == NONE else Start.RUNTIME
        if method in _IS_PLATFORMS and _IS_PLATFORMS[method] <= condition:
            return Start.DEFAULT
        return _NAMED.get(known(method), Start.UNKNOWN)

    here = about_platform(m.here.path)
    return [(when | here, start(when, method)) for when, method in _methods(m, chosen)]


def methods_of(m: Machine, chosen: Value | None) -> list[Value]:
    return [method for _, method in _methods(m, chosen)]


def comes_from_flag(m: Machine, chosen: Value | None) -> bool:
    methods = methods_of(m, chosen)
    return len(set(methods)) > 1 or any(not isinstance(method, Const) for method in methods)


def fix_default(m: Machine) -> None:
    """From here on `set_start_method` raises, unless it is forced."""
    if m.setting(ProcessState.START_METHOD_FIXED) is None:
        m.configure(ProcessState.START_METHOD_FIXED, Mark(m.emit(FixStartMethod())))


@function(Meaning.GET_CONTEXT)
def _get_context(m: Machine, call: Invocation) -> Value:
    method = call.get(0, "method") or NONE
    if method == NONE:
        fix_default(m)
        method = call.context or _default(m)
    return External("multiprocessing", method)


def own_default(m: Machine, package: str) -> Value:
    """That of a copy of `multiprocessing`, which keeps a default of its own."""
    chosen = m.setting(LibraryGlobal(f"{package}.start_method"))
    return chosen or Const(Start.FORK.value)


@function(Meaning.GET_OWN_CONTEXT)
def _get_own_context(m: Machine, call: Invocation) -> Value:
    package, method = call.name.partition(".")[0], call.get(0, "method") or NONE
    return External(package, own_default(m, package) if method == NONE else method)


@function(Meaning.SET_OWN_START_METHOD)
def _set_own_start_method(m: Machine, call: Invocation) -> None:
    package = call.name.partition(".")[0]
    m.configure(LibraryGlobal(f"{package}.start_method"), call.get(0, "method") or m.data())


def _is_cached_repeat(m: Machine, earlier: Event | None) -> bool:
    """The run enters a cached function again, where the program does not."""
    callers = (each.frame.function for each in m.site.stack())
    is_repeat = earlier is not None and earlier.site.node is m.here.node
    return is_repeat and any(each and Trait.CACHED in each.traits for each in callers)


@function(Meaning.SET_START_METHOD)
def _set_start_method(m: Machine, call: Invocation) -> None:
    forced = call.get(1, "force") not in (None, FALSE)
    fixed_by = next(marks(m.setting(ProcessState.START_METHOD_FIXED), m.here.path), None)
    is_checked = m.setting(ProcessState.START_METHOD_CHECKED) is not None
    tolerated = forced or m.here.catching or is_checked or _is_cached_repeat(m, fixed_by)
    event = m.emit(SetStartMethod(tolerated, fixed_by, forced))
    # A second call that is caught changes nothing.
    if (
        forced
        or not isinstance(m.setting(ProcessState.START_METHOD_FIXED), Mark)
        or not m.here.catching
    ):
        m.configure(ProcessState.START_METHOD, call.get(0, "method") or m.data())
        m.configure(ProcessState.START_METHOD_FIXED, Mark(event))


@function(Meaning.GET_START_METHOD)
def _get_start_method(m: Machine, call: Invocation) -> Value:
    if call.context is not None:
        return call.context
    if call.get(0, "allow_none") not in (None, FALSE):
        m.configure(ProcessState.START_METHOD_CHECKED, TRUE)
        return _default(m)
    fix_default(m)
    usual = join(((when, name) for name, when in _IS_PLATFORMS.items()), m.tick())
    return on_each(m, _default(m), lambda method: usual if method == NONE else method)


@function(Meaning.CURRENT_PROCESS)
def _current_process(m: Machine, call: Invocation) -> Value:
    """Asking whether this is the main process is as good a guard as asking for `__name__`."""
    if call.last_name == "parent_process":
        return by_main(m, NONE, TRUE) if m.here.process is m.main else surely_set(m.data())
    process = m.data()
    if m.here.process is m.main:
        process.attrs["name"] = by_main(m, Const("MainProcess"), Const("SpawnProcess-1"))
    else:
        name = process.attrs["name"] = m.data()
        is_main = compared(name, "==", "MainProcess")
        name.excludes = {is_main: frozenset({is_main})}
        m.notes(_Asked).handles.append(process)
    return process


@dataclass
class _Asked:
    handles: list[Obj] = field(default_factory=list)
    """What `current_process()` has returned in workers."""


def minds_daemon(m: Machine) -> bool:
    own = (each for each in m.notes(_Asked).handles if each.process is m.here.process)
    return any(not each.attrs.keys().isdisjoint(("daemon", "_config", "_identity")) for each in own)
