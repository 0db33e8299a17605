"""The wrappers that keep a model's replicas together: DDP and FSDP."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...interpreter.heap import storages_in
from ...interpreter.invocation import Invocation
from ...interpreter.library import Body
from ...interpreter.machine import Machine
from ...interpreter.spreads import live, spread_of
from ...timeline.events import Crash, Forward, Read, Share, Wrap
from ...timeline.facts import Spread, State, Tag
from ...timeline.path_conditions import Condition
from ...timeline.values import (
    FALSE,
    NONE,
    TRUE,
    VAGUE,
    Const,
    Kind,
    Mark,
    Obj,
    Value,
    known,
    marks,
    objects,
)
from ..registry import attributes, context, function, method
from ..tables.calls import Meaning
from ..tables.collectives import WRAPPER_ATTRIBUTES, WRAPPER_PREFIXES
from . import groups

DDP = "torch.nn.DistributedDataParallel"
_SYNC = "require_backward_grad_sync"
_BROADCASTS = "broadcast_buffers"
_RETURN_SELF = "train eval to cuda cpu half float bfloat16 requires_grad_"


@dataclass
class _Managers:
    made_under: dict[Obj, Condition] = field(default_factory=dict)


@function(Meaning.REPLICA)
def wrap(m: Machine, call: Invocation) -> Value:
    inner = call.get(0, "module") or m.data()
    for unknown in objects(inner, *VAGUE):
        m.call_method(unknown, "parameters")  # This shows it to be a model.
    storages = storages_in(m, [inner])
    is_sharded = call.last_name == "FullyShardedDataParallel"
    is_moved = is_sharded or call.open or call.get(1, "device_ids") is not None
    _leave_shared_memory(m, storages, is_moved=is_moved)
    if (group := m.here.process.group) is None:
        return inner
    replica = m.new(Kind.REPLICA, call.name, Tag.SHARDED if is_sharded else None)
    switches = [call.get(3, _BROADCASTS), call.get(None, "forward_sync_buffers")]
    broadcasts = not call.open and all(each in (None, TRUE) for each in switches)
    replica.attrs.update({"module": inner, _SYNC: TRUE, _BROADCASTS: TRUE if broadcasts else FALSE})
    if not groups.is_default(m, subgroup := call.get(None, "process_group")):
        replica.attrs["process_group"] = subgroup or NONE
    event = Wrap("wrap", "the constructor of DDP", replica=replica, storages=storages)
    event.is_on_default_group = not (
        is_sharded or call.open or call.get(None, "process_group", "device_mesh", "init_sync")
    )
    replica.state[State.WRAPPED] = Mark(m.emit(event))
    if call.open or call.get(None, "process_group", "device_mesh") is not None:
        groups.note_escape(m, [replica])
    group.replicas.append(replica)
    return replica


def wrap_for_framework(m: Machine, model: Obj, maker: str, *, broadcasts: bool) -> Value:
    return wrap(m, Invocation([model], {_BROADCASTS: Const(broadcasts)}, name=maker))


def _leave_shared_memory(m: Machine, storages: frozenset[Obj], *, is_moved: bool) -> None:
    """Ranks that meant to share keep equal by themselves. Others would each apply every step."""
    for storage in storages:
        causes = marks(m.state(storage, State.SHARED), m.here.path)
        if is_moved or any(isinstance(each, Share) for each in causes):
            m.set_state(storage, State.SHARED, None)


@attributes(Kind.REPLICA)
def _of_model(m: Machine, replica: Obj, name: str) -> Value:
    """FSDP, DeepSpeed and Fabric forward it. DDP raises, and the run goes on as if it had not."""
    if name == "__class__" and replica.maker == DDP:
        cls = m.data()
        cls.attrs["__name__"] = Const(DDP.rpartition(".")[2])
        return cls
    is_missing = not (name in WRAPPER_ATTRIBUTES or name.startswith(WRAPPER_PREFIXES))
    if is_missing and replica.maker == DDP and name not in m.imports.changing:
        m.emit(Crash(f"the DDP wrapper has no `{name}`", needs_ranks=True))
    elif is_missing and replica.maker.startswith("accelerate."):
        groups.note_escape(m, [replica])  # If that works, the wrapper is not DDP's.
    return m.attribute(replica.attrs["module"], name)


@method(Kind.REPLICA, _RETURN_SELF)
def _pass_on(m: Machine, replica: Obj, call: Invocation) -> Value:
    m.invoke(m.attribute(replica.attrs["module"], call.name), call)
    return replica


@method(Kind.REPLICA, "register_buffer register_parameter register_module add_module")
def _register(m: Machine, replica: Obj, call: Invocation) -> Value:
    if isinstance(name := known(call.get(0, "name")), str) and name != "module":
        m.set_attribute(replica, name, call.get(1, "tensor", "param", "module") or m.data())
    return NONE


@method(Kind.REPLICA, "state_dict clip_grad_norm_")
def _gather_shards(m: Machine, replica: Obj, call: Invocation) -> Value:
    if replica.tag is Tag.SHARDED:
        groups.hidden_collective(m, call.name, f"FSDP's `{call.name}`", replica)
    if call.name == "clip_grad_norm_":
        return groups.agreed(m, Kind.TENSOR)
    return m.invoke(m.attribute(replica.attrs["module"], call.name), call)


@method(Kind.REPLICA, "__call__ forward")
def _forward(m: Machine, replica: Obj, call: Invocation) -> Value:
    model = replica.attrs["module"]
    if replica.tag is Tag.SHARDED:
        groups.hidden_collective(m, "forward", "the forward pass of an FSDP model", replica)
    may_sync = live(m, replica.attrs[_SYNC]) != [FALSE]
    has_buffers = replica.attrs[_BROADCASTS] == TRUE and replica.tag is None and _has_buffers(model)
    has_buffers &= replica.attrs.get("require_forward_param_sync") != FALSE
    has_buffers &= "process_group" not in replica.attrs
    forward = m.emit(Forward(replica, m.here.grad_enabled, may_sync, has_buffers))
    forward.has_own_data = spread_of(m, call.values) >= Spread.VARYING
    if forward.has_gradients and may_sync:
        m.set_state(replica, State.AWAITS_BACKWARD, Mark(forward))
    events, first = m.here.process.events, len(m.here.process.events)
    result = m.invoke(model, call)
    forward.reads = frozenset(each for each in events[first:] if isinstance(each, Read))
    return result


def _has_buffers(model: Value) -> bool:
    """Whether it has one however the program is run. A choice among layers proves nothing."""
    pending, seen = [model], set()
    while pending:
        each = pending.pop()
        if isinstance(each, Obj) and each.kind is Kind.MODEL and each not in seen:
            if each.state.get(State.HAS_BUFFER) == TRUE:
                return True
            seen.add(each)
            pending += (*each.attrs.values(), *each.items.values())
    return False


@method(Kind.REPLICA, "no_sync")
def _no_sync(m: Machine, replica: Obj, call: Invocation) -> Value:
    manager = m.new(Kind.NO_SYNC)
    manager.held = [replica]
    m.notes(_Managers).made_under[manager] = m.here.path
    return manager


@context(Kind.NO_SYNC)
def _without_sync(m: Machine, manager: Obj, body: Body) -> None:
    replica = objects(manager.held[0])[0]
    before = replica.attrs[_SYNC]
    # The program may have chosen between this manager and another.
    is_certain = m.notes(_Managers).made_under[manager] <= m.here.path
    m.store.set(replica, replica.attrs, _SYNC, FALSE if is_certain else m.data())
    body(manager)
    m.store.set(replica, replica.attrs, _SYNC, before)


@method(Kind.REPLICA, "join")
def _join(m: Machine, replica: Obj, call: Invocation) -> Value:
    if (group := m.here.process.group) is not None:
        group.allows_uneven_inputs = True
    return m.data()


@function(Meaning.FULLY_SHARD)
def _fully_shard(m: Machine, call: Invocation) -> Value:
    model = call.get(0, "module") or m.data()
    for each in objects(model, Kind.MODEL):
        m.set_state(each, State.FULLY_SHARDED, TRUE)
    return model


@method(Kind.TENSOR, "full_tensor")
def _full_tensor(m: Machine, tensor: Obj, call: Invocation) -> Value:
    groups.note_gathering(m, [tensor], "`full_tensor`")
    return groups.agreed(m, Kind.TENSOR)


@function(Meaning.STATE_OPTIONS)
def _state_options(m: Machine, call: Invocation) -> Value:
    options = m.new(Kind.DATA, call.name)
    options.attrs.update(call.kwargs.items())
    return options


@function(Meaning.FULL_STATE)
def _full_state(m: Machine, call: Invocation) -> Value:
    options = objects(call.get(None, "options"))
    if any(each.attrs.get("full_state_dict") == TRUE for each in options):
        groups.note_gathering(m, call.values[:1], f"`{call.last_name}`")
    return m.data()
