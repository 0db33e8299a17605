"""The datasets of PyTorch Geometric, each part of which is a shallow copy of the whole."""

from __future__ import annotations

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...syntax import nodes as ir
from ...timeline.facts import State, Tag
from ...timeline.values import Function, Obj, Value, known, objects
from ..python.copies import shallow_copy
from ..registry import function, member
from ..tables.calls import Meaning
from ..unknown import call_outside

_DATASETS = ("torch_geometric.data.Dataset", "torch_geometric.data.InMemoryDataset")


@function(Meaning.GRAPH_DATASET)
def _ready_made(m: Machine, call: Invocation) -> Value:
    (dataset,) = objects(call_outside(m, call, plain=False))
    dataset.maker, dataset.tag = _DATASETS[0], Tag.TRANSPARENT
    _keep_transform(m, dataset, call.get(None, "transform"))
    return dataset


@member(_DATASETS, "__init__")
def _initialise(m: Machine, dataset: Obj, call: Invocation) -> None:
    """It may call `download` and `process`, which are not followed."""
    classes = dataset.cls.mro if dataset.cls else []
    hooks = (each.attrs.get(name) for each in classes for name in ("download", "process"))
    nodes = (node for each in hooks if isinstance(each, Function) for node in ir.walk(each.code))
    for target in (each for node in nodes if isinstance(node, ir.Assign) for each in node.targets):
        if isinstance(target, ir.Attribute) and target.name in dataset.attrs:
            m.store.set(dataset, dataset.attrs, target.name, m.unknown())
    _keep_transform(m, dataset, call.get(1, "transform"))
    # A second base may have a `__getstate__`.
    if dataset.cls is None or dataset.cls.has_single_bases:
        m.store.update(dataset, tag=Tag.TRANSPARENT)


def _keep_transform(m: Machine, dataset: Obj, transform: Value | None) -> None:
    """The functions for its preparation are left out, since no worker calls them."""
    m.store.update(dataset, held=[])
    m.store.set(dataset, dataset.attrs, "transform", transform)


@member(_DATASETS, "shuffle index_select")
def _rearrange(m: Machine, dataset: Obj, call: Invocation) -> Value | None:
    is_pair = call.name == "shuffle" and bool(call.values)
    return None if is_pair else shallow_copy(m, dataset)


@member(_DATASETS, "__getitem__")
def _select(m: Machine, dataset: Obj, call: Invocation) -> Value:
    """One index gives a graph, and several give a dataset. Its use tells which it was."""
    tags = {each.tag for each in objects(call.get(0))}
    if Tag.SLICE in tags:
        return shallow_copy(m, dataset)
    either = m.unknown()
    if known(call.get(0)) is None and tags.isdisjoint((Tag.COUNTER, Tag.SAMPLE_INDEX)):
        either.state[State.AS_DATASET] = shallow_copy(m, dataset)
    return either
