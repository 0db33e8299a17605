"""`DataLoader`: iterating over one starts its workers, which run the dataset."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...knowledge.calls import Meaning
from ..conditions import Fact, compatible
from ..events import Cuda, Form, Opaque, Wait, WorkerInfo
from ..heap import element, entries, leaves, many, worth_keeping
from ..inheritance import Persistent
from ..machine import Invocation, Machine
from ..payloads import payload
from ..values import (
    NONE,
    Bound,
    Const,
    Flag,
    Function,
    Kind,
    Obj,
    Value,
    alternatives,
    known,
    objects,
)
from . import effects, launching
from .registry import ANY_METHOD, function, method

_SETTINGS = {
    "dataset": 0,
    "num_workers": 5,
    "collate_fn": 6,
    "pin_memory": 7,
    "worker_init_fn": 10,
    "multiprocessing_context": 11,
    "persistent_workers": None,
}
_LIGHTNING_HOOKS = {
    "fit": ("train", "val"),
    "validate": ("val",),
    "test": ("test",),
    "predict": ("predict",),
}


@dataclass
class _Records:
    cargo: dict[Obj, launching.Cargo] = field(default_factory=dict)


@function(Meaning.LOADER)
def _build(m: Machine, call: Invocation) -> Value:
    loader = m.new(Kind.LOADER, call.name)
    m.notes(_Records).cargo[loader] = launching.cargo_of(call)
    _initialise(m, loader, call)
    return loader


@method(Kind.LOADER, "__init__")
def _initialise(m: Machine, loader: Obj, call: Invocation) -> None:
    for name, position in _SETTINGS.items():
        if (value := call.get(position, name)) is not None:
            m.store.set(loader, loader.attrs, name, value)
    if call.open:
        loader.exact = False
    if any(known(each) is True for each in alternatives(loader.attrs.get("persistent_workers"))):
        for copied in payload(m, [loader.attrs.get("dataset", NONE)]).objects:
            m.notes(Persistent).loaders.setdefault(copied, []).append(loader)


@method(Kind.LOADER, "__iter__")
def batches(m: Machine, loader: Obj, call: Invocation | None = None) -> Obj:
    m.each(loader.attrs.get("num_workers", NONE), lambda count: _iterate(m, loader, count))
    result = many(m, m.data())
    result.name = "batches"
    return result


def _iterate(m: Machine, loader: Obj, workers: Value) -> None:
    count, path = known(workers), m.path
    if type(count) is not int or count < 1:
        m.emit(Opaque())
        return
    # There are workers only where a test of their number says so too.
    tests = (("", None, True), (">", 0, True), (">=", 1, True), ("==", 0, False))
    facts = frozenset(Fact(workers, *test) for test in tests) if isinstance(workers, Flag) else path
    if compatible(facts, path):
        m.path = path | facts
        _start(m, loader, count)
        m.path = path


def _start(m: Machine, loader: Obj, count: int) -> None:
    started = launching.launch(
        m, Form.LOADER, loader, loader.attrs.get("multiprocessing_context"), count
    )
    started.daemon = True
    dataset, collate, initialise = (
        loader.attrs.get(name, NONE) for name in ("dataset", "collate_fn", "worker_init_fn")
    )
    cargo = m.notes(_Records).cargo.get(loader, ())
    sent = launching.send_arguments(m, started, [dataset, collate, initialise], cargo, loader.site)
    process = launching.child(m, started, started, count)
    process.payload = sent

    def body() -> None:
        m.set_state(m.world, "threads", Const(1))
        m.set_state(m.world, "dataset", dataset)
        if initialise != NONE:
            m.call(initialise, launching.rank(m, process))
        sample = m.each(dataset, lambda each: fetch(m, each, 0))
        if collate != NONE:
            m.call(collate, many(m, sample))

    launching.run(m, process, body)
    if known(loader.attrs.get("pin_memory")) is True:
        m.emit(Cuda("initialises CUDA to pin memory", uses=False))
    m.emit(Wait("a DataLoader"))


def fetch(m: Machine, dataset: Value, depth: int) -> Value:
    """Get one sample."""
    if not isinstance(dataset, Obj) or depth > 4:
        return m.data()
    if dataset.cls is not None:
        hooks = ["__getitem__", "__iter__"]
        for hook in reversed(hooks) if dataset.name.endswith("IterableDataset") else hooks:
            if dataset.cls.find(hook) is not None:
                m.process.target = m.process.target or m.attribute(dataset, hook)
                if hook == "__iter__":
                    return element(m, m.as_list(dataset))
                return m.call_method(dataset, hook, m.data())
    # A library's dataset: it reads the datasets and calls the transforms that it was given.
    samples: list[Value] = [m.data()]
    for held in dataset.held:
        for part in [
            *leaves(m, [held]),
            *(v for v in alternatives(held) if isinstance(v, Function | Bound)),
        ]:
            samples.append(_use(m, part, depth))
    return m.any_of(samples)


def _use(m: Machine, part: Value, depth: int) -> Value:
    if not isinstance(part, Obj) or part.kind in (Kind.TRANSFORM, Kind.PARTIAL):
        return m.call(part, m.data())
    if part.kind is Kind.TENSOR or "device" in part.state:
        return effects.compute(m, [part])
    if part.cls is not None and part.cls.find("__call__") is not None:
        return m.call(part, m.data())
    return fetch(m, part, depth + 1)


@function(Meaning.DATASET_WRAPPER)
def _wrapper(m: Machine, call: Invocation) -> Value:
    dataset = m.new(Kind.DATASET, call.name)
    _keep(m, dataset, call)
    return many(m, dataset) if call.last_name == "random_split" else dataset


@method(Kind.DATASET, "__init__")
def _keep(m: Machine, dataset: Obj, call: Invocation) -> None:
    dataset.held = worth_keeping(call.values)


@method(Kind.DATASET, "__getitem__")
def _get_item(m: Machine, dataset: Obj, call: Invocation) -> Value:
    plain = m.new(Kind.DATASET)
    plain.held = dataset.held
    return fetch(m, plain, 1)


@function(Meaning.TRANSFORM_CHAIN)
def _transform(m: Machine, call: Invocation) -> Value:
    transform = m.new(Kind.TRANSFORM, call.name)
    transform.held = call.values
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
    info = m.data()
    if m.process.form is Form.LOADER:
        info.attrs["dataset"] = m.state(m.world, "dataset") or m.data()
        info.attrs["id"] = info.attrs["seed"] = launching.rank(m, m.process)
    return info


@function(Meaning.TRAINER)
def _trainer(m: Machine, call: Invocation) -> Value:
    return m.new(Kind.TRAINER, call.name)


@method(Kind.TRAINER, " ".join(_LIGHTNING_HOOKS))
def _fit(m: Machine, trainer: Obj, call: Invocation) -> Value:
    m.emit(Opaque())
    loaders: list[Value] = list(call.values)
    for given in leaves(m, call.values):
        for hook in ("setup", *(f"{stage}_dataloader" for stage in _LIGHTNING_HOOKS[call.name])):
            if given.cls is not None and given.cls.find(hook) is not None:
                loaders.append(m.call_method(given, hook))
    for loader in leaves(m, loaders):
        if loader.kind is Kind.LOADER:
            m.as_list(loader)
    return m.data()


@method((Kind.LOADER, Kind.DATASET, Kind.TRANSFORM, Kind.TRAINER), ANY_METHOD)
def _any_method(m: Machine, receiver: Obj, call: Invocation) -> Value:
    return m.data()
