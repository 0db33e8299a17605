"""`copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

from ...interpreter import dataflow
from ...interpreter.branching import on_each
from ...interpreter.heap import worth_keeping
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Copy, Read, Share
from ...timeline.facts import State
from ...timeline.values import CONTAINERS, NOTHING, VAGUE, Choice, Kind, Obj, Value, join, objects
from ..registry import function
from ..tables import torch_api as api
from ..tables.calls import Meaning
from ..torch import memory

_KEPT = (
    State.DEVICE,
    State.DTYPE,
    State.FROZEN,
    State.TRAINING,
    State.WRITES_IN_TRAINING,
    State.ALWAYS_WRITES,
    State.HAS_BUFFER,
)
_COPIED = (
    *CONTAINERS,
    Kind.MODEL,
    Kind.REPLICA,
    Kind.TENSOR,
    Kind.OPTIMIZER,
    Kind.INSTANCE,
    Kind.DATASET,
)


@function(Meaning.SHALLOW_COPY)
def _shallow_copy(m: Machine, call: Invocation) -> Value:
    def copied(value: Value) -> Value:
        if not isinstance(value, Obj) or value.kind not in (*CONTAINERS, Kind.INSTANCE):
            return value
        return shallow_copy(m, value)

    return on_each(m, call.get(0) or m.data(), copied)


def shallow_copy(m: Machine, value: Obj) -> Obj:
    clone = _blank_copy(m, value)
    clone.attrs.update(value.attrs)
    clone.items.update(value.items)
    return clone


@function(Meaning.DEEP_COPY)
def _deep_copy(m: Machine, call: Invocation) -> Value:
    clones: dict[Obj, Obj] = {}
    result = _clone(m, call.get(0, "x") or m.data(), clones)
    tensors = [each for each in clones if each.kind in (Kind.MODEL, Kind.TENSOR)]
    storages = frozenset(s for t in tensors for s in t.aliases or (t,) if dataflow.is_watched(s))
    if storages:
        reading = dataflow.access(
            m, Read(storages, dataflow.derived(m, tensors).origin, is_copy=True)
        )
        for each in tensors:
            clones[each].origin = frozenset({reading}) if each.kind is Kind.TENSOR else NOTHING
    dataflow.device_of(m, tensors)
    memory.parallel(m, "a deep copy", tensors, api.STORAGE_COPY_ABOVE)
    if any(each.kind is Kind.MODEL for each in tensors):
        originals = {clones[each]: each for each in tensors if each in storages}
        shares = (e for e in dataflow.sharing(m, storages).values() if isinstance(e, Share))
        m.emit(Copy(originals, next(shares, None), memory.single_threaded(m)))
    return result


def _blank_copy(m: Machine, value: Obj) -> Obj:
    clone = m.new(value.kind, value.maker, value.tag)
    for name in ("cls", "exact", "length", "size", "trainable", "registered", "origin", "repeats"):
        setattr(clone, name, getattr(value, name))
    return clone


def _clone(m: Machine, value: Value, clones: dict[Obj, Obj]) -> Value:
    if isinstance(value, Choice):
        copies = ((condition, _clone(m, option, clones)) for condition, option in value.options)
        return join(copies, m.tick()) or value
    if not isinstance(value, Obj) or value.kind not in (*_COPIED, *VAGUE):
        return value
    if value in clones:
        return clones[value]
    if m.is_out_of_steps():
        return m.unknown()
    clone = clones[value] = _blank_copy(m, value)
    clone.state.update({key: kept for key, kept in value.state.items() if key in _KEPT})
    clone.attrs.update({key: _clone(m, each, clones) for key, each in value.attrs.items()})
    clone.items.update({key: _clone(m, each, clones) for key, each in value.items.items()})
    clone.held = [_clone(m, each, clones) for each in worth_keeping(value.held)]
    if value.kind is Kind.OPTIMIZER and value.aliases is not None:
        clone.aliases = frozenset(c for s in value.aliases for c in objects(_clone(m, s, clones)))
    if clone.kind is Kind.MODEL:
        for member in (*clone.attrs.values(), *clone.items.values()):
            memory.adopt(m, clone, member)
    return clone
