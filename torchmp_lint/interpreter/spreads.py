"""Whether a value is the same on all ranks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..syntax import nodes as ir
from ..timeline.facts import Spread
from ..timeline.path_conditions import Predicate, Subject, compatible
from ..timeline.ranks import EACH, RANK, Group, Ranks, by_rank, ranks_on
from ..timeline.values import CONTAINERS, Choice, Const, Flag, Obj, Option, Table, Value, options
from .heap import leaves
from .machine import Machine

_DEPTH = 3


def live_options(m: Machine, value: Value | None) -> list[Option]:
    """What the value may be here, in a run that is distributed."""
    group, path = m.here.process.group, m.here.path
    return [
        (condition, option)
        for condition, option in options(value)
        if compatible(condition, path) and ranks_on(condition, group)
    ]


def live(m: Machine, value: Value | None) -> list[Value]:
    return [option for _, option in live_options(m, value)]


def spread_of(m: Machine, values: Iterable[Value], depth: int = _DEPTH) -> Spread:
    """That of something that is computed from all of these."""
    found = Spread.UNKNOWN
    for value in values:
        if isinstance(value, Obj):
            found = max(found, value.spread)
            if value.kind in CONTAINERS and depth:
                found = max(found, spread_of(m, value.items.values(), depth - 1))
        elif isinstance(value, Choice) and depth:
            found = max(found, _of_choice(m, value, depth - 1))
        elif isinstance(value, Flag) and by_rank(value, m.here.process.group):
            found = max(found, Spread.VARYING)
    return found


def _of_choice(m: Machine, choice: Choice, depth: int) -> Spread:
    arms = live_options(m, choice)
    spreads = [spread_of(m, [value], depth) for _, value in arms if not isinstance(value, Const)]
    if Spread.AGREED in spreads:
        return Spread.AGREED
    group = m.here.process.group
    if group is not None and len(arms) > 1:
        conditions = [condition for condition, _ in arms]
        deciding = frozenset.union(*conditions) - frozenset.intersection(*conditions)
        if any(
            _is_about_local_value(group, each) for each in deciding - group.settled - m.here.path
        ):
            return Spread.LOCAL
        if (by_side := _set_by_rank(m, arms)) is not None:
            return by_side
    if spreads and min(spreads) is Spread.LOCAL:
        return Spread.LOCAL
    return min(max(spreads, default=Spread.UNKNOWN), Spread.VARYING)


def _set_by_rank(m: Machine, arms: list[Option]) -> Spread | None:
    """None unless the ranks have different options."""
    group = m.here.process.group
    if ranks_on(m.here.path, group) is not Ranks.ALL:
        return None
    sides = [{value for path, value in arms if ranks_on(path, group) & each} for each in EACH]
    if sides[0] == sides[1] or not all(sides):
        return None
    # Two ranks that each work a value out may well get the same. One that is left behind does not.
    is_stale = [len(side) == 1 and all(map(_is_stale, side)) for side in sides]
    return Spread.LOCAL if is_stale.count(True) == 1 else Spread.VARYING


def _is_stale(value: Value) -> bool:
    return isinstance(value, Const | Flag) or (isinstance(value, Obj) and value.is_carried)


def note_test(m: Machine, choice: Choice) -> None:
    """The group keeps the record, since the choice may belong to a module's summary."""
    group = m.here.process.group
    if group is not None and spread_of(m, [choice]) is Spread.LOCAL:
        group.local_choices.add(choice.subject)


def _is_about_local_value(group: Group, predicate: Predicate) -> bool:
    subject, op, operand, _ = predicate
    is_local = subject.spread is Spread.LOCAL or subject in group.local_choices
    # The ranks' batches all pass a test of a key, or of None, alike.
    return is_local and (not op or isinstance(operand, int | float))


def inherit(m: Machine, result: Obj, sources: Iterable[Value], operands: Iterable[Obj]) -> None:
    """`operands` are the objects among the sources."""
    if m.here.process.group is not None or any(each.spread for each in operands):
        result.spread = spread_of(m, sources)


def note_blind_store(m: Machine, owner: Obj, table: Table, value: Value) -> None:
    """What a collective delivered is stored under an unknown key, so any entry may be it now."""
    if m.here.process.group is None or spread_of(m, [value]) is not Spread.AGREED:
        return
    for key, old in list(table.items()):
        if spread_of(m, [old]) is Spread.LOCAL:
            received = m.data()
            received.spread = Spread.AGREED
            m.store.set(owner, table, key, m.any_of([old, received]))


def note_own_slot(m: Machine, gathered: Obj, index: Value, value: Value) -> None:
    """A rank that puts its own part back among the gathered ones changes none of their values."""
    is_own_slot = isinstance(index, Subject) and by_rank(index, m.here.process.group) == RANK
    if is_own_slot and spread_of(m, [gathered]) is Spread.AGREED:
        forget(m, [value])


def forget(m: Machine, values: Iterable[Value]) -> None:
    """These are no longer known to be a rank's own."""
    for each in leaves(m, values) if m.here.process.group is not None else ():
        if each.spread is Spread.LOCAL:
            m.store.update(each, spread=Spread.VARYING)


def combines_with_agreed(m: Machine, op: str, operands: Sequence[Value]) -> bool:
    """As in `stop |= any_rank(stop)`, where the agreed flag takes in the rank's own."""
    is_update = op in ("&", "|") and isinstance(m.here.node, ir.AugAssign)
    return is_update and spread_of(m, operands[1:]) is Spread.AGREED


def of_metadata(spread: Spread) -> Spread:
    """That of the shape of a value, or of whatever unknown code makes of it."""
    return min(spread, Spread.VARYING)
