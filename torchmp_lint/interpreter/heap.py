"""Making containers, and looking through objects for what they hold."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

from ..timeline.events import Read, moves_to_cuda
from ..timeline.facts import State, Tag
from ..timeline.frames import Loop
from ..timeline.path_conditions import Condition, compatible
from ..timeline.values import (
    ANY_KEY,
    CONTAINERS,
    NOTHING,
    Choice,
    Kind,
    Obj,
    Option,
    Value,
    alternatives,
    is_plain,
    join,
    known,
    narrow,
    objects,
    options,
)
from .invocation import Invocation
from .machine import Machine
from .overwriting import may_overwrite

_MAX_ENTRIES = 24
_MAX_ARGUMENTS = 256


def sequence(m: Machine, values: Iterable[Value], kind: Kind = Kind.LIST) -> Obj:
    made = m.new(kind)
    made.items.update(enumerate(values))
    return made


def tuple_like(m: Machine, original: Obj, values: list[Value]) -> Obj:
    """One with other values. A named tuple keeps its class, and the names of its fields."""
    made = sequence(m, values, Kind.TUPLE)
    if original.cls is not None:
        made.cls, made.maker, made.site = original.cls, original.maker, original.site
        made.attrs.update(original.attrs)
        made.attrs.update(zip(original.cls.fields or (), values, strict=False))
    return made


def many(m: Machine, value: Value, length: int | None = None, loops: Iterable[Loop] = ()) -> Obj:
    """A list in which one value stands for all."""
    made = sequence(m, [value])
    made.exact, made.length, made.repeats = False, length, {0: tuple(loops)}
    return made


def mapping(m: Machine, entries: Mapping[str, Value]) -> Obj:
    made = m.new(Kind.DICT)
    made.items.update(entries.items())
    return made


def entries(m: Machine, container: Obj) -> list[tuple[Hashable, Value]]:
    found = ((key, narrow(value, m.here.path)) for key, value in container.items.items())
    return [(key, value) for key, value in found if value is not None]


def contents(m: Machine, value: Value | None, *kinds: Kind) -> list[Value]:
    """The values in each container that it may be, of these kinds if any are given."""
    return [held for each in objects(value, *kinds) for _, held in entries(m, each)]


def element(m: Machine, container: Obj) -> Value:
    """Any one of a container's values."""
    return m.any_of(value for _, value in entries(m, container))


def length(container: Obj) -> int | None:
    return len(container.items) if container.exact else container.length


def filling_loops(container: Obj) -> frozenset[Loop]:
    loops = frozenset(loop for added in (container.repeats or {}).values() for loop in added)
    return loops.union(*(loop.mirrors for loop in loops))


def note_repeat(m: Machine, container: Obj, key: Hashable, loops: Iterable[Loop] | None) -> None:
    """Record that an entry stands for many, if it does or if a loop is adding it."""
    adding = [loop for loop in m.here.loops if loop not in container.loops and loop.count != 1]
    if adding or loops is not None:
        count = adding[0].count if len(adding) == 1 and not container.items else None
        repeats = dict(container.repeats or {})
        repeats[key] = tuple(dict.fromkeys((*repeats.get(key, ()), *adding, *(loops or ()))))
        m.store.update(container, exact=False, length=count, repeats=repeats)


def note_order(m: Machine, container: Obj) -> None:
    """What a loop over a set of strings adds to has the set's order."""
    if any(loop.in_hash_order and loop.born > container.born for loop in m.here.loops):
        m.store.update(container, in_hash_order=not container.items or container.in_hash_order)


def holds_strings(container: Obj) -> bool:
    return any(isinstance(known(each), str) for each in container.items.values())


def is_in_hash_order(container: Obj) -> bool:
    return container.in_hash_order or (
        container.tag is Tag.SET and length(container) != 1 and holds_strings(container)
    )


def append(m: Machine, target: Obj, value: Value, loops: Iterable[Loop] | None = None) -> None:
    note_order(m, target)
    key = len(target.items)
    if key >= _MAX_ENTRIES:
        key, loops = key - 1, loops or ()
        value = m.any_of([target.items[key], value])
    note_repeat(m, target, key, loops)
    m.store.set(target, target.items, key, value)


def extend(m: Machine, target: Obj, source: Obj) -> None:
    was_empty = not target.items
    if was_empty and is_in_hash_order(source):
        m.store.update(target, in_hash_order=True)
    for key, value in entries(m, source):
        append(m, target, value, (source.repeats or {}).get(key))
    if was_empty and not source.exact:
        m.store.update(target, exact=False, length=source.length)


def update(m: Machine, target: Obj, source: Value) -> None:
    for other in objects(source):
        if other.kind is not Kind.DICT or not other.exact:
            m.store.update(target, exact=False)
            may_overwrite(m, target, target.items)
        for key, value in entries(m, other) if other.kind is Kind.DICT else ():
            note_repeat(m, target, key, (other.repeats or {}).get(key))
            m.store.set(target, target.items, key, value)


def spread(m: Machine, call: Invocation, value: Value) -> None:
    """Add `*value` to a call."""
    items = m.as_list(value)
    for key, item in entries(m, items):
        call.open |= len(call.args) >= _MAX_ARGUMENTS
        if not call.open:
            call.args.append(item)
        call.open |= key in (items.repeats or ())
    call.open |= not items.exact


def spread_keywords(m: Machine, call: Invocation, value: Value) -> None:
    """Add `**value` to a call."""
    arms: dict[str, list[Option]] = {}
    for condition, option in options(narrow(value, m.here.path)):
        if not isinstance(option, Obj) or option.kind is not Kind.DICT:
            call.open = True
            continue
        call.open |= not option.exact
        for key, item in entries(m, option):
            if isinstance(key, str):
                arms.setdefault(key, []).append((condition, item))
    for key, found in arms.items():
        # A choice that is passed as it is agrees with earlier tests of it.
        (condition, first), *others = found
        call.kwargs[key] = (join(found, m.tick()) if condition or others else first) or m.unknown()


def origin_of_unpacked(m: Machine, call: Invocation) -> frozenset[Read | Loop]:
    """That of whatever a `*` or `**` has brought that is not known."""
    return NOTHING.union(*(each.origin for each in leaves(m, call.unpacked, 1)))


def any_entry(m: Machine, container: Obj, value: Value) -> None:
    """Store a value in a dictionary under a key that is not known."""
    old = container.items.get(ANY_KEY)
    may_overwrite(m, container, container.items)
    note_repeat(m, container, ANY_KEY, ())
    m.store.set(container, container.items, ANY_KEY, m.any_of([old, value]) if old else value)


def leaves(m: Machine, values: Iterable[Value], depth: int = 4) -> list[Obj]:
    """The objects among the values, with containers opened. Each comes once."""
    found: dict[Obj, None] = {}
    _gather(m.here.path, values, depth, found, {})
    return list(found)


def _gather(
    path: Condition,
    values: Iterable[Value],
    depth: int,
    found: dict[Obj, None],
    opened: dict[Value, int],
) -> None:
    for value in values:
        if isinstance(value, Obj):
            if value.kind not in CONTAINERS:
                found[value] = None
            elif opened.get(value, 0) < depth:
                opened[value] = depth
                _gather(path, value.items.values(), depth - 1, found, opened)
        elif isinstance(value, Choice) and opened.get(value, -1) < depth:
            opened[value] = depth
            possible = [each for predicates, each in value.options if compatible(predicates, path)]
            _gather(path, possible, depth, found, opened)


def left_on_cpu(m: Machine, value: Value) -> list[Obj]:
    """The options that it is only if they are not on CUDA, as after `if x.is_cuda: x = x.cpu()`."""
    return [
        each
        for condition, each in (value.options if isinstance(value, Choice) else ())
        if isinstance(each, Obj) and State.DEVICE in each.state
        if (each, "==", None, True) in condition
        or not any(moves_to_cuda(each.state[State.DEVICE], m.here.path | condition))
    ]


def parts(m: Machine, model: Obj, *, registered_only: bool = False) -> frozenset[Obj]:
    """The storages of a model, tensor or optimizer. A model is itself one of its own."""
    found: set[Obj] = set()
    pending = [model]
    while pending:
        current = pending.pop()
        if current.aliases is not None:
            found |= current.aliases
        elif current not in found:
            found.add(current)
            if current.kind is Kind.MODEL:
                pending += _members(m, current, registered_only)
    return frozenset(found)


def _members(m: Machine, model: Obj, registered_only: bool) -> list[Obj]:
    values = [*model.attrs.values(), *model.items.values()]
    return [
        member
        for member in leaves(m, values, 0 if registered_only else 2)
        if member.kind is Kind.MODEL
        or (member.kind is Kind.TENSOR and (member.registered or not registered_only))
    ]


def storages_in(m: Machine, values: Iterable[Value]) -> frozenset[Obj]:
    given = leaves(m, values)
    given += leaves(m, [each.attrs["module"] for each in given if each.kind is Kind.REPLICA])
    held = (o for o in given if o.kind in (Kind.MODEL, Kind.TENSOR, Kind.OPTIMIZER))
    return frozenset().union(*(parts(m, each) for each in held))


def worth_keeping(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if not all(map(is_plain, alternatives(value)))]
