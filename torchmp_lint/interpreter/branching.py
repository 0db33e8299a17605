"""Running alternatives from one state, and merging their ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from ..timeline.path_conditions import ALWAYS, Condition, Subject, compared, compatible
from ..timeline.values import NONE, Choice, Obj, Value, join
from .control import Exit
from .machine import Machine
from .store import Writes

Arm = tuple[Condition, Callable[[], Value | None]]


class _Outcome(Struct):
    predicates: Condition
    exit: Exit | None
    value: Value | None
    locks: frozenset[Obj]
    writes: Writes


def on_each(m: Machine, value: Value, act: Callable[[Value], Value | None]) -> Value:
    """Act on each thing that the value may be, under the condition that it is that."""
    if not isinstance(value, Choice):
        return act(value) or NONE
    arms: list[Arm] = [
        (condition, _applied(act, option))
        for condition, option in value.options
        if compatible(condition, m.here.path)
    ]
    path = m.here.path
    result = branch(m, arms) if arms else m.unknown()
    m.here.path = path
    return result or NONE


def one_of(m: Machine, runs: Sequence[Callable[[], Value | None]]) -> Value:
    """Do each as if a run of the program did only that, and go on along the same path."""
    path = m.here.path
    result = branch(m, exclusive(m, runs)) if runs else None
    m.here.path = path
    return result or NONE


def exclusive(m: Machine, runs: Sequence[Callable[[], Value | None]]) -> list[Arm]:
    """Arms of which a run takes one, for a reason that the program does not test."""
    if len(runs) == 1:
        return [(ALWAYS, runs[0])]
    subject = Subject(m.tick())
    return [(frozenset({compared(subject, "==", n)}), run) for n, run in enumerate(runs)]


def branch(m: Machine, arms: Sequence[Arm]) -> Value | None:
    """Run each arm from the present state, and go on from the merger of their ends."""
    outer, locks = m.here.path, m.here.locks
    if len(arms) == 1:
        m.here.path = outer if arms[0][0] <= outer else outer | arms[0][0]
        return arms[0][1]()
    here, store, outcomes = m.here, m.store, []
    start, excused, children = m.steps, m.budget.in_alternatives, len(here.process.children)
    for predicates, run in arms:
        if len(here.process.children) > children and not m.budget.is_for_import:
            # A script that chooses among several trainers is that many programs.
            m.budget.in_alternatives = excused + m.steps - start
        here.path = entered = outer | predicates
        here.locks, here.exit = locks, None
        store.checkpoint(m.tick())
        value = run()
        gained = (predicates if here.path is entered else here.path) - outer
        outcomes.append(_Outcome(gained, here.exit, value, here.locks, store.rollback()))
    if any(outcome.writes for outcome in outcomes):
        _merge(m, [o for o in outcomes if o.exit is None or o.exit < Exit.RAISE])
    live = [outcome for outcome in outcomes if outcome.exit is None]
    if not live:
        here.path, here.exit = outer, min(o.exit for o in outcomes if o.exit is not None)
        here.locks = locks.intersection(*(outcome.locks for outcome in outcomes))
        return None
    common = frozenset.intersection(*[outcome.predicates for outcome in live])
    here.path, here.exit, here.locks = outer | common if common else outer, None, locks
    if any(outcome.locks is not locks for outcome in live):
        # A lock taken under a condition counts as held until some arm releases it.
        kept = locks.intersection(*(outcome.locks for outcome in live))
        here.locks = kept.union(*(outcome.locks - locks for outcome in live))
    if len(live) == 1:
        return live[0].value
    return join([(o.predicates, o.value) for o in live if o.value is not None], m.tick())


def _merge(m: Machine, outcomes: list[_Outcome]) -> None:
    slots = {slot: write for outcome in outcomes for slot, write in outcome.writes.items()}
    # States go first, or a tensor that an arm has shared would pass for featureless in a choice.
    in_order = sorted(slots.items(), key=lambda each: each[1].table is not each[1].owner.state)
    for slot, (owner, table, key, value) in in_order:
        if len(outcomes) > 1:
            old = table.get(key)
            ends = (
                (o.predicates, o.writes[slot].value if slot in o.writes else old) for o in outcomes
            )
            value = join(
                ((predicates, end) for predicates, end in ends if end is not None), m.tick()
            )
        m.store.set(owner, table, key, value)


def _applied(act: Callable[[Value], Value | None], value: Value) -> Callable[[], Value]:
    return lambda: act(value) or NONE
