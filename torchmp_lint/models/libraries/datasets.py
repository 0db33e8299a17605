"""Hugging Face's datasets: in which process each calls the functions that it is given."""

from __future__ import annotations

from ...interpreter.branching import on_each
from ...interpreter.heap import contents, leaves, length, many
from ...interpreter.invocation import Invocation
from ...interpreter.language.iteration import repeating
from ...interpreter.machine import Machine
from ...timeline.events import Obstacle, Opaque, PossibleLaunch, Workers
from ...timeline.facts import Item, State, Tag
from ...timeline.frames import Loop
from ...timeline.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    External,
    Flag,
    Kind,
    Method,
    Obj,
    Value,
    known,
    objects,
)
from ..processes import launching, pools
from ..processes.arguments import Arguments
from ..registry import ANY_MAKER, function, member
from ..tables.calls import Meaning

_DATASET = "datasets.Dataset"
_WRITE_ROWS = External(Meaning.WRITE_ROWS.value)
_KEEPING_ROWS = """
    shuffle select sort take skip train_test_split cast cast_column flatten
    remove_columns rename_column rename_columns select_columns add_column
    shard flatten_indices class_encode_column
"""


def _rows(m: Machine, *sources: Value) -> Obj:
    """A dataset, or a dictionary of them. It holds the functions that reading a row calls."""
    made = m.new(Kind.UNKNOWN, _DATASET, Tag.TRANSPARENT)
    given = leaves(m, sources)
    for source in (each for each in given if each.maker == _DATASET):
        made.held = list(dict.fromkeys([*made.held, *source.held]))
        if State.STREAMED in source.state:
            made.state[State.STREAMED] = TRUE
    if given and all(State.INDEXED in each.state for each in given):
        made.state[State.INDEXED] = TRUE
    return made


def _lazily(m: Machine, dataset: Obj, target: Value) -> Obj:
    made = _rows(m, dataset)
    made.held = [*made.held, target]
    return made


@function(Meaning.HF_DATASET)
def _load(m: Machine, call: Invocation) -> Value:
    m.emit(Opaque())
    made = _rows(m, *call.values)
    if known(call.get(None, "streaming")) is True:
        made.state[State.STREAMED] = TRUE
    may_stream = call.open or call.get(None, "streaming") not in (None, FALSE)
    if not (may_stream or call.last_name.endswith(("_datasets", "Dict"))):
        made.state[State.INDEXED] = TRUE
    if call.name in m.library.launchers:
        _prepare(m, Arguments.of(m, call.name, call))
    return made


def _prepare(m: Machine, given: Arguments) -> None:
    """Workers divide the files, or the lists among a generator's arguments."""
    row = given.launcher
    kwargs = given.get(row.kwargs) or NONE
    lists = [each for value in contents(m, kwargs, Kind.DICT) for each in objects(value, Kind.LIST)]
    files = known(given.call.get(None, "data_files"))
    is_one_file = isinstance(files, str) and {*"*?["}.isdisjoint(files)
    if is_one_file or (row.target and all(length(each) in (0, 1) for each in lists)):
        return
    task = m.call(External("functools.partial"), _WRITE_ROWS, given.get(row.target) or NONE, kwargs)

    def run(count: Value) -> None:
        if not _is_off(m, count) and m.presumed(count) != 1:
            _in_workers(m, given, count, task)

    on_each(m, given.get(row.workers) or NONE, run)


@function(Meaning.WRITE_ROWS)
def _write_rows(m: Machine, call: Invocation) -> None:
    generator, kwargs = call.args[:2]
    if generator != NONE:
        m.here.process.target = None  # A trace names the generator, and not this stand-in.
        m.as_list(launching.call_target(m, generator, launching.arguments(m, None, kwargs)))


def _in_workers(m: Machine, given: Arguments, count: Value, target: Value) -> Value:
    chosen = Arguments(given.launcher, given.call, {**given.values, "num_proc": count})
    task = Invocation([target, many(m, m.data(), chosen.count(m))], open=True)
    pool = pools.opened(m, chosen)
    results = m.call_method(m.invoke(Method(pool, "map"), task), "result")
    for child in launching.started_by(m, pool) if _is_unset(count) else ():
        assert child.launch is not None
        child.launch.workers = Workers.UNSET
    return results


def _is_unset(count: Value) -> bool:
    return isinstance(count, Obj) and count.is_none_by_default


def _is_off(m: Machine, count: Value) -> bool:
    is_null = isinstance(count, Flag) and bool(count.lines) and count.default is None
    return count == NONE or is_null or m.presumed(count) == 0


@member(_DATASET, _KEEPING_ROWS)
def _rearrange(m: Machine, dataset: Obj, call: Invocation) -> Value:
    return _rows(m, dataset)


@member(_DATASET, "__getitem__")
def _split(m: Machine, dataset: Obj, call: Invocation) -> Value | None:
    """This only makes the split. Looking it up is left to the usual way."""
    name = known(call.get(0))
    if not isinstance(name, str):
        return None
    split = m.store.remember(dataset, dataset.items, Item(name), _rows(m, dataset))
    return None if call.args[0] == Const(name) else split


@member(_DATASET, "__setitem__")
def _replace_split(m: Machine, dataset: Obj, call: Invocation) -> None:
    if not any(State.INDEXED in each.state for each in objects(call.args[1])):
        m.set_state(dataset, State.INDEXED, None)


@member(ANY_MAKER, "map filter")
def _map(m: Machine, dataset: Obj, call: Invocation) -> Value | None:
    """No other library's `map` or `filter` has the keyword `num_proc`."""
    jobs = call.get(None, "num_proc") or NONE
    if jobs == NONE and dataset.maker != _DATASET:
        return None
    if call.open and "num_proc" not in call.kwargs and State.STREAMED not in dataset.state:
        m.emit(PossibleLaunch(Obstacle.UNKNOWN_COUNT))
    given = Arguments.of(m, f"{_DATASET}.{call.name}", call)
    target = given.get(given.launcher.target) or NONE
    if (kwargs := given.get(given.launcher.kwargs)) is not None:
        bound = launching.arguments(m, None, kwargs).with_args([target])
        target = m.invoke(External("functools.partial"), bound)
    if State.STREAMED in dataset.state:
        return _lazily(m, dataset, target)

    def run(count: Value) -> Value:
        # What follows the example depends on `with_indices`, `with_rank` and `input_columns`.
        if _is_off(m, count):
            with repeating(m, Loop(m.tick(), m.site)):
                return m.invoke(target, Invocation([m.data()], open=True))
        return _in_workers(m, given, count, target)

    on_each(m, jobs, run)
    return _rows(m, dataset)


@function(Meaning.MAP_DATASET)
def _map_unbound(m: Machine, call: Invocation) -> Value:
    bound = call.with_args(call.args[1:])
    bound.name = call.last_name
    return _map(m, m.unknown(), bound) or m.unknown()


@member(_DATASET, "with_format set_format")
def _format(m: Machine, dataset: Obj, call: Invocation) -> Value:
    """With a `device`, reading a row makes its tensors there."""
    made = _rows(m, dataset) if call.name == "with_format" else dataset
    if (device := call.get(None, "device")) is not None:
        placing = Invocation([External("torch.as_tensor")], {"device": device})
        m.store.update(made, held=[*made.held, m.invoke(External("functools.partial"), placing)])
    return made


@member(_DATASET, "with_transform set_transform")
def _transform(m: Machine, dataset: Obj, call: Invocation) -> Value:
    transform = call.get(0, "transform") or NONE
    made = _rows(m) if call.name == "with_transform" else dataset
    m.store.update(made, held=[transform])
    return made
