"""Tests of the rank, and the places where ranks part."""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..syntax import nodes as ir
from ..timeline.events import Shard, UnsetRead
from ..timeline.facts import Spread, Tag
from ..timeline.frames import Loop
from ..timeline.path_conditions import ALWAYS, DISTRIBUTED, ByRank, Condition, Subject
from ..timeline.ranks import (
    RANK,
    Group,
    Leave,
    Parting,
    Ranks,
    Side,
    Way,
    by_rank,
    only_on,
    ranks_on,
)
from ..timeline.values import (
    CONTAINERS,
    NONE,
    Choice,
    Const,
    Kind,
    Obj,
    Value,
    join,
    objects,
    options,
)
from .heap import tuple_like
from .machine import Machine
from .spreads import live, spread_of

_COUNT_OR_LOADER = re.compile(r"range\(|[lL]oader")


def known_by_rank(m: Machine, values: ByRank) -> Obj:
    made = m.new(Kind.DATA, tag=Tag.COUNTER if values == RANK else None)
    made.by_rank = values
    made.spread = Spread.UNKNOWN if values[0] == values[1] else Spread.VARYING
    return made


def values_by_rank(m: Machine, value: Value) -> ByRank | None:
    """None unless it comes from the rank or from the number of ranks."""
    if isinstance(value, Choice) and len(left := live(m, value)) == 1:
        value = left[0]
    return by_rank(value, m.here.process.group) if isinstance(value, Subject) else None


def apply(m: Machine, op: str, act: Callable[..., Any], operands: Sequence[Value]) -> Obj | None:
    """The result of an operation on the rank. None if it has nothing to do with the rank."""
    found = [values_by_rank(m, each) for each in operands]
    if not any(found):
        return None
    pairs = [
        (each.value, each.value) if isinstance(each, Const) else pair
        for each, pair in zip(operands, found, strict=True)
    ]
    try:
        if all(pairs):
            first, other = zip(*filter(None, pairs), strict=True)
            return _derived(m, (act(*first), act(*other)), operands)
    except (TypeError, ValueError, ArithmeticError):
        return None
    # Whatever the other operand is, these single out some ranks, for which rank 0 stands.
    if op == "%" and found[0] == RANK:
        return _derived(m, RANK, operands)
    if (op == "in" and found[0] == RANK) or (op == "==" and RANK in found):
        others = [v for v, pair in zip(operands, found, strict=True) if not pair]
        if any(_changes_each_pass(m, each) for v in others for each in objects(v)):
            m.emit(Shard())  # The ranks take turns.
            return None
        if op == "in" and _has_every_rank(others):
            return _derived(m, (True, True), operands)
        if op == "in" and _goes_through_groups(m.here.frame.statement):
            return None
        is_uniform = spread_of(m, others)
        return _derived(m, (True, False), operands) if is_uniform < Spread.VARYING else None
    return None


def _has_every_rank(values: list[Value]) -> bool:
    whole = (e for value in values for e in objects(value) if isinstance(e.site.node, ir.Call))
    entries = (entry for each in whole for entry in each.items.values())
    return any(each.counts_ranks for entry in entries for each in objects(entry))


def _goes_through_groups(test: ir.Stmt | None) -> bool:
    """As in `for ranks in groups: if rank in ranks`, where each rank is in one of them."""
    match test, test and test.block.owner:
        case (
            ir.If(test=ir.Operation(operands=[_, ir.Name(id=tested)])),
            ir.For(target=ir.Name(id=name), body=body),
        ):
            stores = (each for each in body.statements if isinstance(each, ir.Assign))
            return tested == name or any({name, tested} <= ir.names_in(each) for each in stores)
    return False


def _changes_each_pass(m: Machine, value: Obj) -> bool:
    loops = (each for each in m.here.loops if each not in m.here.process.loops)
    return value.spread is Spread.COUNTED or not value.origin.isdisjoint(loops)


def _derived(m: Machine, values: ByRank, operands: Sequence[Value]) -> Obj:
    made = known_by_rank(m, values)
    made.spread = max(made.spread, spread_of(m, operands))
    made.origin = made.origin.union(*(each.origin for v in operands for each in objects(v)))
    return made


def side_of_test(m: Machine, ways: list[Condition]) -> Condition | None:
    """What holds on one side of a test, given each way there. It names the ranks that can."""
    if not ways:
        return None
    group = m.here.process.group
    if group is None and not any(each.subject.by_rank for way in ways for each in way):
        return frozenset.intersection(*ways)
    here = ranks_on(m.here.path, group)
    taking, kept = Ranks.NONE, []
    for way in ways:
        ranks = ranks_on(way, group)
        if not (ranks and here) or ranks & here:
            taking |= ranks
            kept.append(way)
    if not kept:
        return None
    common = frozenset.intersection(*kept)
    if taking is Ranks.NONE:
        # A lone process is rank 0, so `not distributed or rank == 0` singles that rank out.
        return common | {DISTRIBUTED.negated()} | only_on(Ranks.FIRST)
    return common if taking is Ranks.ALL else common | only_on(taking)


def parting_at(
    m: Machine, node: ir.Expr, test: Value, sides: Sequence[Condition | None]
) -> Parting | None:
    group = m.here.process.group
    if group is None or None in sides or group.ranks(m.here.path) is not Ranks.ALL:
        return None
    ranks = [group.ranks(side) for side in sides if side is not None]
    if not all(ranks):
        return None
    is_local = not objects(test, *CONTAINERS) and spread_of(m, [test]) is Spread.LOCAL
    if ranks == [Ranks.ALL, Ranks.ALL] and not is_local:
        return None
    # A variable that is true on one rank, and only at times, is a flag which that rank has set.
    is_flag = Ranks.ALL in ranks and is_local and _is_variable(node)
    is_by_rank = ranks != [Ranks.ALL, Ranks.ALL] and not is_flag
    group.partings.append(Parting(m.site.at(node), m.here.path, m.here.loops, is_by_rank))
    return group.partings[-1]


def _is_variable(test: ir.Expr) -> bool:
    if isinstance(test, ir.Operation) and test.op == "not":
        return _is_variable(test.operands[0])
    return isinstance(test, ir.Name | ir.Attribute | ir.Subscript)


@contextmanager
def taking_side(m: Machine, parting: Parting | None) -> Iterator[Callable[[], None]]:
    """Around an arm of an `if`. What it gives is to be called when the arm's own block ends."""
    group = m.here.process.group
    if parting is None or group is None:
        yield lambda: None
        return
    side = Side(m.here.path, m.tick())
    parting.sides.append(side)
    group.open_sides.append(side)
    yield lambda: group.open_sides.remove(side)
    side.end = m.tick()
    if side.fails:
        decided = side.path - parting.path
        group.settled.update(decided, (each.negated() for each in decided))


def note_leave(m: Machine, way: Way) -> None:
    group = m.here.process.group
    if group is not None and group.open_sides:
        leave = Leave(way, m.site, m.tick(), m.here.path, m.here.loops)
        for side in group.open_sides:
            side.leaves.append(leave)


def note_loop_test(
    m: Machine, node: ir.Expr, test: Value, sides: Sequence[Condition | None]
) -> None:
    """The test of a `while` after a pass is as an `if` whose other arm breaks."""
    parting, path = parting_at(m, node, test, sides), m.here.path
    for goes_on, predicates in zip((True, False), sides, strict=True) if parting else ():
        m.here.path = path | (predicates or ALWAYS)
        with taking_side(m, parting) as end_block:
            if not goes_on:
                note_leave(m, Way.BREAK)
            end_block()
    m.here.path = path


def note_index(m: Machine, result: Value, index: Value) -> None:
    """What is picked by the rank is a shard."""
    if m.here.process.group is not None and spread_of(m, [index]) is Spread.VARYING:
        m.emit(Shard())
        bounds = index.items.values() if isinstance(index, Obj) and index.tag is Tag.SLICE else ()
        start = next(iter(bounds), None)
        starts_at_rank = values_by_rank(m, index) == RANK or (
            start is not None and spread_of(m, [start]) is Spread.VARYING
        )
        for shard in objects(result, Kind.TENSOR) if starts_at_rank else ():
            if not shard.trainable and shard.site.node is m.here.node:
                m.store.update(shard, spread=Spread.LOCAL)


def as_taken(m: Machine, entry: Value) -> Value:
    """An entry that only some ranks have added, as a loop takes it: the others miss nothing."""
    if m.here.process.group is None:
        return entry
    if isinstance(entry, Obj) and entry.kind is Kind.TUPLE and entry.exact:
        parts = [as_taken(m, each) for each in entry.items.values()]
        return entry if parts == list(entry.items.values()) else tuple_like(m, entry, parts)
    return on_every_rank(m, entry, m.data()) if isinstance(entry, Choice) else entry


def on_every_rank(m: Machine, value: Value, otherwise: Value) -> Value:
    """The value, or the other on the ranks that have never set it."""
    group = m.here.process.group
    if group is None:
        return value
    having = _ranks_with(group, value)
    if not having.is_one_sided or not group.ranks(m.here.path) & having.opposite:
        return value
    return join([*options(value), (only_on(having.opposite), otherwise)], m.tick()) or value


def _ranks_with(group: Group, value: Value) -> Ranks:
    found = Ranks.NONE
    for condition, _ in value.options if isinstance(value, Choice) else ():
        found |= group.ranks(condition)
    return found


def note_load(m: Machine, owner: Obj, name: str, value: Value) -> None:
    """Record a look at a variable or attribute that some rank here has never set."""
    group = m.here.process.group
    if group is None or m.here.in_try or not isinstance(m.here.node, ir.Name | ir.Attribute):
        return
    setting = _ranks_with(group, value)
    if setting.is_one_sided and group.ranks(m.here.path) & setting.opposite:
        has_fallback = owner.cls is not None and any(map(owner.cls.find, (name, "__getattr__")))
        has_fallback |= owner.kind is Kind.MODULE and hasattr(builtins, name)
        if not has_fallback and _is_all_seen(owner):
            m.emit(UnsetRead(name, value, setting))


def note_use(m: Machine, use: ir.Attribute, value: Choice) -> None:
    """Record a look inside a value that is None on some rank here, and on no other."""
    group, node = m.here.process.group, use.value
    if group is None or m.here.in_try or not isinstance(node, ir.Name | ir.Attribute):
        return
    lacking = next((when for when, each in value.options if each == NONE), None)
    if lacking is None or hasattr(None, use.name):
        return
    made = Choice(tuple(each for each in value.options if each[1] != NONE), value.subject)
    having, loops = _ranks_with(group, made), m.here.loops[len(m.here.process.loops) :]
    is_lacking = having.is_one_sided and group.ranks(m.here.path | lacking) & having.opposite
    if is_lacking and all(map(_is_entered_by_all, loops)):
        m.emit(UnsetRead(m.here.frame.unit.text(node), made, having), m.site.at(node))


def _is_entered_by_all(loop: Loop) -> bool:
    """Anything but a count or a loader may be empty on the ranks that have gathered nothing."""
    site = loop.site
    return loop.is_while or bool(_COUNT_OR_LOADER.search(site.unit.text(site.node)))


def _is_all_seen(owner: Obj) -> bool:
    """False if a library's base class, or a store under an unknown name, may have set anything."""
    if owner.cls is None:
        return owner.kind in (Kind.SCOPE, Kind.MODULE)
    has_foreign_base = owner.kind is Kind.UNKNOWN or owner.maker.startswith("torchvision.")
    return owner.exact and not has_foreign_base
