"""Where the run follows the likely value, an unknown one stands for what else may be there.

Findings pass over what is unknown, and fixes distrust it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from ..timeline.events import LeftBehind
from ..timeline.frames import Loop
from ..timeline.values import (
    PRIMITIVES,
    Bound,
    Function,
    Kind,
    Method,
    Obj,
    Table,
    Value,
    alternatives,
    is_plain,
    objects,
)
from .machine import Machine
from .payloads import payload
from .store import Written

_NUMERIC = (Kind.TENSOR, Kind.MODEL)


@contextmanager
def may_be_skipped(m: Machine, *, is_sure: bool = False) -> Iterator[None]:
    """Around a loop's body, or a block that an exception may cut short. The run does all of it."""
    if is_sure:
        yield
        return
    start = m.clock
    with _changes(m) as earlier:
        yield
    for owner, table, key, old in earlier:
        lost = [each for each in alternatives(old) if _was_there(each, start)]
        if (hazard := _hazard_beyond(m, lost, table.get(key))) is not None:
            m.store.set(owner, table, key, _or_unknown(m, table.get(key), hazard))


@contextmanager
def may_repeat(m: Machine, loop: Loop) -> Iterator[None]:
    """Around a loop's body. A launch in a later pass finds what this one leaves behind."""
    children = len(m.here.process.children)
    with _changes(m) as earlier:
        yield
    if loop.count != 1 and len(m.here.process.children) > children:
        for owner, table, key, old in earlier:
            now = [each for each in objects(table.get(key)) if each.kind is not Kind.PROCESS]
            if isinstance(hazard := _hazard_beyond(m, now, old), Obj):
                m.emit(LeftBehind(owner, key, old, hazard))


@contextmanager
def _changes(m: Machine) -> Iterator[list[Written]]:
    """By the end, the list has the entries of older objects that changed, as they first were."""
    here, start, outer = m.here, m.clock, m.here.replaced
    replaced = here.replaced = []
    yield replaced
    here.replaced = outer
    firsts = {(id(e.table), e.key): e for e in reversed(replaced) if e.owner.born <= start}
    replaced[:] = reversed(firsts.values())
    if outer is not None:
        outer += replaced


def note_replaced(m: Machine, owner: Obj, table: Table, key: Hashable) -> None:
    """Before the program sets or removes an entry."""
    if m.here.replaced is not None:
        m.here.replaced.append(Written(owner, table, key, table.get(key)))


def or_other_entry(m: Machine, table: Obj, found: Value) -> Value:
    """For what a setting's default picks. Code is left to `Choose`, since tables of it abound."""
    others = [e for value in table.items.values() for e in objects(value) if not is_plain(e)]
    other = _hazard_beyond(m, others, found)
    if other is None and isinstance(found, Obj) and found.kind in _NUMERIC:
        entries = (e for value in table.items.values() for e in alternatives(value))
        other = next((each for each in entries if not _is_like(each, found)), None)
    return found if other is None else _or_unknown(m, found, other)


def _is_like(value: Value, found: Obj) -> bool:
    return isinstance(value, Obj) and (value.kind, not value.graph) == (found.kind, not found.graph)


def _was_there(value: Value, moment: int) -> bool:
    if isinstance(value, Obj):
        return value.born <= moment and value.kind not in _NUMERIC and not is_plain(value)
    return isinstance(value, Function | Bound | Method)


def _hazard_beyond(m: Machine, values: Iterable[Value], kept: Value | None) -> Value | None:
    """Other code than the kept value is, or a sort of lock, file or the like that it lacks."""
    found = _hazards(m, values)
    known = _hazards(m, alternatives(kept)) if found else {}
    return next((value for sort, value in found.items() if sort not in known), None)


def _hazards(m: Machine, values: Iterable[Value]) -> dict[object, Value]:
    found: dict[object, Value] = {}
    for value in values:
        if isinstance(value, Function | Bound | Method):
            found[value] = value
        elif isinstance(value, Obj):
            load = payload(m, [value])
            refused = (e for e in load.unpicklable if isinstance(e, Obj))
            shared = (e for e in load.objects if e.kind in PRIMITIVES)
            found |= {each.kind: each for each in (*refused, *shared)}
    return found


def _or_unknown(m: Machine, value: Value | None, other: Value) -> Value:
    stand_in = m.unknown()
    if isinstance(other, Obj | Function):
        stand_in.site = other.site
    return m.any_of([value, stand_in]) if value is not None else stand_in
