"""The environments and wrappers that a project builds on gym or gymnasium."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...interpreter.inheritance import changed, observe
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.facts import Item, LibraryGlobal, Tag
from ...timeline.values import NONE, TRUE, Kind, Obj, Value, has_method, known, objects
from .. import unknown
from ..processes import launching
from ..registry import function, member
from ..tables.calls import Meaning
from .servers import imported

MAKE_FROM_SPEC = "gymnasium.make_vec.create_single_env"
"""Stands for a `make` whose name the parent has already looked up."""
_IS_FOLLOWED = LibraryGlobal("gymnasium.vector.dummy_env")
_HOOKS = {
    f"{package}.{hook.title()}Wrapper": hook
    for package in ("gym", "gymnasium")
    for hook in ("observation", "action", "reward")
}


def _key(env_id: object) -> LibraryGlobal:
    return LibraryGlobal(f"gymnasium.registry[{env_id}]")


def _registry(m: Machine) -> Obj:
    """Importing the library makes it, so a spawned worker has one of its own."""
    made = m.new(Kind.DATA, tag=Tag.REGISTRY)
    made.at_import = True
    return objects(m.singleton(Tag.REGISTRY, made))[0]


@contextmanager
def followed(m: Machine) -> Iterator[None]:
    """While a vector makes an environment in the parent."""
    m.configure(_IS_FOLLOWED, TRUE)
    yield
    m.configure(_IS_FOLLOWED, None)


@function(Meaning.REGISTER_ENV)
def _register(m: Machine, call: Invocation) -> Value:
    if isinstance(env_id := known(call.get(0, "id")), str):
        entry = m.data()
        entry.attrs["entry_point"] = call.get(1, "entry_point") or NONE
        entry.attrs["kwargs"] = call.get(None, "kwargs") or NONE
        m.configure(_key(env_id), entry)
        changed(m, _registry(m), Item(env_id))
    return unknown.call_outside(m, call, plain=False)


@function(Meaning.MAKE_ENV)
def _make(m: Machine, call: Invocation) -> Value:
    """The library's wrappers. What is inside them is followed only for a vector."""
    made = unknown.call_outside(m, call, plain=False)
    launch = m.here.process.launch
    is_in_vector = launch is not None and launch.launcher.target == "env_fns"
    if not ((is_in_vector or m.setting(_IS_FOLLOWED)) and isinstance(made, Obj)):
        return made
    entry = m.setting(_key(env_id := known(call.get(0, "id"))))
    if isinstance(entry, Obj):
        if call.name != MAKE_FROM_SPEC:
            observe(m, _registry(m), Item(env_id), m.data())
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
