"""Indexing, slicing and storing into lists, tuples and dictionaries."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable

from ..syntax import nodes as ir
from ..timeline.facts import Item, Spread, State, Tag, Whole
from ..timeline.frames import Loop
from ..timeline.path_conditions import ALWAYS, compared
from ..timeline.values import (
    ANY_KEY,
    TRUE,
    VAGUE,
    Choice,
    Const,
    Flag,
    Kind,
    Obj,
    Value,
    alternatives,
    is_plain,
    join,
    known,
    narrow,
    objects,
    without,
)
from . import dataflow, heap
from .assumptions import note_replaced, or_other_entry
from .batches import note_kept
from .heap import element, entries, many, sequence
from .inheritance import assign, changed, observe
from .machine import Machine
from .payloads import payload
from .spreads import note_blind_store, note_own_slot
from .symbols import as_before, chosen_by


def one_of_many(m: Machine, value: Value, loop: Loop) -> Value:
    """The value as one pass of a loop sees it: plain data differs from pass to pass."""
    if isinstance(value, Choice) and all(map(_is_number, alternatives(value))):
        value = m.new(Kind.DATA, tag=Tag.COUNTER)
    if not isinstance(value, Obj):
        return value
    if value.kind is Kind.TUPLE and value.exact:
        return heap.tuple_like(m, value, [one_of_many(m, v, loop) for v in value.items.values()])
    if value.kind is not Kind.DATA or value.held or value.state or value.attrs:
        return value
    own = m.new(Kind.DATA, value.maker, value.tag)
    own.least, own.drawn_from, own.spread = value.least, value.drawn_from, value.spread
    own.never_none = value.never_none
    own.view_of = value.view_of if value.spread is Spread.LOCAL else None
    own.index_of, own.origin, own.graph = loop, value.origin | {loop}, value.graph
    if value.batch is not None and not (value.member_of or value.index_of):
        own.batch = value.batch
        m.store.update(loop, loader=value.batch.launch)
    return own


def _is_number(value: Value) -> bool:
    return isinstance(known(value), int | float)


def key_of(index: Value) -> Hashable:
    return index.value if isinstance(index, Const) else ANY_KEY


def lookup(m: Machine, container: Obj, index: Value) -> Value | None:
    """`container[index]`, or None if nothing that is known can be there."""
    key = (
        known(index)
        if isinstance(index, Flag) and known(index) in container.items
        else key_of(index)
    )
    if container.kind is not Kind.DICT and type(key) is int and container.exact:
        key = key + len(container.items) if key < 0 else key
    by_key = container.kind is Kind.DICT and key is not ANY_KEY
    found: Value | None
    if (
        key is not ANY_KEY
        and (container.exact or container.kind is Kind.DICT)
        and key in container.items
    ):
        found = narrow(container.items[key], m.here.path)
        if found is not None and isinstance(index, Flag):
            found = or_other_entry(
                m, container, chosen_by(m, index, found, container.items.values())
            )
    elif key == -1 and _has_just_grown(m, container):
        found = container.items[len(container.items) - 1]
    else:
        found = _pick(m, container, index)
        if by_key and found is not None:
            found = as_before(m, found, container, Item(key), container.items.get(ANY_KEY))
    if found is not None:
        observe(m, container, Item(key) if by_key else Whole.CONTENTS, found)
    return found


def _has_just_grown(m: Machine, listed: Obj) -> bool:
    """Whether this block has appended its last entry, and has not named the list since."""
    last, frame = listed.items.get(len(listed.items) - 1), m.here.frame
    if listed.kind is not Kind.LIST or not isinstance(last, Obj) or not (now := frame.statement):
        return False
    match next((each.statement for each in last.site.stack() if each.frame is frame), None):
        case ir.Evaluate(value=ir.Call(func=ir.Attribute(name="append", value=name))) as then:
            between = frame.unit.source.code[then.end : now.start]
            is_earlier = then.block is now.block and then.end <= now.start
            return is_earlier and frame.unit.text(name) not in between
    return False


def as_configured(table: Obj, key: Choice) -> Value:
    """Beside a configured key, an unknown one is no more than another value of that flag.

    A run that resumes reads the copy of its configuration that an earlier run saved.
    """
    named = (each for each in alternatives(key) if isinstance(each, Flag) and each.lines)
    if table.kind is not Kind.DICT or not any(each.default in table.items for each in named):
        return key
    return without(key, lambda each: isinstance(each, Obj) and each.kind in VAGUE)


def _pick(m: Machine, container: Obj, index: Value) -> Value | None:
    candidates = entries(m, container)
    if isinstance(index, Const) and container.kind is Kind.DICT:
        candidates = [(key, value) for key, value in candidates if key is ANY_KEY]
    if State.FILLED_BY_WORKER in container.state:
        candidates = [(key, _as_own_cache(m, value)) for key, value in candidates]
    filled = heap.filling_loops(container)
    choosers = [each for each in dataflow.derived(m, [index]).origin if isinstance(each, Loop)]
    for loop in choosers:
        m.store.update(loop, mirrors=loop.mirrors | filled)
    if choosers and len(candidates) > 1 and not all(is_plain(value) for _, value in candidates):
        reached = Counter(each for _, v in candidates for each in payload(m, [v]).objects)
        unique = {each for each, count in reached.items() if count == 1}
        for loop in choosers:
            m.store.update(loop, picks=loop.picks | unique)
    if isinstance(index, Const):
        for loop in filled:
            m.store.update(loop, picked_apart=True)
    if not isinstance(index, Obj):
        return join(((ALWAYS, value) for _, value in candidates), m.tick())
    if index.index_of is not None and holds_parameters(m, container):
        m.store.update(index.index_of, over_parameters=True)
    # A lone entry tells nothing of the index: a list from configuration may well be longer.
    tells = container.exact and len(candidates) > 1
    arms = (
        (frozenset({compared(index, "==", key, True)}) if tells else ALWAYS, value)
        for key, value in candidates
    )
    return join(arms, m.tick())


def _as_own_cache(m: Machine, value: Value) -> Value:
    """A worker that fills a cache itself is taken not to ask for its parent's CUDA entries."""
    return without(
        value,
        lambda v: (
            isinstance(v, Obj) and v.process is not m.here.process and State.DEVICE in v.state
        ),
    )


def holds_parameters(m: Machine, value: Value) -> bool:
    pieces = (e for e in heap.leaves(m, [value], 2) if e.kind is Kind.TENSOR or e.aliases)
    return any(
        storage.root.kind is Kind.MODEL or storage.trainable
        for each in pieces
        if each.kind is not Kind.OPTIMIZER
        for storage in each.aliases or (each,)
    )


def store(m: Machine, container: Obj, index: Value, value: Value) -> None:
    key = key_of(index)
    heap.note_order(m, container)
    if key is not ANY_KEY and (
        container.kind is Kind.DICT or (container.exact and key in container.items)
    ):
        assign(m, container, container.items, key, value)
        return
    note_own_slot(m, container, index, value)
    note_blind_store(m, container, container.items, value)
    _replace_in_turn(m, container, index, value)
    if container.kind is Kind.DICT:
        heap.any_entry(m, container, value)
        is_inherited = m.here.process not in (m.main, container.process) and not m.here.importing
        if is_inherited and any(State.DEVICE not in each.state for each in objects(value)):
            m.set_state(container, State.FILLED_BY_WORKER, TRUE)
    else:
        _convert_refused(m, container, value)
        heap.append(m, container, value, ())
    note_kept(m, container, value)
    changed(m, container, Whole.CONTENTS, (index, value))


def remove(m: Machine, container: Obj, keys: Iterable[Hashable]) -> None:
    """Drop these entries, unless all are plain, or it stands for many that a loop has made."""
    m.store.update(container, shrinks_in=m.here.loops)
    keys = list(keys) if set(container.loops) <= set(m.here.loops) else []
    if heap.worth_keeping(container.items[key] for key in keys if key in container.items):
        m.store.update(container, exact=False, length=None)
        for key in keys:
            note_replaced(m, container, container.items, key)
            m.store.set(container, container.items, key, None)
            if container.namespace_of is not None:
                changed(m, container, Item(key))


def _replace_in_turn(m: Machine, container: Obj, index: Value, value: Value) -> None:
    """A loop that goes through tensors, and stores by its index, replaces them all."""
    loop = index.index_of if isinstance(index, Obj) else None
    for key, filling in (container.repeats or {}).items() if loop is not None else ():
        is_walked = (
            loop is not None and loop not in filling and not loop.mirrors.isdisjoint(filling)
        )
        old = heap.leaves(m, alternatives(container.items.get(key)), 1)
        if is_walked and any(each.graph or State.DEVICE in each.state for each in old):
            m.store.set(container, container.items, key, value)


def _convert_refused(m: Machine, listed: Obj, value: Value) -> None:
    """A store into a list of rows that pickle refuses is taken to be part of converting all."""
    for key, old in list(listed.items.items()):
        if isinstance(old, Obj) and old.kind is Kind.DATA and State.REFUSED in old.state:
            m.store.set(listed, listed.items, key, value)


def as_slice(index: Obj) -> slice | None:
    """The slice that it is, if its bounds are constants."""
    bounds = [each.value for each in index.items.values() if isinstance(each, Const)]
    is_whole = len(bounds) == 3 and all(n is None or type(n) is int for n in bounds)
    return slice(*bounds) if index.tag is Tag.SLICE and is_whole and bounds[2] != 0 else None


def slice_of(m: Machine, container: Obj, bounds: Obj) -> Obj:
    if container.exact and (cut := as_slice(bounds)) is not None:
        return sequence(m, [value for _, value in entries(m, container)][cut], container.kind)
    return many(m, element(m, container), None, heap.filling_loops(container))


def or_else(m: Machine, value: Value, otherwise: Value) -> Value:
    """The value, or the other on the paths where it was never set."""
    if not isinstance(value, Choice):
        return value
    predicates = value.options[0][0] - m.here.path if len(value.options) == 1 else ALWAYS
    unset = frozenset(predicate.negated() for predicate in predicates if len(predicates) == 1)
    return join([*value.options, (unset, otherwise)], m.tick()) or value


def dict_view(m: Machine, source: Obj, view: str) -> Obj:
    """The result of `keys`, `values` or `items`."""
    listed = m.new(Kind.LIST)
    listed.in_hash_order = source.in_hash_order
    for key, value in entries(m, source):
        name = m.data() if key is ANY_KEY else Const(key)
        entry = {"keys": name, "values": value}.get(view) or sequence(m, [name, value], Kind.TUPLE)
        heap.append(m, listed, entry, (source.repeats or {}).get(key))
    if not source.exact and ANY_KEY not in source.items:
        heap.append(m, listed, m.unknown(), ())
    observe(m, source, Whole.CONTENTS, listed)
    return listed
