"""`DistributedSampler`, and which batches a DataLoader gives each rank."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...interpreter.heap import many
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...interpreter.spreads import live, spread_of
from ...timeline.events import Draw, Epoch, Opaque, Process, SetEpoch
from ...timeline.facts import GlobalGenerator, Spread, State
from ...timeline.frames import Loop
from ...timeline.values import FALSE, NONE, TRUE, Const, Flag, Kind, Obj, Value, known
from ..python.randomness import spread_of_draws
from ..registry import attributes, function, method
from ..tables.calls import Meaning
from . import groups

LOADER_OPTIONS = ("sampler", "batch_sampler", "shuffle", "generator")
_PARAMETERS = ("dataset", "num_replicas", "rank", "shuffle", "seed")


@function(Meaning.SAMPLER)
def _build(m: Machine, call: Invocation) -> Value:
    sampler = m.new(Kind.SAMPLER, call.name)
    _initialise(m, sampler, call)
    return sampler


@method(Kind.SAMPLER, "__init__")
def _initialise(m: Machine, sampler: Obj, call: Invocation) -> None:
    for position, name in enumerate(_PARAMETERS):
        if (value := call.get(position, name)) is not None:
            m.store.set(sampler, sampler.attrs, name, value)
    m.store.update(sampler, exact=not call.open)


@attributes(Kind.SAMPLER)
def _attribute(m: Machine, sampler: Obj, name: str) -> Value:
    return m.data()


@method(Kind.SAMPLER, "set_epoch")
def _set_epoch(m: Machine, sampler: Obj, call: Invocation) -> None:
    m.emit(SetEpoch(sampler))


@function(Meaning.BATCH_SAMPLER)
def _batch_sampler(m: Machine, call: Invocation) -> Value:
    made = m.new(Kind.DATA, call.name)
    made.attrs["sampler"] = call.get(0, "sampler") or m.data()
    return made


def batch_of(m: Machine, loader: Obj, fetch: Callable[[Value], object]) -> Obj:
    """Begin a pass over a loader. `fetch` gets one sample from a dataset."""
    batch = m.data()
    if m.here.process.group is None:
        return batch
    if m.state(loader, State.SYNCS_SHUFFLE) == TRUE:
        groups.hidden_collective(m, "broadcast", "a pass over a prepared loader that shuffles")
    epoch = m.emit(Epoch(loader, Loop(m.tick(), m.site)))
    batch.origin = frozenset({epoch.batches})
    given = _samplers(m, loader)
    sharding = [each for each in given if isinstance(each, Obj) and each.kind is Kind.SAMPLER]
    if sharding or State.SHARDS in loader.state:
        batch.spread = Spread.LOCAL
        epoch.sampler = next((each for each in sharding if _repeats_order(m, each)), None)
    elif not given and _is_same_on_all_ranks(m, loader, fetch):
        epoch.is_same_on_all_ranks = True
    else:
        batch.spread = Spread.VARYING
    return batch


def _samplers(m: Machine, loader: Obj) -> list[Value]:
    found = live(m, loader.attrs.get("sampler"))
    for each in live(m, loader.attrs.get("batch_sampler")):
        is_stock = isinstance(each, Obj) and each.maker == "torch.utils.data.BatchSampler"
        found += (
            live(m, each.attrs.get("sampler", each))
            if isinstance(each, Obj) and is_stock
            else [each]
        )
    return [each for each in found if each != NONE]


def _repeats_order(m: Machine, sampler: Obj) -> bool:
    """Whether only `set_epoch` makes it shuffle anew."""
    if not sampler.exact or "epoch" in sampler.attrs:
        return False
    if sampler.cls is not None and any(map(sampler.cls.find, ("__iter__", "set_epoch"))):
        return False
    shuffles = all(known(each) is True for each in live(m, sampler.attrs.get("shuffle", TRUE)))
    seeds = live(m, sampler.attrs.get("seed"))
    # What is worked out in a loop may differ in each pass.
    return (
        shuffles
        and all(
            isinstance(each, Const | Flag) or (isinstance(each, Obj) and not each.loops)
            for each in seeds
        )
        and not (sampler.loops and any(isinstance(each, Flag) and each.born for each in seeds))
    )


def _is_same_on_all_ranks(m: Machine, loader: Obj, fetch: Callable[[Value], object]) -> bool:
    if loader.cls is not None or not loader.exact or "generator" in loader.attrs:
        return False
    in_order = all(each in (FALSE, NONE) for each in live(m, loader.attrs.get("shuffle")))
    if not in_order and spread_of_draws(m, GlobalGenerator.TORCH) >= Spread.VARYING:
        return False
    datasets = live(m, loader.attrs.get("dataset"))
    is_uniform = bool(datasets) and all(_is_uniform(m, each, fetch) for each in datasets)
    return is_uniform and _collates_alike(m, loader.attrs.get("collate_fn", NONE))


def _collates_alike(m: Machine, collate: Value) -> bool:
    """It may take the rank's share of each batch. To see, it is run off the record."""
    if collate == NONE:
        return True
    frames = len(m.frames)
    with _off_the_record(m):
        m.call(collate, many(m, m.data()))
        seen = [value for frame in m.frames[frames:] for _, value in frame.seen]
        results = [result for frame in m.frames[frames:] for _, _, result in frame.calls]
        varies = spread_of(m, [*seen, *results, *payload(m, [collate]).objects]) >= Spread.VARYING
    return not varies


@contextmanager
def _off_the_record(m: Machine) -> Iterator[Process]:
    """What runs inside leaves no write and no frame, and its events go to the process given."""
    trial, frames = Process(m.here.process.number), len(m.frames)
    with m.inside(trial, m.here.path):
        yield trial
    del m.frames[frames:]


def _is_uniform(m: Machine, dataset: Value, fetch: Callable[[Value], object]) -> bool:
    if not isinstance(dataset, Obj) or not _is_indexed(dataset):
        return False
    built_from = [
        value
        for frame in m.frames
        if frame.receiver is dataset
        for value in frame.arguments.values()
    ]
    parts = payload(m, [dataset, *built_from]).objects
    if spread_of(m, [*parts, *built_from]) >= Spread.VARYING:
        return False
    if any(
        each.kind is Kind.UNKNOWN or (each.kind is Kind.DATASET and not _is_indexed(each))
        for each in parts
    ):
        return False
    # A dataset may pick its samples at random. To see, one is fetched off the record.
    with _off_the_record(m) as trial:
        for each in parts:
            if (
                each.cls is not None
                and each.kind in (Kind.DATASET, Kind.INSTANCE)
                and _is_indexed(each)
            ):
                fetch(each)
    return not any(isinstance(each, Draw | Opaque) for each in trial.events)


def _is_indexed(dataset: Obj) -> bool:
    if dataset.cls is not None:
        is_iterable = dataset.cls.find("__iter__") is not None
        return not is_iterable and dataset.cls.find("__getitem__") is not None
    is_ready_made = dataset.maker.startswith("torchvision.datasets.")
    return dataset.kind in (Kind.DATASET, Kind.TENSOR) or is_ready_made
