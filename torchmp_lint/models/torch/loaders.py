"""`DataLoader`: iterating over one starts its workers, which run the dataset."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial

from ...interpreter import dataflow
from ...interpreter.branching import on_each
from ...interpreter.heap import element, entries, leaves, many, worth_keeping
from ...interpreter.inheritance import WorkerCopies
from ...interpreter.invocation import Invocation
from ...interpreter.language.iteration import repeating
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...interpreter.spreads import spread_of
from ...interpreter.symbols import flag
from ...settings.launchers import Form
from ...timeline.dataset_state import persistence
from ...timeline.events import (
    Batch,
    Cuda,
    Launch,
    NonLeafItem,
    Obstacle,
    Opaque,
    PossibleLaunch,
    Wait,
    WaitFor,
    WorkerInfo,
    Workers,
)
from ...timeline.facts import ProcessState, State, Tag
from ...timeline.frames import Loop
from ...timeline.path_conditions import IN_MAIN, compatible
from ...timeline.values import (
    FALSE,
    NONE,
    TRUE,
    VAGUE,
    Bound,
    Const,
    External,
    Function,
    Kind,
    Obj,
    Value,
    alternatives,
    configured_at,
    has_method,
    known,
    objects,
)
from ..processes import counts, launching
from ..processes.arguments import Arguments
from ..registry import ANY_METHOD, attributes, function, method, special
from ..tables.calls import Meaning
from ..tables.library_launchers import DATA_LOADER
from ..tables.torch_api import DATASET_TRANSFORMS, WRAPPED_DATASETS
from . import batches, devices, groups, guessed_datasets, samplers

_OPTIONS = (
    "batch_size",
    "collate_fn",
    "pin_memory",
    "timeout",
    "persistent_workers",
    *samplers.LOADER_OPTIONS,
)
_DEFAULTS = {"num_workers": Const(0), "persistent_workers": FALSE}


@dataclass
class _Records:
    cargo: dict[Obj, launching.Cargo] = field(default_factory=dict)
    sent: dict[Obj, Batch] = field(default_factory=dict)
    """By loader, from the start of its workers until its batches are made."""
    iterated: set[Obj] = field(default_factory=set)


@function(Form.LOADER)
def _build(m: Machine, call: Invocation) -> Value:
    loader = m.new(Kind.LOADER, call.name)
    sent = [each for each in call.written if each[0].keyword not in samplers.LOADER_OPTIONS]
    m.notes(_Records).cargo[loader] = launching.cargo_of(Invocation(written=sent))
    _initialise(m, loader, call)
    return loader


@method(Kind.LOADER, "__init__")
def _initialise(m: Machine, loader: Obj, call: Invocation) -> None:
    given = Arguments.of(m, loader.maker, call)
    row = given.launcher
    if any(node.stars == "**" and objects(value, *VAGUE) for node, value in call.written):
        # Options that a setting gives are there to hold the count.
        m.store.set(loader, loader.attrs, row.workers, m.data())
    elif any(_is_from_unknown_caller(m, value) for _, value in call.written):
        m.store.set(loader, loader.attrs, row.workers, flag(m, Const(0)))
    for name in (row.target, row.workers, row.initializer, row.context, *_OPTIONS):
        if (value := given.get(name)) is not None:
            value = _as_dataset(m, value) if name == row.target else value
            m.store.set(loader, loader.attrs, name, value)
    if call.open:
        m.store.update(loader, exact=False)
    if loader.attrs.get("shuffle") == TRUE:
        _ask_length(m, loader)
    asked = {counts.workers_of(each) for each in alternatives(loader.attrs.get(row.workers))}
    if asked - {Workers.NONE}:
        m.emit(PossibleLaunch(Obstacle.NOT_STARTED), loader.site)
    elif call.open and not asked:
        m.emit(PossibleLaunch(Obstacle.UNKNOWN_COUNT), loader.site)
    if True in persistence(loader, row.workers):
        copied = payload(m, [loader.attrs.get(row.target, NONE)]).objects
        m.notes(WorkerCopies).add(loader, copied, is_persistent=True)


def _as_dataset(m: Machine, value: Value) -> Value:
    parts: dict[Value, Value] = {
        e: e.state[State.AS_DATASET] for e in objects(value) if State.AS_DATASET in e.state
    }
    return on_each(m, value, lambda each: parts.get(each, each)) if parts else value


def _ask_length(m: Machine, loader: Obj) -> None:
    """Its own sampler does so as it is made if it shuffles, and else once workers have started."""
    dataset = loader.attrs.get(m.library.launchers[loader.maker].target, NONE)
    is_indexed = has_method(dataset, "__len__") and has_method(dataset, "__getitem__")
    if is_indexed and not batches.is_given_sampler(loader):
        m.call_method(dataset, "__len__")


@attributes(Kind.LOADER)
def _attribute(m: Machine, loader: Obj, name: str) -> Value | None:
    """One that is given no sampler makes its own, which goes through all the indices."""
    if name in _DEFAULTS and loader.exact and loader.maker == DATA_LOADER.call:
        return _DEFAULTS[name]
    is_as_built = loader.exact and loader.cls is None and State.ESCAPED not in loader.state
    has_own = name == "sampler" and is_as_built and "batch_sampler" not in loader.attrs
    return many(m, m.data()) if has_own else None


def _is_from_unknown_caller(m: Machine, value: Value) -> bool:
    """Whether it is the `**kwargs` of a function that is run as a program."""
    is_open = isinstance(value, Obj) and value.tag is Tag.KEYWORDS and not value.exact
    return is_open and m.here.frame.call is None


@special(Kind.LOADER, "__iter__")
@method(Kind.LOADER, "__iter__")
def _batches(m: Machine, loader: Obj, call: Invocation) -> Obj:
    _start_workers(m, loader)
    _ask_length(m, loader)
    batch = samplers.batch_of(m, loader, lambda dataset: fetch(m, dataset, 0))
    batch.batch = m.notes(_Records).sent.pop(loader, None)
    result = many(m, batch)
    result.tag = Tag.BATCHES
    return result


def start_handed_over(m: Machine) -> None:
    """A library that is given a loader iterates over it, if the program is not seen to."""
    here, records = m.here, m.notes(_Records)
    for loader, (process, site, path) in list(m.notes(groups.HandedOver).loaders.items()):
        if process is here.process and loader not in records.iterated:
            # That may well be under a main guard, wherever the loader was handed over.
            here.frame, here.node, here.exit = site.frame, site.node, None
            here.frame.statement, here.path = site.statement, path | {IN_MAIN}
            _start_workers(m, loader)
            for child in launching.started_by(m, loader):
                assert child.launch is not None
                child.launch.is_assumed = True


def _start_workers(m: Machine, loader: Obj) -> None:
    m.notes(_Records).iterated.add(loader)
    asked = loader.attrs.get(m.library.launchers[loader.maker].workers, NONE)
    on_each(m, asked, lambda count: _iterate(m, loader, count, asked))
    if asked == Const(0) or (asked == NONE and loader.exact):
        _read_here(m, loader)
    if known(loader.attrs.get("pin_memory")) is True and devices.may_have_cuda(m):
        m.emit(Cuda("uses CUDA to pin memory", uses=True))


def _read_here(m: Machine, loader: Obj) -> None:
    """What the dataset opens or fills meanwhile stays in it, for another loader's workers."""
    dataset = loader.attrs.get(m.library.launchers[loader.maker].target, NONE)
    is_glance = m.site.library_name == "builtins.iter"
    with nullcontext() if is_glance else repeating(m, Loop(m.tick(), m.site)):
        on_each(m, dataset, lambda each: fetch(m, each, 0))


def _iterate(m: Machine, loader: Obj, count: Value, asked: Value) -> None:
    """`count` is one of the values that `asked` may have."""
    workers, path = counts.workers_of(count), m.here.path
    # Torch rejects `persistent_workers` without workers, so a program that runs has some.
    is_persistent = loader.attrs.get("persistent_workers") == TRUE
    if is_persistent and (
        workers is Workers.NONE_BY_DEFAULT or (count, loader.exact) == (NONE, False)
    ):
        workers = Workers.UNKNOWN
    if workers is not Workers.SOME:
        m.emit(Opaque())  # The dataset's code may run in this process.
    predicates = counts.is_positive(count) | counts.is_positive(asked)
    if workers is not Workers.NONE and compatible(predicates, path):
        m.here.path = path | predicates
        number = known(count) if workers is Workers.SOME else None
        if _start(m, loader, workers, number).obstacle is Obstacle.UNKNOWN_TARGET:
            start = partial(_start_with_guess, m, loader, workers, number)
            guessed_datasets.try_each(m, loader, workers, start)
        m.here.path = path


def _start_with_guess(
    m: Machine, loader: Obj, workers: Workers, count: int | None, dataset: Obj
) -> None:
    assert dataset.cls is not None
    m.store.set(loader, loader.attrs, m.library.launchers[loader.maker].target, dataset)
    started = _start(m, loader, workers, count)
    started.guess, started.obstacle = dataset.cls.name, Obstacle.GUESSED


def _start(m: Machine, loader: Obj, workers: Workers, count: int | None) -> Launch:
    given = Arguments.of(m, loader.maker, Invocation(open=True))
    row = given.launcher
    started = launching.launch(m, given, loader, count, loader.attrs.get(row.context))
    started.workers, started.several = workers, counts.is_several(loader.attrs.get(row.workers))
    dataset, collate, initialise = (
        loader.attrs.get(name, NONE) for name in (row.target, "collate_fn", row.initializer)
    )
    options = [loader.attrs.get(name) for name in (row.workers, "persistent_workers")]
    classes = [each.state.get(State.CLASS_NAME) for each in objects(dataset)]
    started.configured += configured_at([*options, *classes])
    if all(map(_is_unknown, alternatives(dataset))):
        started.obstacle = Obstacle.UNKNOWN_TARGET
    cargo = m.notes(_Records).cargo.get(loader, ())
    sent = launching.send_arguments(m, started, [dataset, collate, initialise], cargo, loader.site)
    process = launching.child(m, started, started, count)
    process.payload = sent
    m.notes(WorkerCopies).add(loader, sent.objects, is_persistent=False)
    samples: list[Value] = []

    def body() -> None:
        m.configure(ProcessState.THREADS, Const(1))
        m.configure(ProcessState.DATASET, dataset)
        if initialise != NONE:
            m.call(initialise, launching.rank(m, process))
        sample = on_each(m, dataset, lambda each: fetch(m, each, 0))
        samples.append(sample if collate == NONE else m.call(collate, many(m, sample)))
        for tensor in (e for e in leaves(m, samples) if e.kind is Kind.TENSOR and e.graph):
            m.emit(NonLeafItem(tensor), tensor.site)

    launching.run(m, process, body)
    batch = m.notes(_Records).sent[loader] = batches.sent_by(m, started, next(iter(samples), None))
    started.batches = batch.count
    m.emit(Wait(WaitFor.BATCH))
    return started


def _is_unknown(dataset: Value) -> bool:
    """Whether it is neither of the project's classes, nor what a library is seen to make."""
    if not isinstance(dataset, Obj):
        return True
    return dataset.kind in VAGUE and dataset.cls is None and "." not in dataset.maker


def fetch(m: Machine, dataset: Value, depth: int) -> Value:
    """Get one sample."""
    if not isinstance(dataset, Obj) or depth > 4:
        return m.data()
    is_of_graphs = dataset.maker.startswith("torch_geometric.data.")
    if dataset.cls is not None:
        hooks = ["__getitems__"] * (depth == 0) + ["__getitem__", "__iter__"]
        hooks += ["get"] * is_of_graphs
        for hook in reversed(hooks) if dataset.maker.endswith("IterableDataset") else hooks:
            if dataset.cls.find(hook) is not None:
                m.here.process.target = m.here.process.target or m.attribute(dataset, hook)
                if hook == "__iter__":
                    return element(m, m.as_list(dataset))
                index = m.new(Kind.DATA, tag=Tag.SAMPLE_INDEX)
                if hook == "__getitems__":
                    return element(m, m.as_list(m.call_method(dataset, hook, many(m, index))))
                return m.call_method(dataset, hook, index)
    if dataset.maker.endswith(".TensorDataset") and not dataset.held:
        return m.new(Kind.TENSOR)
    if dataset.kind is Kind.TENSOR:
        return dataflow.compute(m, [dataset])
    # A library's dataset: it reads the datasets and calls the transforms that it was given.
    samples: list[Value] = [m.data()]
    for held in [dataset.attrs.get("transform", NONE)] if is_of_graphs else dataset.held:
        for part in [
            *leaves(m, [held]),
            *(v for v in alternatives(held) if isinstance(v, Function | Bound)),
        ]:
            samples.append(_use(m, part, depth))
    return m.any_of(samples)


def _use(m: Machine, part: Value, depth: int) -> Value:
    if not isinstance(part, Obj) or part.kind in (Kind.TRANSFORM, Kind.PARTIAL):
        return m.call(part, m.data())
    if part.kind is Kind.TENSOR or State.DEVICE in part.state:
        return dataflow.compute(m, [part])
    if has_method(part, "__call__"):
        return m.call(part, m.data())
    return fetch(m, part, depth + 1)


@function(Meaning.DATASET_WRAPPER)
def _wrapper(m: Machine, call: Invocation) -> Value:
    dataset = m.new(Kind.DATASET, call.name)
    _keep(m, dataset, call)
    return many(m, dataset) if call.last_name == "random_split" else dataset


@method(Kind.DATASET, "__init__")
def _keep(m: Machine, dataset: Obj, call: Invocation) -> None:
    # `ConcatDataset` makes a list of a generator.
    given = [m.as_list(each) if objects(each, Kind.ITERATOR) else each for each in call.values]
    m.store.update(dataset, held=worth_keeping(given), spread=spread_of(m, call.values))
    _expose(m, dataset, call)
    sized_by = {"TensorDataset": call.get(0), "Subset": call.get(1, "indices")}
    m.store.update(dataset, length=batches.length_of(m, sized_by.get(dataset.maker.split(".")[-1])))


def _expose(m: Machine, dataset: Obj, call: Invocation) -> None:
    """A program reaches what a library's dataset wraps through these attributes."""
    members = {name: call.kwargs.get(name) for name in DATASET_TRANSFORMS}
    if name := WRAPPED_DATASETS.get(dataset.maker):
        inner = call.get(0, name)
        members[name] = (
            m.call(External("builtins.list"), inner) if inner and name == "datasets" else inner
        )
    for name, value in members.items():
        if value is not None:
            m.store.set(dataset, dataset.attrs, name, value)


@special(Kind.DATASET, "__getitem__")
@method(Kind.DATASET, "__getitem__")
def _get_item(m: Machine, dataset: Obj, call: Invocation) -> Value:
    plain = m.new(Kind.DATASET)
    plain.held = dataset.held
    return fetch(m, plain, 1)


@function(Meaning.TRANSFORM_CHAIN)
def _transform(m: Machine, call: Invocation) -> Value:
    transform = m.new(Kind.TRANSFORM, call.name)
    transform.held = call.values
    if call.last_name == "Compose" and (steps := call.get(0, "transforms")) is not None:
        transform.attrs["transforms"] = steps
    return transform


@method(Kind.TRANSFORM, "__call__")
def _apply(m: Machine, transform: Obj, call: Invocation) -> Value:
    value = call.get(0) or m.data()
    for held in transform.held:
        lists = objects(held, Kind.LIST, Kind.TUPLE)
        for step in [each for steps in lists for _, each in entries(m, steps)] if lists else [held]:
            value = m.call(step, value)
    return value


@function(Meaning.WORKER_INFO)
def _worker_info(m: Machine, call: Invocation) -> Value:
    m.emit(WorkerInfo())
    if m.here.process is m.main and m.site.stack()[0].frame.function is None:
        return NONE
    info = m.data()
    if m.here.process.form is Form.LOADER:
        info.tag = Tag.WORKER_INFO
        info.attrs["dataset"] = m.setting(ProcessState.DATASET) or m.data()
        info.attrs["id"] = info.attrs["seed"] = launching.rank(m, m.here.process)
    return info


@function(Meaning.ASKS_WORKER)
def _ask_for_worker(m: Machine, call: Invocation) -> Value:
    _worker_info(m, call)
    return m.invoke(m.unknown(), call)


@method((Kind.LOADER, Kind.DATASET, Kind.TRANSFORM), ANY_METHOD)
def _any_method(m: Machine, receiver: Obj, call: Invocation) -> Value:
    return m.data()
