"""Decides when a function has been followed often enough, and what stands in for the call then."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from ...lowering import nodes as ir
from .. import events as e
from ..library import effects
from ..machine import Machine
from ..values import CONTAINERS, VAGUE, Bound, Choice, Const, Function, Kind, Obj, Value, is_plain

_MAX_AT_ONE_PLACE = 4
_MAX_ANYWHERE = 3
_PATIENCE = 2_000
_SMALL_PROGRAM = 4_000

_ROUTINE = (e.Opaque, e.Draw, e.Clock, e.GlobalRead, e.Assignment, e.FileRead, e.FileWrite)
_COMPUTING = (e.Opaque, e.Draw, e.Clock, e.GlobalRead, e.FileRead, e.FileWrite, e.Parallel, e.Cuda)
_ORDINARY = frozenset(
    {*VAGUE, *CONTAINERS, Kind.INSTANCE, Kind.CLASS, Kind.MODULE, Kind.ITERATOR, Kind.GENERATOR}
)


@dataclass
class _Memo:
    counts: Counter[Hashable] = field(default_factory=Counter)
    results: dict[Hashable, Value] = field(default_factory=dict)
    busy: set[Hashable] = field(default_factory=set)
    """The functions that have made any event."""
    eventful: set[Hashable] = field(default_factory=set)
    """Those that have made one of note. For the others, only some arguments make a new setting."""
    last_of_note: int = 0
    computed: Counter[Hashable] = field(default_factory=Counter)
    """How often a function has done nothing but compute, from wherever it was called."""


def follow(m: Machine, code: ir.Code, values: Sequence[Value], run: Callable[[], Value]) -> Value:
    """Run a call with these arguments, unless calls like it have been run a few times."""
    memo = m.notes(_Memo)
    place = (code, m.node, m.process)
    key: Hashable = place
    limit = _MAX_AT_ONE_PLACE
    if place in memo.eventful or any(map(_matters, values)):
        key = (*place, m.launch_count, m.locks, *map(_signature, values))
    elif m.clock - memo.last_of_note > _PATIENCE and code not in memo.eventful:
        # After a long stretch of plain Python, each further function is followed only once.
        key, limit = (code, m.process), 0
    memo.counts[key] += 1
    if memo.counts[key] > limit and key in memo.results:
        if code in memo.busy:
            m.emit(e.Opaque())
        result = memo.results[key]
        reusable = key is place or is_plain(result) or result in values
        return result if reusable else m.unknown()
    setting = _setting(m, code, values) if m.clock > _SMALL_PROGRAM else None
    if setting is not None and memo.computed[setting] >= _MAX_ANYWHERE:
        if code in memo.busy:
            m.emit(e.Opaque())
        return effects.derived(m, values, Kind.UNKNOWN)
    before = len(m.process.events)
    result = memo.results[key] = run()
    made = m.process.events[before:]
    if made:
        memo.busy.add(code)
    if _matters(result) or not all(isinstance(each, _ROUTINE) for each in made):
        memo.eventful |= {place, code}
        memo.last_of_note = m.clock
    if setting is not None and all(map(_only_computes, made)):
        known = _actors(values)
        if _actors([result]) <= known and (code.name != "__init__" or known == setting[-1]):
            memo.computed[setting] += 1
    return result


def _setting(m: Machine, code: ir.Code, values: Sequence[Value]) -> tuple[Hashable, ...]:
    names = tuple(each for each in values if isinstance(each, Const) and type(each.value) is str)
    top = m.site.stack()[0].statement if m.at_import else None
    return code, m.process, m.launch_count, m.locks, m.grad_enabled, top, names, _actors(values)


def _only_computes(event: e.Event) -> bool:
    return isinstance(event, _COMPUTING) or (isinstance(event, e.Read) and not event.shared)


def _actors(values: Sequence[Value], depth: int = 2) -> frozenset[Hashable]:
    """What the values are or hold, apart from data."""
    found: set[Hashable] = set()
    level = list(values)
    for _ in range(depth):
        inner: list[Value] = []
        for value in level:
            if isinstance(value, Choice):
                level += [option for _, option in value.options]
            elif isinstance(value, Function):
                found.add(value.code)
            elif isinstance(value, Bound):
                found.add(value.function.code)
                inner.append(value.receiver)
            elif isinstance(value, Obj):
                if value.kind is Kind.TENSOR:
                    found.update(s for s in value.aliases or (value,) if effects.is_watched(s))
                elif value.kind not in _ORDINARY or value.kind is Kind.CLASS:
                    found.add(value)
                elif value.kind is not Kind.MODULE:
                    if value.cls is not None:
                        found.add(value.cls)
                    inner += value.attrs.values()
                    inner += value.items.values()
        level = inner
    return frozenset(found)


def _matters(value: Value, inside: bool = False) -> bool:
    """Whether it is, or directly holds, something of torch or of multiprocessing."""
    if isinstance(value, Choice):
        return any(_matters(option, inside) for _, option in value.options)
    if not isinstance(value, Obj):
        return False
    if value.kind not in _ORDINARY and not is_plain(value):
        return True
    members = () if inside else (*value.attrs.values(), *value.items.values())
    return any(_matters(each, True) for each in members if not isinstance(each, Const))


def _signature(value: Value) -> Hashable:
    if isinstance(value, Const) and not isinstance(value.value, int | float):
        return value
    return None if is_plain(value) else value
