"""Shows that the `with` itself can run, on every path and for every caller."""

from __future__ import annotations

from collections.abc import Iterator

from ...timeline.facts import State, Trait
from ...timeline.frames import Frame, Site
from ...timeline.values import Kind, Obj, Value, objects, storages_of
from ..callers import unseen_use
from ..evidence import Evidence
from ..plan import where


def compiled_by(evidence: Evidence, frame: Frame) -> Frame | None:
    """A call on the way to the frame's code that is scripted, traced or compiled."""
    stacks = (
        [run, *(each.frame for each in run.call.stack())] if run.call else [run]
        for run in evidence.runs_of(frame)
    )
    return next((each for stack in stacks for each in stack if _is_compiled(each)), None)


def _is_compiled(frame: Frame) -> bool:
    is_wrapped = any(State.WRAPPED in each.state for each in objects(frame.receiver))
    return frame.function is not None and (is_wrapped or Trait.COMPILED in frame.function.traits)


def scripted_elsewhere(evidence: Evidence, site: Site) -> str:
    """Why a lock in a model's own method may be compiled by a program that was not analysed."""
    if not objects(site.frame.receiver, Kind.MODEL):
        return ""
    for path in sorted(evidence.index.graph.reaching([site.unit.path])):
        if evidence.index.modules.outline(path).mentions("jit"):
            return f"{path.name} may script the model, and with it the lock at {where(site)}"
    return ""


def other_caller(evidence: Evidence, site: Site, storages: frozenset[Obj]) -> str:
    """Why a caller that the analysis has not run may pass something that cannot be locked."""
    for each in reversed(site.stack()):
        names = list(_suppliers(each.frame, storages))
        if not names:
            break
        for name in names:
            if use := unseen_use(evidence, each.frame, name):
                return f"{use} also uses `{name}`, and may give {where(site)} no tensors to lock"
    return ""


def _suppliers(frame: Frame, storages: frozenset[Obj]) -> Iterator[str]:
    """The function and the class, if it is their callers who choose what is locked."""
    if frame.function is None:
        return
    for value in frame.arguments.values():
        if value is not frame.receiver:
            if _holds(value, storages):
                yield frame.function.code.name
        elif isinstance(value, Obj) and value.cls is not None and _was_given(value, storages):
            yield value.cls.name


def _holds(value: Value, storages: frozenset[Obj]) -> bool:
    held = [value, *(each for holder in objects(value) for each in holder.attrs.values())]
    return any(not storages.isdisjoint(storages_of(each)) for each in held)


def _was_given(holder: Obj, storages: frozenset[Obj]) -> bool:
    """Whether it holds a model that it has not built itself."""
    given = frozenset(each for each in storages if each.born < holder.born)
    return holder.kind is not Kind.MODEL and _holds(holder, given)
