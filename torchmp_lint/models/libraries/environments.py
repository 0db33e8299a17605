"""The environments and wrappers that a project builds on gym or gymnasium."""

from __future__ import annotations

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.facts import LibraryGlobal
from ...timeline.values import NONE, Obj, Value, has_method, known
from .. import unknown
from ..processes import launching
from ..registry import function, member
from ..tables.calls import Meaning
from .servers import imported

_HOOKS = {
    f"{package}.{hook.title()}Wrapper": hook
    for package in ("gym", "gymnasium")
    for hook in ("observation", "action", "reward")
}


def _key(env_id: object) -> LibraryGlobal:
    return LibraryGlobal(f"gymnasium.registry[{env_id}]")


@function(Meaning.REGISTER_ENV)
def _register(m: Machine, call: Invocation) -> Value:
    if isinstance(env_id := known(call.get(0, "id")), str):
        entry = m.data()
        entry.attrs["entry_point"] = call.get(1, "entry_point") or NONE
        entry.attrs["kwargs"] = call.get(None, "kwargs") or NONE
        m.configure(_key(env_id), entry)
    return unknown.call_outside(m, call, plain=False)


@function(Meaning.MAKE_ENV)
def _make(m: Machine, call: Invocation) -> Value:
    """The library's wrappers. What is inside them is followed only in a vector's workers."""
    made = unknown.call_outside(m, call, plain=False)
    launch = m.here.process.launch
    if launch is None or launch.launcher.target != "env_fns" or not isinstance(made, Obj):
        return made
    entry = m.setting(_key(known(call.get(0, "id"))))
    if isinstance(entry, Obj):
        point = entry.attrs["entry_point"]
        given = launching.arguments(m, None, entry.attrs["kwargs"])
        given.kwargs |= {name: value for name, value in call.kwargs.items() if name != "id"}
        given.open |= call.open
        made.held = [m.invoke(imported(m, known(point)) if known(point) else point, given)]
    return made


@member(tuple(_HOOKS), "reset step")
def _call_hook(m: Machine, wrapper: Obj, call: Invocation) -> None:
    """In all else it is an unknown call."""
    hook = _HOOKS[wrapper.maker]
    if has_method(wrapper, hook) and (call.name == "step" or hook == "observation"):
        m.call_method(wrapper, hook, m.data())
