"""Watches the state that a worker finds in place, rather than being handed it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from ..timeline.events import Assignment, DatasetChange, GlobalRead, Process, Share
from ..timeline.facts import Assigned, Item, State, Whole
from ..timeline.values import (
    Class,
    Const,
    External,
    Function,
    Kind,
    Mark,
    Obj,
    Scope,
    Table,
    Value,
    marks,
    objects,
)
from .assumptions import note_replaced
from .machine import Machine
from .overwriting import may_overwrite
from .payloads import payload


@dataclass
class _Seen:
    reads: set[tuple[Process, Obj, Hashable]] = field(default_factory=set)


@dataclass
class WorkerCopies:
    loaders: dict[Obj, dict[Obj, bool]] = field(default_factory=dict)
    """For each object, the DataLoaders whose workers have copied it, and whether they persist."""

    def add(self, loader: Obj, copied: list[Obj], *, is_persistent: bool) -> None:
        for each in copied:
            self.loaders.setdefault(each, {}).setdefault(loader, is_persistent)


def assign(m: Machine, owner: Obj, table: Table, key: Hashable, value: Value | None) -> None:
    """A store that the program itself makes."""
    if m.here.process is m.main and isinstance(value, Const) and table.get(key) == value:
        return
    if m.here.loops and (old := table.get(key)) is not value:
        for replaced in objects(old, Kind.LIST, Kind.DICT):
            m.store.update(replaced, shrinks_in=m.here.loops)
    note_replaced(m, owner, table, key)
    m.store.set(owner, table, key, value)
    if table is owner.items:
        changed(m, owner, Whole.CONTENTS)
    changed(m, owner, key if table is owner.attrs else Item(key))


def changed(
    m: Machine, owner: Obj, key: Hashable, entry: tuple[Value, Value] | None = None
) -> None:
    if owner.namespace_of is not None:
        _write_through(m, owner, owner.namespace_of, key)
    if owner.at_import and not m.here.importing and owner.kind is not Kind.SCOPE:
        m.set_state(owner, Assigned(key), Mark(m.emit(Assignment(owner, key))))
    if key != Whole.PERHAPS and (loaders := m.notes(WorkerCopies).loaders.get(owner)):
        for loader, is_persistent in loaders.items():
            m.emit(DatasetChange(loader, owner, key, is_persistent, entry))


def _write_through(m: Machine, namespace: Obj, owner: Obj, key: Hashable) -> None:
    name = key.key if isinstance(key, Item) else None
    if isinstance(name, str) and name in namespace.items:
        m.set_attribute(owner, name, namespace.items[name])
    elif isinstance(name, str):
        assign(m, owner, owner.attrs, name, None)
    else:
        may_overwrite(m, owner, owner.attrs)
        changed(m, owner, Whole.PERHAPS)


def observe(m: Machine, owner: Obj, key: Hashable, value: Value) -> None:
    """Record a worker's first look at a global, or at a part of something that one holds."""
    if m.here.process is m.main or not owner.at_import or m.here.importing:
        return
    seen = m.notes(_Seen).reads
    if (m.here.process, owner, key) in seen:
        return
    seen.add((m.here.process, owner, key))
    assignments = _assignments(m, owner, [Assigned(key)])
    if any(event.process is m.here.process for event in assignments):
        return
    if owner.kind is not Kind.MODULE and (
        not assignments or owner in m.here.process.payload.objects
    ):
        return
    reached = payload(m, [value])
    unnamed = _assignments(m, owner, [Assigned(Whole.PERHAPS)]) if _is_data(value) else []
    read = GlobalRead(owner, key, value, assignments, unnamed, reached, [])
    for each in reached.objects:
        shares = marks(each.state.get(State.SHARED), m.here.path)
        if any(
            isinstance(event, Share) and event.process is not m.here.process for event in shares
        ):
            read.shared.append(each)
        for change in _assignments(m, each, list(each.state)):
            if change.process is not m.here.process:
                (assignments if change.key == Whole.VALUES else read.inner_changes).append(change)
    m.emit(read)


def _is_data(value: Value) -> bool:
    return not isinstance(value, External | Function | Class | Scope)


def _assignments(m: Machine, owner: Obj, keys: list[Hashable]) -> list[Assignment]:
    found = (event for key in keys for event in marks(owner.state.get(key), m.here.path))
    return [event for event in found if isinstance(event, Assignment)]
