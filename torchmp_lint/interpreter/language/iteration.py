"""Iterating. A loop's body is run once for all passes, or once for each distinct object."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.events import Opaque
from ...timeline.facts import Spread, State, Tag, Whole
from ...timeline.frames import Loop
from ...timeline.values import (
    NOTHING,
    SEQUENCES,
    VAGUE,
    Choice,
    Const,
    External,
    Flag,
    Kind,
    Obj,
    Value,
    alternatives,
    has_method,
    is_plain,
    known,
    objects,
    without,
)
from .. import containers, dataflow, heap, ranking
from ..assumptions import may_be_skipped, may_repeat
from ..batches import batch_in
from ..branching import on_each
from ..inheritance import observe
from ..invocation import Invocation
from ..machine import Machine
from . import streams
from .functions import Generators

_MAX_UNROLLED = 8
_MAX_UNROLLED_NAMES = 4
_MAX_UNROLLED_DEPTH = 3
_INDEXABLE = (Kind.INSTANCE, Kind.DATASET)
"""No base class gives these an `__iter__`, so Python counts up through their `__getitem__`."""


def as_list(m: Machine, value: Value) -> Obj:
    if isinstance(value, Choice):
        # Its elements would lose the condition under which they are not on CUDA.
        value = without(value, heap.left_on_cpu(m, value).__contains__)
    if isinstance(value, Choice):
        return _merged(m, objects(on_each(m, value, lambda option: as_list(m, option))))
    if _is_unknown_stream(m, value):
        m.emit(Opaque())
    if not isinstance(value, Obj):
        return heap.many(m, m.data())
    if has_method(value, "__iter__"):
        return _user_iterator(m, value)
    if isinstance(listed := m.library.special(m, value, "__iter__", Invocation()), Obj):
        return listed
    if value.kind is Kind.DICT:
        return containers.dict_view(m, value, "keys")
    if value.kind in SEQUENCES or (value.kind is Kind.MODEL and value.items):
        observe(m, value, Whole.CONTENTS, value)
        if isinstance(stream := value.state.get(State.STREAM), Obj):
            streams.note_iteration(m, stream)
        return value
    if value.kind is Kind.ITERATOR:
        return _drain(m, value)
    if _is_unknown_stream(m, value) and value.cls is None and value.held:
        # What a library makes of a loader, such as a progress bar, goes through that loader.
        for loader in objects(value.held[0], Kind.LOADER):
            as_list(m, loader)
    if value.kind in _INDEXABLE and has_method(value, "__getitem__"):
        with repeating(m, Loop(m.tick(), m.site)):
            item = m.call_method(value, "__getitem__", m.data())
        return heap.many(m, item)
    return _of_vague(m, value) if value.kind in VAGUE else heap.many(m, m.data())


def _is_unknown_stream(m: Machine, value: Value) -> bool:
    """Whether getting its elements runs a library's code. Indexing is taken not to."""
    if isinstance(value, External):
        return value.name == "sys.stdin"
    return (
        isinstance(value, Obj)
        and value.kind is Kind.UNKNOWN
        and not has_method(value, "__iter__")
        and not isinstance(m.here.node, ir.Subscript)
    )


def _merged(m: Machine, lists: list[Obj]) -> Obj:
    lists = [each for each in lists if each.kind not in VAGUE and each.items]
    if len(lists) == 1:
        return lists[0]
    if lists and all(each.exact and len(each.items) == len(lists[0].items) for each in lists):
        columns = zip(*(each.items.values() for each in lists), strict=True)
        return heap.sequence(m, map(m.any_of, columns))
    filled = NOTHING.union(*map(heap.filling_loops, lists))
    return heap.many(m, m.any_of(heap.element(m, each) for each in lists), None, filled)


def _user_iterator(m: Machine, value: Obj) -> Obj:
    def produce(iterator: Value) -> Value:
        if isinstance(iterator, Obj) and iterator.cls is not None:
            return heap.many(m, m.call_method(iterator, "__next__"))
        return as_list(m, iterator)

    return as_list(m, on_each(m, m.call_method(value, "__iter__"), produce))


def _drain(m: Machine, generator: Obj) -> Obj:
    run = m.notes(Generators).pending.pop(generator, None)
    if run is None:
        return as_list(m, generator.held[0] if generator.held else m.unknown())
    produced = m.new(Kind.LIST)
    run(lambda value: heap.append(m, produced, value))
    produced.exact = False
    m.store.update(generator, held=[produced])
    return produced


def _of_vague(m: Machine, value: Obj) -> Obj:
    """Its elements are unknown, but the same ones each time."""
    streams.note_iteration(m, value)
    if isinstance(listed := value.state.get(State.ELEMENTS), Obj):
        return listed
    source = Loop(m.tick(), m.site, over_data=True)
    element = dataflow.derived(m, [value], value.kind)
    element.loops, element.process = (*value.loops, source), value.process
    if value.kind is Kind.UNKNOWN:
        element.origin |= {source}  # Plain data gets its loop from `one_of_many`.
    if value.spread is Spread.LOCAL:
        element.view_of = value  # What a collective does to each part, it does to the batch.
    element.never_none = value.drawn_from is not None or value.tag is Tag.DRAWN
    if State.DEVICE in value.state:
        element.state[State.DEVICE] = value.state[State.DEVICE]
    listed = heap.many(m, element, None, [source])
    listed.in_hash_order = value.in_hash_order
    if value.kind is Kind.UNKNOWN:
        m.store.remember(value, value.state, State.ELEMENTS, listed)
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
    passes: list[tuple[Value, int | None, frozenset[Loop]]]
    if _worth_unrolling(m, [value for _, value in entries]):
        passes = [
            (value, _count(repeats[key]), _with_mirrors(repeats[key]))
            if key in repeats
            else (value, 1, NOTHING)
            for key, value in entries
        ]
    else:
        passes = [(heap.element(m, items), heap.length(items) or None, heap.filling_loops(items))]
    for value, count, mirrors in passes:
        loop = Loop(m.tick(), site, count, mirrors)
        loop.over_parameters = any(containers.holds_parameters(m, each) for each in (value, source))
        loop.in_hash_order = heap.is_in_hash_order(items)
        m.here.node = site.node
        with repeating(m, loop), may_be_skipped(m, is_sure=items.exact and bool(count)):
            for task in tasks:
                m.call_method(task, "result")
            taken = value if count == 1 else containers.one_of_many(m, value, loop)
            body(ranking.as_taken(m, taken))


def _count(loops: tuple[Loop, ...]) -> int | None:
    return loops[0].count if len(loops) == 1 else None


def _with_mirrors(loops: tuple[Loop, ...]) -> frozenset[Loop]:
    return frozenset(loops).union(*(loop.mirrors for loop in loops))


def _worth_unrolling(m: Machine, values: list[Value]) -> bool:
    deepest = 1 if m.is_summarising else _MAX_UNROLLED_DEPTH
    if len(values) < 2 or sum(loop.count == 1 for loop in m.here.loops) >= deepest:
        return False
    if all(isinstance(value, Const) and isinstance(value.value, str) for value in values):
        are_variables = all(known(value).isupper() for value in values)  # Of the environment.
        return len(values) <= (_MAX_UNROLLED if are_variables else _MAX_UNROLLED_NAMES)
    if all(isinstance(value, Flag) and value.made_from for value in values):
        return len(values) <= _MAX_UNROLLED_NAMES  # The parts of a name.
    if any(pair.tag is Tag.CONFIGURATION for pair in objects(values[0], Kind.TUPLE)):
        return True
    distinct = [value for value in values if not all(map(is_plain, alternatives(value)))]
    return len(values) <= _MAX_UNROLLED and (bool(distinct) or _has_telling_tensor(m, values))


def _has_telling_tensor(m: Machine, values: list[Value]) -> bool:
    """One of a batch that may be kept, or one among the results that a worker may send back."""
    process, parts = m.here.process, heap.leaves(m, values, 1)
    if process.form not in (None, Form.LOADER) and process.group is None:
        is_mixed = not all(objects(each, Kind.TENSOR) for each in values)
        if is_mixed and any(each.kind is Kind.TENSOR or each.graph for each in parts):
            return True
    return any(loop.loader for loop in m.here.loops) and any(map(batch_in, parts))


@contextmanager
def repeating(m: Machine, loop: Loop) -> Iterator[None]:
    outer, path = m.here.loops, m.here.path
    m.here.loops = (*outer, loop)
    with may_repeat(m, loop):
        yield
    m.here.loops, m.here.path = outer, path
    # The loop may make no pass, so what follows it is reached however the body ends.
    m.here.exit = None
