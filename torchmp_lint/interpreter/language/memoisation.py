"""Decides when a function has been followed often enough, and what stands in for the call then."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy

from msgspec import Struct, field

from ...timeline.effects import Effect
from ...timeline.events import Event, Export, Join, MakePrimitive, Opaque, Process, Send, effect_of
from ...timeline.facts import State
from ...timeline.values import (
    CONTAINERS,
    NOTHING,
    VAGUE,
    Bound,
    Choice,
    Const,
    External,
    Flag,
    Function,
    Kind,
    Obj,
    Value,
    is_plain,
    objects,
    options,
)
from .. import dataflow
from ..heap import leaves
from ..machine import Machine
from . import call_summaries

_MAX_AT_ONE_SITE = 4
_MAX_COMPUTATIONS = 3
_MAX_MAKING_LOADERS = 3
"""Runs of a long call that makes a loader. There may be one to train, to validate and to test."""
_COMPUTATIONS_AFTER = 3_000
"""Steps. Until then, every site that calls a function has it followed."""
_COSTLY = 100
"""Steps of one call."""

_ONLY_COMPUTES = (
    Effect.READ_TENSORS
    | Effect.DEVICE
    | Effect.DRAW
    | Effect.VARY
    | Effect.READ_FILE
    | Effect.WRITE_FILE
    | Effect.PRINT
    | Effect.READ_GLOBAL
    | Effect.UNKNOWN
)
_NOTICED_BY_FIXES = ~(Effect.READ_TENSORS | Effect.DEVICE)
_DATA = frozenset({Const, Flag, External})
_HOLDERS = frozenset({*VAGUE, *CONTAINERS, Kind.INSTANCE, Kind.ITERATOR})


class _Runs(Struct):
    """What the calls with one key have in common."""

    count: int = 0
    result: Value | None = None
    gives_tensor: bool = True
    makes_loader: bool = False
    effect: Effect = Effect.NONE
    sync_points: list[Event] = field(default_factory=list)
    """Those of the last run, each once."""

    def add(self, result: Value, events: Sequence[Event], effect: Effect) -> None:
        self.count, self.result = self.count + 1, result
        self.gives_tensor &= len(objects(result, Kind.TENSOR)) == len(options(result))
        self.effect |= effect
        if effect & Effect.SYNCHRONISE:
            points = filter(_is_sync_point, events)
            self.sync_points = list(
                {(type(each), each.site.node): each for each in points}.values()
            )


class _Memo(Struct):
    by_site: dict[Hashable, _Runs] = field(default_factory=lambda: defaultdict(_Runs))
    computations: dict[Hashable, _Runs] = field(default_factory=lambda: defaultdict(_Runs))
    costly: dict[Hashable, _Runs] = field(default_factory=lambda: defaultdict(_Runs))
    targets: set[Hashable] = field(default_factory=set)
    """What the processes so far run. A call may race with a new one, so it is followed again."""
    children_seen: dict[Process, int] = field(default_factory=dict)


def follow(
    m: Machine,
    function: Function,
    receiver: Value | None,
    values: Sequence[Value],
    run: Callable[[], Value],
) -> Value:
    """Run a call, unless enough calls like it have been run."""
    memo, here, code = m.notes(_Memo), m.here, function.code
    alike = code, here, here.locks, *(() if receiver else call_summaries.classes_named(values))
    state = alike, _epoch(m, memo)

    at_site = memo.by_site[(state, here.node, *map(_identity, values))]
    if at_site.count >= _MAX_AT_ONE_SITE and at_site.result is not None:
        _repeat(m, at_site, ~Effect.NONE)
        return (
            at_site.result if is_plain(at_site.result) or at_site.result in values else m.unknown()
        )

    is_move = m.steps > _COMPUTATIONS_AFTER and call_summaries.is_move(m, function)
    costly = memo.costly[(alike, *map(_origin, values))]
    is_enough = costly.count >= (_MAX_MAKING_LOADERS if costly.makes_loader else 1)
    if is_enough and m.summarises(function.scope.unit) and not is_move:
        _repeat(m, costly, Effect.NONE)
        return call_summaries.stand_in(m, function, receiver, values)

    computation, actors = None, NOTHING
    if m.steps > _COMPUTATIONS_AFTER and not is_move:
        actors, texts = (
            _actors(m, values),
            (each for each in values if isinstance(each, Const) and type(each.value) is str),
        )
        top = m.site.stack()[0].statement if m.at_import else None
        computation = memo.computations[(state, here.grad_enabled, top, actors, *texts)]
        if computation.count >= _MAX_COMPUTATIONS:
            _repeat(m, computation, _NOTICED_BY_FIXES)
            return (
                dataflow.compute(m, values)
                if computation.gives_tensor
                else dataflow.derived(m, values, Kind.UNKNOWN)
            )

    before, steps, began = len(here.process.events), m.steps, m.clock
    result = run()
    events = here.process.events[before:]
    effect = effect_of(events)
    if effect & Effect.COLLECTIVE:
        return result
    at_site.add(result, events, effect)
    if m.steps - steps > _COSTLY:
        costly.add(result, events, effect)
        if not m.is_large(function.scope.unit):
            costly.makes_loader |= _hands_on_loader(m, result, receiver, began)
    # One that builds a model or the like has to run for each that it builds.
    built = [result, *values] if code.name == "__init__" else [result]
    if computation and effect in _ONLY_COMPUTES and _actors(m, built) <= actors:
        computation.add(result, events, effect)
    return result


def _hands_on_loader(m: Machine, result: Value, receiver: Value | None, began: int) -> bool:
    kept = [value for each in objects(receiver) for value in each.attrs.values()]
    return any(
        each.born > began and call_summaries.stands_for_loader(each)
        for each in leaves(m, [result, *kept], 1)
    )


def _epoch(m: Machine, memo: _Memo) -> int:
    process = m.here.process
    for child in process.children[memo.children_seen.get(process, 0) :]:
        site = child.launch.handle.site.node if child.launch else None
        memo.targets.add((site, child.target and _origin(child.target)))
    memo.children_seen[process] = len(process.children)
    return len(memo.targets)


def _is_sync_point(event: Event) -> bool:
    """Leaving one out would let accesses overlap that it keeps apart."""
    return event.EFFECT is Effect.SYNCHRONISE and not isinstance(
        event, Send | Export | MakePrimitive | Join
    )


def _repeat(m: Machine, runs: _Runs, hidden: Effect) -> None:
    """Record a call that is not followed. It counts as unknown code if it has a `hidden` effect."""
    for earlier in runs.sync_points:
        m.emit(copy(earlier))
    if runs.effect & hidden:
        m.emit(Opaque())


def _identity(value: Value) -> Hashable:
    """Equal for two arguments only if the analysis cannot tell them apart."""
    if isinstance(value, Const) and not isinstance(value.value, int | float):
        return value
    return None if is_plain(value) else value


def _origin(value: Value) -> Hashable:
    """Equal for two arguments that the same code has made, and that are shared alike."""
    if isinstance(value, Obj):
        return (
            None if is_plain(value) else (value.cls or value.site.node, State.SHARED in value.state)
        )
    if isinstance(value, Bound):
        return value.function.code
    return value.code if isinstance(value, Function) else None


def _actors(m: Machine, values: Sequence[Value]) -> frozenset[Hashable]:
    """What the values are or directly hold, apart from data."""
    found: set[Hashable] = set()
    held: list[Value] = []
    for level, holds in ((list(values), held), (held, None)):
        for value in level:
            if isinstance(value, Obj):
                if value.kind not in _HOLDERS:
                    found.update(_identities(m, value))
                    continue
                if value.cls:
                    found.add(value.cls)
                if holds is not None:
                    holds += (*value.attrs.values(), *value.items.values())
            elif type(value) in _DATA:
                continue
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
    if value.owner is not None and any(value in each.storages for each in m.here.forwards):
        return (value.cls,) if value.cls else ()
    return (value,)
