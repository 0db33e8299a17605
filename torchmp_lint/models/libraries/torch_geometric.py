"""The datasets of PyTorch Geometric, each part of which is a shallow copy of the whole."""

from __future__ import annotations

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.facts import State, Tag
from ...timeline.values import Obj, Value, objects
from ..python.copies import shallow_copy
from ..registry import function, member
from ..tables.calls import Meaning
from ..unknown import call_outside

_DATASETS = ("torch_geometric.data.Dataset", "torch_geometric.data.InMemoryDataset")


@function(Meaning.GRAPH_DATASET)
def _ready_made(m: Machine, call: Invocation) -> Value:
    (dataset,) = objects(call_outside(m, call, plain=False))
    dataset.maker, dataset.tag = _DATASETS[0], Tag.TRANSPARENT
    return dataset


@member(_DATASETS, "__init__")
def _initialise(m: Machine, dataset: Obj, call: Invocation) -> None:
    m.store.update(dataset, tag=Tag.TRANSPARENT)


@member(_DATASETS, "shuffle index_select")
def _rearrange(m: Machine, dataset: Obj, call: Invocation) -> Value | None:
    is_pair = call.name == "shuffle" and bool(call.values)
    return None if is_pair else _part(m, dataset)


@member(_DATASETS, "__getitem__")
def _select(m: Machine, dataset: Obj, call: Invocation) -> Value:
    """One index gives a graph, and several give a dataset. Its use tells which it was."""
    part = _part(m, dataset)
    if any(each.tag is Tag.SLICE for each in objects(call.get(0))):
        return part
    either = m.unknown()
    either.state[State.AS_DATASET] = part
    return either


def _part(m: Machine, dataset: Obj) -> Obj:
    made = shallow_copy(m, dataset)
    made.held = dataset.held
    return made
