"""The one way to change an object that other code can see, so that each change can be undone."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from ..timeline.facts import Tag
from ..timeline.frames import Loop
from ..timeline.values import Flag, Function, Obj, Table, Value
from .journal import Journal


class Written(NamedTuple):
    owner: Obj
    table: Table
    key: Hashable
    value: Value | None


Writes = dict[tuple[int, Hashable], Written]


class Store:
    """Tables follow the path: a branch or a child process takes its writes to them back.

    Fields, and entries that are only remembered, hold on every path once they are written.
    """

    def __init__(self) -> None:
        self._trail: list[Written] = []
        self._checkpoints: list[tuple[int, int]] = []
        self._horizon = 0
        self.journal = Journal()

    def set(self, owner: Obj, table: Table, key: Hashable, value: Value | None) -> None:
        """Set or, with None, remove an entry in one of `owner`'s tables."""
        # An object made since the last checkpoint has no earlier state to go back to.
        if owner.born < self._horizon:
            self._trail.append(Written(owner, table, key, table.get(key)))
        if owner.process.is_shared:
            self.journal.save(table)
            self.journal.assigned[id(table), key] = owner, table, key
        _put(table, key, value)

    def remember(self, owner: Obj, table: Table, key: Hashable, value: Value) -> Value:
        """As `setdefault`: the entry counts as having been there all along."""
        if key not in table and owner.process.is_shared:
            self.journal.save(table)
        return table.setdefault(key, value)

    def forget(self, owner: Obj, table: Table, key: Hashable) -> None:
        """Remove an entry that was only remembered."""
        if owner.process.is_shared:
            self.journal.save(table)
        del table[key]

    def update(self, owner: Obj | Function | Loop, /, **fields: object) -> None:
        for name, value in fields.items():
            if owner.process.is_shared:
                self.journal.save_field(owner, name)
            setattr(owner, name, value)

    def forget_choices(self, table: Table) -> None:
        """Entries of unknown names are being set, and argparse does not check the new values."""
        for each in table.values():
            if isinstance(each, Obj) and each.tag is not Tag.SETTING:
                continue
            if isinstance(each, Flag | Obj) and (each.choices or each.never_none):
                self.journal.save_field(each, "choices")
                self.journal.save_field(each, "never_none")
                each.choices, each.never_none = (), False

    def checkpoint(self, now: int) -> None:
        self._checkpoints.append((len(self._trail), self._horizon))
        self._horizon = now

    def rollback(self) -> Writes:
        """Go back to the last checkpoint, and return what had been written since."""
        length, self._horizon = self._checkpoints.pop()
        if length == len(self._trail):
            return {}
        undone = self._trail[length:]
        del self._trail[length:]
        writes = {
            (id(table), key): Written(owner, table, key, table.get(key))
            for owner, table, key, _ in undone
        }
        for _, table, key, old in reversed(undone):
            _put(table, key, old)
        return writes


def _put(table: Table, key: Hashable, value: Value | None) -> None:
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value
