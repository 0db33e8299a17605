"""Lists, tuples and dictionaries."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from ...knowledge.calls import Meaning
from .. import heap
from ..conditions import ALWAYS, Fact
from ..events import Loop
from ..heap import element, entries, many, sequence
from ..inheritance import CONTENTS, assign, changed, observe
from ..machine import Invocation, Machine
from ..payloads import payload
from ..values import (
    ANY_KEY,
    CONTAINERS,
    NONE,
    SET,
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
from . import effects
from .registry import ANY_METHOD, function, method


def one_of_many(m: Machine, value: Value, loop: Loop) -> Value:
    """The value as one pass of a loop sees it: plain data differs from pass to pass."""
    if isinstance(value, Choice) and all(map(_is_number, alternatives(value))):
        value = m.new(Kind.DATA, "rank")
    if not isinstance(value, Obj):
        return value
    if value.kind is Kind.TUPLE and value.exact:
        return sequence(m, [one_of_many(m, v, loop) for v in value.items.values()], Kind.TUPLE)
    if value.kind is not Kind.DATA or value.held or value.state or value.attrs:
        return value
    own = m.new(Kind.DATA, value.name)
    own.least = value.least
    own.index_of, own.origin, own.graph = loop, value.origin | {loop}, value.graph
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
    found: Value | None
    if (
        key is not ANY_KEY
        and (container.exact or container.kind is Kind.DICT)
        and key in container.items
    ):
        found = narrow(container.items[key], m.path)
    else:
        found = _pick(m, container, index)
    if found is not None:
        by_key = container.kind is Kind.DICT and key is not ANY_KEY
        observe(m, container, (CONTENTS, key) if by_key else CONTENTS, found)
    return found


def _pick(m: Machine, container: Obj, index: Value) -> Value | None:
    candidates = entries(m, container)
    if isinstance(index, Const) and container.kind is Kind.DICT:
        candidates = [(key, value) for key, value in candidates if key is ANY_KEY]
    if container.kind is Kind.DICT and container.process is not m.process:
        candidates = [(key, _as_own_cache(m, value)) for key, value in candidates]
    filled = heap.filling_loops(container)
    choosers = [each for each in effects.derived(m, [index]).origin if isinstance(each, Loop)]
    for loop in choosers:
        loop.mirrors |= filled
    if choosers and len(candidates) > 1 and not all(is_plain(value) for _, value in candidates):
        reached = Counter(each for _, v in candidates for each in payload(m, [v]).objects)
        for loop in choosers:
            loop.picks.update(each for each, count in reached.items() if count == 1)
    if isinstance(index, Const):
        for loop in filled:
            loop.picked_apart = True
    if not isinstance(index, Obj):
        return join(((ALWAYS, value) for _, value in candidates), m.tick())
    if index.index_of is not None and holds_parameters(m, container):
        index.index_of.over_parameters = True
    arms = (
        (frozenset({Fact(index, "==", key, True)}) if container.exact else ALWAYS, value)
        for key, value in candidates
    )
    return join(arms, m.tick())


def _as_own_cache(m: Machine, value: Value) -> Value:
    """A worker that fills a cache itself is taken not to ask for its parent's CUDA entries."""
    if not any(each.process is m.process for each in objects(value)):
        return value
    return without(
        value, lambda v: isinstance(v, Obj) and v.process is not m.process and "device" in v.state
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
    if key is not ANY_KEY and (
        container.kind is Kind.DICT or (container.exact and key in container.items)
    ):
        assign(m, container, container.items, key, value)
        return
    if container.kind is Kind.DICT:
        heap.any_entry(m, container, value)
    else:
        heap.append(m, container, value, ())
    changed(m, container, CONTENTS)


def slice_of(m: Machine, container: Obj, bounds: Obj) -> Obj:
    limits = list(bounds.items.values())
    if container.exact and all(isinstance(limit, Const) for limit in limits):
        numbers = [known(limit) for limit in limits]
        if all(n is None or type(n) is int for n in numbers) and numbers[2] != 0:
            values = [value for _, value in entries(m, container)]
            return sequence(m, values[slice(*numbers)], container.kind)
    return many(m, element(m, container), None, heap.filling_loops(container))


@method(Kind.LIST, "append add appendleft insert")
def _append(m: Machine, target: Obj, call: Invocation) -> None:
    heap.append(
        m,
        target,
        call.args[-1] if call.args else m.unknown(),
        () if call.name == "insert" else None,
    )
    changed(m, target, CONTENTS)


@method(Kind.LIST, "extend update")
def _extend(m: Machine, target: Obj, call: Invocation) -> None:
    heap.extend(m, target, m.as_list(call.get(0) or m.unknown()))
    changed(m, target, CONTENTS)


@method(Kind.LIST, "pop popleft remove clear sort reverse")
def _disturb(m: Machine, target: Obj, call: Invocation) -> Value:
    target.exact = False
    for loop in m.loops:
        if loop not in target.loops:
            loop.mirrors |= heap.filling_loops(target)
    changed(m, target, CONTENTS)
    return element(m, target)


@method(CONTAINERS, "copy")
def _copy(m: Machine, source: Obj, call: Invocation) -> Value:
    copy = m.new(source.kind)
    if source.kind is Kind.DICT:
        heap.update(m, copy, source)
    else:
        heap.extend(m, copy, source)
    return copy


def or_else(m: Machine, value: Value, otherwise: Value) -> Value:
    """The value, or the other on the paths where it was never set."""
    if not isinstance(value, Choice):
        return value
    facts = value.options[0][0] - m.path if len(value.options) == 1 else ALWAYS
    unset = frozenset(fact.negated() for fact in facts if len(facts) == 1)
    return join([*value.options, (unset, otherwise)], m.tick()) or value


@method(Kind.DICT, "get pop setdefault")
def _get(m: Machine, target: Obj, call: Invocation) -> Value:
    index, default = call.get(0) or m.unknown(), call.get(1, "default") or NONE
    found = lookup(m, target, index)
    if isinstance(index, Const) and index.value in target.items and found is not None:
        if call.name == "pop":
            assign(m, target, target.items, index.value, None)
        return or_else(m, found, default)
    if call.name == "setdefault":
        store(m, target, index, default)
    if found is None and not target.exact:
        return m.unknown()
    return default if found is None else m.any_of([found, default])


@method(Kind.DICT, "update __init__")
def _update(m: Machine, target: Obj, call: Invocation) -> None:
    for source in call.args:
        if objects(source, Kind.DICT) or not objects(source):
            heap.update(m, target, source)
        else:
            _update_from_pairs(m, target, m.as_list(source))
    heap.update(m, target, heap.mapping(m, call.kwargs))
    for key in (
        *call.kwargs,
        *(k for source in call.args for d in objects(source, Kind.DICT) for k in d.items),
    ):
        changed(m, target, (CONTENTS, key))
    target.exact &= not call.open
    changed(m, target, CONTENTS)


def _update_from_pairs(m: Machine, target: Obj, pairs: Obj) -> None:
    for _, pair in entries(m, pairs):
        both = m.as_list(pair)
        if both.exact and len(both.items) == 2:
            store(m, target, both.items[0], both.items[1])
        else:
            heap.any_entry(m, target, m.unknown())


@method(Kind.DICT, "keys values items")
def dict_view(m: Machine, source: Obj, call: Invocation) -> Obj:
    listed = m.new(Kind.LIST)
    for key, value in entries(m, source):
        name = m.data() if key is ANY_KEY else Const(key)
        entry = {"keys": name, "values": value}.get(call.name) or sequence(
            m, [name, value], Kind.TUPLE
        )
        heap.append(m, listed, entry, (source.repeats or {}).get(key))
    if not source.exact and ANY_KEY not in source.items:
        heap.append(m, listed, m.unknown(), ())
    observe(m, source, CONTENTS, listed)
    return listed


@method(CONTAINERS, ANY_METHOD)
def _any_method(m: Machine, target: Obj, call: Invocation) -> Value:
    return m.new(Kind.DATA, SET if target.name == SET else "")


@function(Meaning.SEQUENCE)
def _sequence(m: Machine, call: Invocation) -> Value:
    made = m.new(Kind.TUPLE if call.last_name == "tuple" else Kind.LIST)
    if call.args:
        heap.extend(m, made, m.as_list(call.args[0]))
    made.exact &= call.last_name in ("list", "tuple")
    made.name = SET if call.last_name.endswith("set") else ""
    return made


@function(Meaning.MAPPING)
def _mapping(m: Machine, call: Invocation) -> Value:
    made = m.new(Kind.DICT)
    if call.last_name == "defaultdict":
        heap.any_entry(m, made, m.call(call.args[0]) if call.args else m.data())
    else:
        _update(m, made, call)
    return made
