"""Keeps what programs share as it was, so that no program sees the changes of another."""

from __future__ import annotations

from collections.abc import Hashable

from ..timeline.facts import State
from ..timeline.frames import Loop
from ..timeline.values import NONE, Flag, Function, Obj, Table, storages_of


class Journal:
    """One run's changes to the objects that module summaries hold."""

    def __init__(self) -> None:
        self._tables: dict[int, tuple[Table, Table]] = {}
        self._fields: dict[tuple[Obj | Flag | Function | Loop, str], object] = {}
        self.assigned: dict[tuple[int, Hashable], tuple[Obj, Table, Hashable]] = {}
        """The entries that the run's own code has set."""

    def save(self, table: Table) -> None:
        if id(table) not in self._tables:
            self._tables[id(table)] = table, dict(table)

    def save_field(self, owner: Obj | Flag | Function | Loop, name: str) -> None:
        self._fields.setdefault((owner, name), getattr(owner, name))

    def swap(self) -> None:
        """Take the changes out of the objects or, the next time, put them back in."""
        for key, (table, other) in self._tables.items():
            self._tables[key] = table, dict(table)
            table.clear()
            table.update(other)
        for (owner, name), value in self._fields.items():
            self._fields[owner, name] = getattr(owner, name)
            setattr(owner, name, value)

    def has_changed_tensors(self) -> bool:
        """Whether a shared object has come to be or to hold a model, a tensor or the like."""
        return any(name in ("kind", "aliases", "owner") for _, name in self._fields) or any(
            isinstance(key, State) or storages_of(table.get(key, NONE))
            for _, table, key in self.assigned.values()
        )
