"""Iterating. A loop's body is run once for all passes, or once for each distinct object."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .. import heap
from ..events import FileRead, Form, Loop, Peek
from ..inheritance import CONTENTS, observe
from ..library import collections, effects, loaders, pools, side_effects
from ..machine import Invocation, Machine
from ..values import (
    SEQUENCES,
    SET,
    VAGUE,
    Choice,
    Const,
    Kind,
    Obj,
    Value,
    alternatives,
    is_plain,
    objects,
)
from .functions import Generators

_MAX_UNROLLED = 8
_MAX_UNROLLED_NAMES = 4
_MAX_UNROLLED_DEPTH = 3


def as_list(m: Machine, value: Value) -> Obj:
    if isinstance(value, Choice):
        return _merged(m, objects(m.each(value, lambda option: as_list(m, option))))
    if not isinstance(value, Obj):
        return heap.many(m, m.data())
    if value.name == SET:
        side_effects.note_order(m, value)
    if value.cls is not None and value.cls.find("__iter__") is not None:
        return _user_iterator(m, value)
    if value.kind is Kind.DICT or (value.kind is Kind.MODEL and value.name.endswith("Dict")):
        return collections.dict_view(m, value, Invocation(name="keys"))
    if value.kind in SEQUENCES or (value.kind is Kind.MODEL and value.items):
        observe(m, value, CONTENTS, value)
        return value
    if value.kind is Kind.ITERATOR:
        return _drain(m, value)
    if value.kind is Kind.LOADER:
        return loaders.batches(m, value)
    if value.kind is Kind.TASK:
        return as_list(m, pools.collect(m, value))
    if value.kind is Kind.TENSOR:
        row = effects.view(m, value)
        row.size = None
        return heap.many(m, row)
    if value.kind is Kind.FILE:
        m.emit(FileRead(value))
    if value.kind is Kind.SHARED_VALUE:
        m.emit(Peek(value))
    return _of_vague(m, value) if value.kind in VAGUE else heap.many(m, m.data())


def _merged(m: Machine, lists: list[Obj]) -> Obj:
    lists = [each for each in lists if each.kind not in VAGUE and each.items]
    if len(lists) == 1:
        return lists[0]
    if lists and all(each.exact and len(each.items) == len(lists[0].items) for each in lists):
        columns = zip(*(each.items.values() for each in lists), strict=True)
        return heap.sequence(m, map(m.any_of, columns))
    filled = set().union(*map(heap.filling_loops, lists))
    return heap.many(m, m.any_of(heap.element(m, each) for each in lists), None, filled)


def _user_iterator(m: Machine, value: Obj) -> Obj:
    def produce(iterator: Value) -> Value:
        if isinstance(iterator, Obj) and iterator.cls is not None:
            return heap.many(m, m.call_method(iterator, "__next__"))
        return as_list(m, iterator)

    return as_list(m, m.each(m.call_method(value, "__iter__"), produce))


def _drain(m: Machine, generator: Obj) -> Obj:
    run = m.notes(Generators).pending.pop(generator, None)
    if run is None:
        return as_list(m, generator.held[0] if generator.held else m.unknown())
    produced = m.new(Kind.LIST)
    run(lambda value: heap.append(m, produced, value))
    produced.exact = False
    generator.held = [produced]
    return produced


def _of_vague(m: Machine, value: Obj) -> Obj:
    """Its elements are unknown, but the same ones each time."""
    if isinstance(listed := value.state.get("elements"), Obj):
        return listed
    source = Loop(m.tick(), m.site)
    element = effects.derived(m, [value], value.kind)
    if value.kind is Kind.UNKNOWN and m.process.form is Form.LOADER:
        # Another library's stream may shard itself.
        m.process.reads_foreign_stream = True
    element.loops, element.process = (*value.loops, source), value.process
    if "device" in value.state:
        element.state["device"] = value.state["device"]
    listed = heap.many(m, element, None, [source])
    if value.kind is Kind.UNKNOWN:
        value.state["elements"] = listed
    return listed


def for_each(m: Machine, source: Value, body: Callable[[Value], None]) -> None:
    """Run a loop over the source, at the present site."""
    site = m.site
    # A pool's results are gone through while its other tasks still run.
    tasks = objects(source, Kind.TASK)
    items = as_list(m, tasks[0].attrs["answer"] if tasks else source)
    repeats = items.repeats or {}
    entries = heap.entries(m, items)
    if not entries and items.exact and items.kind is Kind.TUPLE:
        return
    passes: list[tuple[Value, int | None, set[Loop]]]
    if _worth_unrolling(m, [value for _, value in entries]):
        passes = [
            (value, _count(repeats[key]), _with_mirrors(repeats[key]))
            if key in repeats
            else (value, 1, set())
            for key, value in entries
        ]
    else:
        passes = [(heap.element(m, items), heap.length(items) or None, heap.filling_loops(items))]
    for value, count, mirrors in passes:
        loop = Loop(m.tick(), site, count, mirrors)
        loop.over_parameters = any(
            collections.holds_parameters(m, each) for each in (value, source)
        )
        m.node = site.node
        with repeating(m, loop):
            for task in tasks:
                pools.collect(m, task)
            body(value if count == 1 else collections.one_of_many(m, value, loop))


def _count(loops: tuple[Loop, ...]) -> int | None:
    return loops[0].count if len(loops) == 1 else None


def _with_mirrors(loops: tuple[Loop, ...]) -> set[Loop]:
    return set(loops).union(*(loop.mirrors for loop in loops))


def _worth_unrolling(m: Machine, values: list[Value]) -> bool:
    if len(values) < 2 or sum(loop.count == 1 for loop in m.loops) >= _MAX_UNROLLED_DEPTH:
        return False
    if all(isinstance(value, Const) and isinstance(value.value, str) for value in values):
        return len(values) <= _MAX_UNROLLED_NAMES
    distinct = [value for value in values if not all(map(is_plain, alternatives(value)))]
    return len(values) <= _MAX_UNROLLED and bool(distinct)


@contextmanager
def repeating(m: Machine, loop: Loop) -> Iterator[None]:
    outer, path = m.loops, m.path
    m.loops = (*outer, loop)
    yield
    m.loops, m.path = outer, path
    # The loop may make no pass, so what follows it is reached however the body ends.
    m.exit = None
