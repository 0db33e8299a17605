"""Decides when a function has been followed often enough, and what stands in for the call then."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...syntax import nodes as ir
from ...timeline import events as e
from ...timeline.facts import State
from ...timeline.values import (
    CONTAINERS,
    PRIMITIVES,
    VAGUE,
    Bound,
    Choice,
    Const,
    Function,
    Kind,
    Obj,
    Value,
    is_plain,
    objects,
    options,
)
from .. import budget, dataflow
from ..machine import Machine

_MAX_AT_ONE_PLACE = 4
_MAX_ANYWHERE = 3
_PATIENCE = 2_000
_SMALL_PROGRAM = 4_000
"""Steps. Until then, every place that calls a function has it followed."""

_ROUTINE = (
    e.Opaque,
    e.Draw,
    e.Clock,
    e.GlobalRead,
    e.Assignment,
    e.FileRead,
    e.FileWrite,
    e.Setting,
)
_HOLDERS = frozenset({*VAGUE, *CONTAINERS, Kind.INSTANCE, Kind.ITERATOR})
_LINKS = frozenset({*PRIMITIVES, Kind.PIPE, Kind.PROCESS, Kind.POOL, Kind.LOADER, Kind.OPTIMIZER})
_ORDINARY = _HOLDERS | {Kind.CLASS, Kind.MODULE, Kind.GENERATOR}


class _Setting(NamedTuple):
    """All that can make a difference to a function that only computes, wherever it is called."""

    code: ir.Code
    state: Hashable
    actors: frozenset[Hashable]
    is_coarse: bool

    @property
    def limit(self) -> int:
        return 1 if self.is_coarse else _MAX_ANYWHERE


@dataclass
class _Computation:
    """What the runs in one setting have in common."""

    runs: int = 0
    gives_tensor: bool = True
    is_pure: bool = True

    def add(self, result: Value, made: Sequence[e.Event]) -> None:
        self.runs += 1
        self.gives_tensor &= len(objects(result, Kind.TENSOR)) == len(options(result))
        self.is_pure &= not any(isinstance(each, _ROUTINE) for each in made)

    def stand_in(self, m: Machine, values: Sequence[Value]) -> Value:
        if not self.is_pure:
            m.emit(e.Opaque())
        if self.gives_tensor:
            return dataflow.compute(m, values)
        return dataflow.derived(m, values, Kind.UNKNOWN)


@dataclass
class _Memo:
    counts: Counter[Hashable] = field(default_factory=Counter)
    results: dict[Hashable, Value] = field(default_factory=dict)
    busy: set[Hashable] = field(default_factory=set)
    """The functions that have made any event."""
    eventful: set[Hashable] = field(default_factory=set)
    """Those that have made one of note. For the others, only some arguments make a new setting."""
    last_of_note: int = 0
    computed: dict[_Setting, _Computation] = field(
        default_factory=lambda: defaultdict(_Computation)
    )


def follow(m: Machine, code: ir.Code, values: Sequence[Value], run: Callable[[], Value]) -> Value:
    """Run a call with these arguments, unless calls like it have been run a few times."""
    memo = m.notes(_Memo)
    place = (code, m.here.node, m.here.process)
    key: Hashable = place
    limit = _MAX_AT_ONE_PLACE
    if place in memo.eventful or any(map(_matters, values)):
        key = (*place, len(m.here.process.children), m.here.locks, *map(_signature, values))
    elif m.clock - memo.last_of_note > _PATIENCE and code not in memo.eventful:
        # After a long stretch of plain Python, each further function is followed only once.
        key, limit = (code, m.here.process), 0
    memo.counts[key] += 1
    if memo.counts[key] > limit and key in memo.results:
        if code in memo.busy:
            m.emit(e.Opaque())
        result = memo.results[key]
        reusable = key is place or is_plain(result) or result in values
        return result if reusable else m.unknown()
    setting = _setting(m, code, values)
    if setting and setting in memo.computed and memo.computed[setting].runs >= setting.limit:
        if setting.is_coarse:
            m.budget.cut_at = m.budget.cut_at or m.clock
        return memo.computed[setting].stand_in(m, values)
    before = len(m.here.process.events)
    result = memo.results[key] = run()
    made = m.here.process.events[before:]
    if made:
        memo.busy.add(code)
    if _matters(result) or not all(isinstance(each, _ROUTINE) for each in made):
        memo.eventful |= {place, code}
        memo.last_of_note = m.clock
    if setting is not None and all(map(_only_computes, made)):
        after = [result, *values] if code.name == "__init__" else [result]
        has_built = not setting.is_coarse and not _actors(m, after) <= setting.actors
        if not has_built:
            memo.computed[setting].add(result, made)
    return result


def _setting(m: Machine, code: ir.Code, values: Sequence[Value]) -> _Setting | None:
    """The longer a program has run, the more calls count as alike."""
    if m.clock < _SMALL_PROGRAM:
        return None
    if m.clock > budget.STEPS:
        linked = frozenset(o for each in values for o in objects(each) if _links_processes(o))
        return _Setting(code, m.here.process, linked, is_coarse=True)
    names = tuple(each for each in values if isinstance(each, Const) and type(each.value) is str)
    top = m.site.stack()[0].statement if m.at_import else None
    state = (
        m.here.process,
        len(m.here.process.children),
        m.here.locks,
        m.here.grad_enabled,
        top,
        names,
    )
    return _Setting(code, state, _actors(m, values), is_coarse=False)


def _links_processes(value: Obj) -> bool:
    return value.kind in _LINKS or State.SHARED in value.state


def _only_computes(event: e.Event) -> bool:
    if isinstance(event, e.Read):
        return not event.shared
    return isinstance(event, (*_ROUTINE, e.Parallel, e.Cuda)) and not isinstance(
        event, e.Assignment | e.Setting
    )


def _actors(m: Machine, values: Sequence[Value]) -> frozenset[Hashable]:
    """What the values are or directly hold, apart from data."""
    found: set[Hashable] = set()
    held: list[Value] = []
    for level, holds in ((list(values), held), (held, None)):
        for value in level:
            if isinstance(value, Obj):
                found.update(_identities(m, value))
                if holds is not None and value.kind in _HOLDERS:
                    holds += (*value.attrs.values(), *value.items.values())
            elif isinstance(value, Choice):
                level += [option for _, option in value.options]
            elif isinstance(value, Bound):
                level += (value.function, value.receiver)
            elif isinstance(value, Function):
                found.add(value.code)
    return frozenset(found)


def _identities(m: Machine, value: Obj) -> Iterable[Hashable]:
    if value.kind is Kind.TENSOR:
        return filter(dataflow.is_watched, value.aliases or (value,))
    # The read of a whole model covers its blocks, so those of one class are alike.
    is_block = value.owner is not None and any(value in each.storages for each in m.here.forwards)
    if is_block or value.kind in _HOLDERS:
        return (value.cls,) if value.cls else ()
    return (value,)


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
