"""accelerate's `Accelerator`, as it acts on DDP."""

from __future__ import annotations

from collections.abc import Iterator

from ...interpreter.branching import on_each
from ...interpreter.heap import sequence
from ...interpreter.invocation import Invocation
from ...interpreter.library import Body
from ...interpreter.machine import Machine
from ...interpreter.ranking import known_by_rank
from ...interpreter.spreads import live
from ...syntax import nodes as ir
from ...timeline.events import Cuda, Framework, Loss, Opaque
from ...timeline.facts import ProcessState, Spread, State
from ...timeline.ranks import RANK, WORLD_SIZE
from ...timeline.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    External,
    Kind,
    Obj,
    Value,
    alternatives,
    join,
    known,
    objects,
    options,
)
from ..python.paths import Turns
from ..registry import ANY_METHOD, attributes, context, function, method
from ..side_effects import result_is_lost
from ..tables.calls import Meaning
from ..tables.collectives import OF_ACCELERATOR
from . import devices, groups, replicas

_BY_RANK = {
    "is_main_process": (True, False),
    "is_local_main_process": (True, False),
    "is_last_process": (False, True),
    "process_index": RANK,
    "local_process_index": RANK,
    "num_processes": WORLD_SIZE,
    "use_distributed": (True, True),
}
_SETTINGS = ("sync_gradients", "state", "mixed_precision", "distributed_type", "scaler")
_PLUGINS = {"fsdp_plugin": "FSDP", "deepspeed_plugin": "DEEPSPEED"}
"""Each with its member of `DistributedType`."""


def build(m: Machine, call: Invocation) -> Obj:
    launch = m.here.process.launch
    is_forked_rank = launch is not None and launch.launcher.name == "notebook_launcher"
    wants_gpu = known(call.get(None, "cpu") or FALSE) is False
    if is_forked_rank and wants_gpu:
        m.emit(Cuda("chooses its GPU", uses=True))
    if launch is not None and launch.launcher.package == "accelerate":
        # From here on a rank has a share of the cores, or works on its GPU.
        m.configure(ProcessState.THREADS, m.data())
    if launch is not None or not m.entry.source.is_notebook:  # A kernel is one process.
        groups.join(m, framework=Framework.ACCELERATE)
    accelerator = m.new(Kind.ACCELERATOR, call.name)
    accelerator.attrs["device"] = devices.best_device(m, wants_gpu)
    arms = [
        (when, Const(backend))
        for name, backend in _PLUGINS.items()
        for when, plugin in options(call.get(None, name))
        if objects(plugin)
    ]
    if backends := join(arms, m.tick()):
        accelerator.state[State.FULLY_SHARDED] = backends
    # Its handlers of keyword arguments may switch the broadcast of buffers off.
    accelerator.exact = not call.open and call.get(None, "kwargs_handlers") is None
    return accelerator


@attributes(Kind.ACCELERATOR)
def _attribute(m: Machine, accelerator: Obj, name: str) -> Value | None:
    if name in _BY_RANK:
        return known_by_rank(m, _BY_RANK[name])
    return m.unknown() if name in _SETTINGS else None


@method(Kind.ACCELERATOR, "prepare prepare_model prepare_data_loader prepare_optimizer")
def _prepare(m: Machine, accelerator: Obj, call: Invocation) -> Value:
    is_for_evaluation = call.get(None, "evaluation_mode") == TRUE

    def prepared(given: Value) -> Value:
        if isinstance(given, Obj) and given.kind is Kind.LOADER:
            groups.note_escape(m, [given])
            m.set_state(given, State.SHARDS, TRUE)
            if live(m, given.attrs.get("shuffle")) == [TRUE]:
                m.set_state(given, State.SYNCS_SHUFFLE, TRUE)
        if isinstance(given, Obj) and given.kind is Kind.MODEL and not is_for_evaluation:
            is_ddp = State.FULLY_SHARDED not in accelerator.state
            # It wraps a model only if some parameter is trained.
            is_sure = is_ddp and accelerator.exact and State.FROZEN not in given.state
            maker = replicas.DDP if is_sure else accelerator.maker
            return replicas.wrap_for_framework(m, given, maker, broadcasts=is_sure)
        return given

    m.emit(Opaque())
    results = [on_each(m, each, prepared) for each in call.args]
    return results[0] if len(results) == 1 else sequence(m, results, Kind.TUPLE)


@method(Kind.ACCELERATOR, "unwrap_model")
def _unwrap(m: Machine, accelerator: Obj, call: Invocation) -> Value:
    def inner(model: Value) -> Value:
        is_wrapper = isinstance(model, Obj) and model.kind is Kind.REPLICA
        return m.attribute(model, "module") if is_wrapper else model

    return on_each(m, call.get(0, "model") or m.unknown(), inner)


@method(Kind.ACCELERATOR, "backward")
def _backward(m: Machine, accelerator: Obj, call: Invocation) -> None:
    m.call_method(call.get(0, "loss") or m.data(), "backward")


@method(Kind.ACCELERATOR, " ".join(OF_ACCELERATOR))
def _communicate(m: Machine, accelerator: Obj, call: Invocation) -> Value:
    event = groups.hidden_collective(m, OF_ACCELERATOR[call.name], f"`{call.name}`")
    event.output = call.get(0, "tensor") if call.name == "reduce" else None
    if event.operation != "barrier" and call.args and result_is_lost(m):
        event.loss = Loss.DROPPED
    return groups.agreed(m)


@function(Meaning.ACCELERATE_COLLECTIVE)
def _utility(m: Machine, call: Invocation) -> Value:
    name = call.last_name
    event = groups.hidden_collective(m, OF_ACCELERATOR.get(name, name), f"`{name}`")
    if name.startswith("gather") and call.args and result_is_lost(m):
        event.loss = Loss.DROPPED
    if name.startswith("broadcast") and call.args:
        groups.receive(m, call.args[0], Spread.AGREED, as_objects=name != "broadcast")
        return call.args[0]
    return groups.agreed(m)


@method(Kind.ACCELERATOR, "clip_grad_norm_ clip_grad_value_")
def _clip(m: Machine, accelerator: Obj, call: Invocation) -> Value:
    return m.invoke(External(f"torch.nn.utils.{call.name}"), call)


@method(Kind.ACCELERATOR, "save_state get_state_dict")
def _save(m: Machine, accelerator: Obj, call: Invocation) -> Value:
    backends = set(map(known, alternatives(m.state(accelerator, State.FULLY_SHARDED))))
    if backends.difference(_ruled_out(m.here.frame.statement)):
        groups.hidden_collective(m, call.name, f"`{call.name}` of a sharded model")
    return m.data()


@method(Kind.ACCELERATOR, "save")
def _save_object(m: Machine, accelerator: Obj, call: Invocation) -> Value:
    given = (call.get(0, "obj") or m.data(), call.get(1, "f") or m.data())
    groups.on_first_rank(m, lambda: m.call(External("torch.save"), *given))
    return NONE


def _ruled_out(statement: ir.Stmt | None) -> Iterator[str]:
    """The backends that the tests of `distributed_type` around a statement have excluded."""
    while statement is not None:
        block, statement = statement.block, statement.block.owner
        match statement:
            case ir.If(
                test=ir.Operation(op="==" | "!=" as op, operands=[_, ir.Attribute() as named])
            ):
                if (block is statement.body) == (op == "!="):
                    yield named.name


@method(Kind.ACCELERATOR, "main_process_first local_main_process_first")
def _main_first(m: Machine, accelerator: Obj, call: Invocation) -> Value:
    return m.new(Kind.MAIN_FIRST, call.name)


@context(Kind.MAIN_FIRST)
def _with_main_first(m: Machine, manager: Obj, body: Body) -> None:
    groups.hidden_collective(m, "barrier", f"`{manager.maker}`")
    m.notes(Turns).depth += 1
    body(NONE)
    m.notes(Turns).depth -= 1
    m.emit(Opaque())  # The other ranks have waited for rank 0 to get here.


@method(Kind.ACCELERATOR, "join_uneven_inputs")
def _join(m: Machine, accelerator: Obj, call: Invocation) -> Value:
    if (group := m.here.process.group) is not None:
        group.allows_uneven_inputs = True
    return m.data()


@method(Kind.ACCELERATOR, "on_main_process on_local_main_process")
def _on_main(m: Machine, accelerator: Obj, call: Invocation) -> Value:
    return groups.first_rank_only(m, call.get(0, "function") or m.unknown())


@method(Kind.ACCELERATOR, ANY_METHOD)
def _any_method(m: Machine, accelerator: Obj, call: Invocation) -> Value:
    return m.data()
