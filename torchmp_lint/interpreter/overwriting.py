"""What is left of a table's settings once entries of unknown names have been set."""

from __future__ import annotations

from ..source.commands import WORKER_OPTION
from ..timeline.values import Flag, Obj, Table, Value, configured_at, known
from .machine import Machine


def may_overwrite(m: Machine, owner: Obj, table: Table) -> None:
    """A count of workers in it is then only a default, as where a user's file is merged in."""
    m.store.forget_choices(table)
    defaults = owner.cls.attrs if owner.cls is not None and table is owner.attrs else {}
    for key, old in {**defaults, **table}.items():
        if _is_count(key, old):
            m.store.set(owner, table, key, _as_default(m, old))


def _is_count(key: object, value: Value) -> bool:
    return type(known(value)) is int and bool(WORKER_OPTION.fullmatch(f"--{key}"))


def _as_default(m: Machine, count: Value) -> Value:
    """A 0 or 1 then yields near misses, and no other number is stated."""
    is_several, lines = known(count) > 1, configured_at([count])
    if isinstance(count, Flag) and (count.is_estimate or not (is_several or lines)):
        return count
    return Flag(known(count), m.tick(), is_estimate=is_several, lines=lines if is_several else ())
