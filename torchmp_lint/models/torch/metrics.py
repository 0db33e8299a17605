"""The metrics of torchmetrics, whose `compute` gathers what all ranks have seen."""

from __future__ import annotations

from ...interpreter import dataflow
from ...interpreter.heap import leaves
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.facts import State
from ...timeline.values import TRUE, Kind, Obj, Value, objects
from ..registry import ANY_METHOD, function, method, special
from ..tables.calls import Meaning
from . import devices, groups

_OPTIONS = ("sync_on_compute", "process_group", "distributed_available_fn")


@function(Meaning.METRIC)
def _make(m: Machine, call: Invocation) -> Value:
    if not call.last_name[:1].isupper():
        return dataflow.compute(m, call.values, Kind.DATA)
    if call.last_name != "MetricCollection":
        is_synced = not call.open and call.get(None, *_OPTIONS) is None
        return m.new(Kind.METRIC, call.name) if is_synced else m.unknown()
    members = [each for each in leaves(m, call.values) if each.kind is Kind.METRIC]
    collection = m.new(Kind.METRIC, call.name) if members else m.unknown()
    collection.held = members
    return collection


@method(Kind.METRIC, "clone")
def _clone(m: Machine, metric: Obj, call: Invocation) -> Value:
    copy = m.new(Kind.METRIC, metric.maker)
    copy.state.update(metric.state)
    return copy


@method(Kind.METRIC, "to cuda cpu")
def _move(m: Machine, metric: Obj, call: Invocation) -> Value:
    device = devices.destination(call)
    if device is not None and not devices.is_dtype(device):
        devices.place(m, device, lambda moved: m.set_state(metric, State.DEVICE, moved))
    return metric


@method(Kind.METRIC, "compute")
def _compute(m: Machine, metric: Obj, call: Invocation) -> Value:
    parts = _with_members(metric)
    is_cached = any(m.state(each, State.COMPUTED) == TRUE for each in parts)
    for each in parts:
        m.set_state(each, State.COMPUTED, TRUE)
    if m.here.process.group is None:
        return m.data()
    if not is_cached and State.ESCAPED not in metric.state:
        groups.hidden_collective(m, "all_gather", "a metric's `compute`")
    return groups.agreed(m)


@method(Kind.METRIC, "update forward __call__ reset")
def _update(m: Machine, metric: Obj, call: Invocation) -> Value:
    for each in _with_members(metric):
        m.set_state(each, State.COMPUTED, None)
    return _any_method(m, metric, call)


@special(Kind.METRIC, "__getitem__")
@method(Kind.METRIC, "items values")
def _hand_out(m: Machine, collection: Obj, call: Invocation) -> Value:
    """The program may compute the members itself, or stop them from gathering."""
    m.set_state(collection, State.ESCAPED, TRUE)
    return m.data()


@method(Kind.METRIC, ANY_METHOD)
def _any_method(m: Machine, metric: Obj, call: Invocation) -> Value:
    return dataflow.compute(m, call.values, Kind.DATA)


def _with_members(metric: Obj) -> list[Obj]:
    return [metric, *(each for held in metric.held for each in objects(held))]
