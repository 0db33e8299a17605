"""The builtins that go through other values: `range`, `zip`, `map` and their like."""

from __future__ import annotations

from ...interpreter import dataflow, heap
from ...interpreter.containers import one_of_many
from ...interpreter.heap import element, entries, many, sequence
from ...interpreter.inheritance import observe
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.ranking import values_by_rank
from ...interpreter.spreads import spread_of
from ...interpreter.symbols import is_setting, remembered, steady
from ...timeline.events import Shard, Wait, WaitFor
from ...timeline.facts import Spread, State, Tag, Whole
from ...timeline.frames import Loop
from ...timeline.ranks import WORLD_SIZE
from ...timeline.values import (
    CONTAINERS,
    NONE,
    NOTHING,
    Const,
    External,
    Flag,
    Kind,
    Obj,
    Value,
    has_method,
    objects,
    surely_set,
)
from ..registry import function, method
from ..tables.calls import Meaning


@function(Meaning.RANGE)
def _range(m: Machine, call: Invocation) -> Value:
    bounds = [m.presumed(each) for each in call.args]
    sized = (
        0 < len(bounds) < 4
        and all(type(n) is int and abs(n) < 2**31 for n in bounds)
        and bounds[2:] != [0]
    )
    count = len(range(*bounds)) if sized else None
    counter = dataflow.derived(m, call.args)
    counter.tag = Tag.COUNTER
    counter.counts_ranks = [values_by_rank(m, each) for each in call.args] == [WORLD_SIZE]
    if len(call.args) == 2 and isinstance(call.args[0], Const) and type(bounds[0]) is int:
        counter.least = bounds[0]
    if count == 0 and all(isinstance(each, Const) for each in call.args):
        return sequence(m, [])
    return many(m, counter, count or None)


@function(Meaning.LEN)
def _len(m: Machine, call: Invocation) -> Value:
    given = call.get(0) or m.unknown()
    if has_method(given, "__len__"):
        m.call_method(given, "__len__")  # It may open a file, or fill a cache.
    if isinstance(given, Obj) and given.kind in CONTAINERS:
        observe(m, given, Whole.CONTENTS, given)
        if count := heap.length(given):
            return Flag(count, m.tick())
    elif isinstance(given, Obj) and given.kind in (Kind.TENSOR, Kind.DATASET) and given.length:
        return Flag(given.length, m.tick())
    elif is_setting(given):
        return remembered(m, len, [given], m.data())
    if given == External("sys.argv"):
        return steady(m, given)
    size = surely_set(m.data())
    size.origin = frozenset(e for each in objects(given) for e in each.origin if type(e) is Loop)
    return size


@function(Meaning.ITER, Meaning.FILTER)
def _iter(m: Machine, call: Invocation) -> Value:
    given = call.get(1 if call.last_name == "filter" else 0) or m.unknown()
    source = m.as_list(given)
    if call.last_name == "iter" and len(call.args) == 2:
        return many(m, m.call(call.args[0]))
    if call.last_name == "islice" and spread_of(m, call.args[1:]) is Spread.VARYING:
        m.emit(Shard())
    made = m.new(Kind.LIST, tag=source.tag)
    heap.extend(m, made, source)
    made.exact &= call.last_name == "iter"
    if call.last_name == "filter":
        _keep_operands(made, call)
    if stream := next(iter(objects(given, Kind.UNKNOWN)), source.state.get(State.STREAM)):
        made.state[State.STREAM] = stream
    return made


@function(Meaning.NEXT)
def _next(m: Machine, call: Invocation) -> Value:
    source = call.get(0) or m.unknown()
    if any(_has_only_next(each) for each in objects(source)):
        return m.call_method(source, "__next__")
    return _advance(m, m.as_list(source), call)


def _has_only_next(iterator: Obj) -> bool:
    cls = iterator.cls
    return cls is not None and cls.find("__next__") is not None and cls.find("__iter__") is None


@method(Kind.LIST, "next __next__")
def _advance(m: Machine, source: Obj, call: Invocation) -> Value:
    if source.tag is Tag.BATCHES:
        m.emit(Wait(WaitFor.BATCH))
        batches = [each.batch for each in objects(element(m, source)) if each.batch]
        for loop in m.here.loops[-1:] if batches else ():
            if loop not in source.loops:
                m.store.update(loop, loader=batches[0].launch)
    for loop in m.here.loops:
        if loop not in source.loops:
            m.store.update(loop, mirrors=loop.mirrors | heap.filling_loops(source))
    return element(m, source)


@function(Meaning.ENUMERATE)
def _enumerate(m: Machine, call: Invocation) -> Value:
    source = m.as_list(call.get(0, "iterable") or m.unknown())
    made = m.new(Kind.LIST)
    for key, value in entries(m, source):
        exact = source.exact and len(call.values) == 1
        number = Const(key) if exact else m.new(Kind.DATA, tag=Tag.COUNTER)
        heap.append(
            m, made, sequence(m, [number, value], Kind.TUPLE), (source.repeats or {}).get(key)
        )
    made.exact, made.length = source.exact, source.length
    return made


@function(Meaning.ZIP)
def _zip(m: Machine, call: Invocation) -> Obj:
    sources = [m.as_list(each) for each in call.args]
    if call.open:
        # `zip(*rows)` turns rows into columns.
        rows = [row for row in sources if row.exact]
        if len(rows) != 1:
            return many(m, many(m, m.any_of(element(m, source) for source in sources)))
        filled = frozenset(
            loop for cell in heap.leaves(m, rows) for loop in cell.loops if loop not in m.here.loops
        )
        return sequence(m, [many(m, cell, None, filled) for _, cell in entries(m, rows[0])])
    if sources and all(source.exact for source in sources) and call.last_name == "zip":
        columns = [[value for _, value in entries(m, source)] for source in sources]
        return sequence(m, [sequence(m, row, Kind.TUPLE) for row in zip(*columns, strict=False)])
    counts = [count for source in sources if (count := heap.length(source))]
    row = sequence(m, [element(m, source) for source in sources], Kind.TUPLE)
    filled = NOTHING.union(*map(heap.filling_loops, sources))
    if call.last_name == "product" and len(sources) > 1:
        filled |= {Loop(m.tick(), m.site)}  # Each item comes again with the others.
    return many(m, row, min(counts) if counts and call.last_name == "zip" else None, filled)


@function(Meaning.CHAIN)
def _chain(m: Machine, call: Invocation) -> Value:
    made = m.new(Kind.LIST)
    for each in call.args:
        heap.extend(m, made, m.as_list(each))
    return made


@function(Meaning.REPEAT)
def _repeat(m: Machine, call: Invocation) -> Value:
    return many(m, call.get(0) or m.unknown())


@function(Meaning.MAP)
def _map(m: Machine, call: Invocation) -> Value:
    sources = [m.as_list(each) for each in call.args[1:]]
    loop = Loop(m.tick(), m.site, heap.length(sources[0]) if sources else None)
    loop.mirrors = NOTHING.union(*map(heap.filling_loops, sources))
    outer, m.here.loops = m.here.loops, (*m.here.loops, loop)
    arguments = [one_of_many(m, element(m, source), loop) for source in sources]
    result = m.call(call.get(0) or m.unknown(), *arguments)
    m.here.loops = outer
    made = many(m, result, loop.count, [loop])
    _keep_operands(made, call)
    return made


def _keep_operands(lazy: Obj, call: Invocation) -> None:
    """Pickling it takes along its function, and a stream that it has yet to read."""
    sources = (each for value in call.args[1:] for each in objects(value))
    streams = [each for each in sources if each.kind in (Kind.FILE, Kind.ITERATOR, Kind.DATA)]
    lazy.attrs["function"] = call.get(0) or NONE
    lazy.attrs |= dict(enumerate(streams))


@function(Meaning.REDUCE)
def _reduce(m: Machine, call: Invocation) -> Value:
    values = m.as_list(call.get(0) or m.unknown())
    tensors = call.last_name == "sum" and any(
        v.kind is Kind.TENSOR for v in heap.leaves(m, [values])
    )
    return dataflow.compute(m, [values], Kind.TENSOR if tensors else Kind.DATA)
