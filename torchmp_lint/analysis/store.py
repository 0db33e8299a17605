"""Changes to objects, made so that a branch or a child process can take them back."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from .values import Obj, Table, Value


class Written(NamedTuple):
    owner: Obj
    table: Table
    key: Hashable
    value: Value | None


Writes = dict[tuple[int, Hashable], Written]


class Store:
    def __init__(self) -> None:
        self._trail: list[Written] = []
        self._checkpoints: list[tuple[int, int]] = []
        self._horizon = 0

    def set(self, owner: Obj, table: Table, key: Hashable, value: Value | None) -> None:
        """Set or, with None, remove an entry in one of `owner`'s tables."""
        # An object made since the last checkpoint has no earlier state to go back to.
        if owner.born < self._horizon:
            self._trail.append(Written(owner, table, key, table.get(key)))
        _put(table, key, value)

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
