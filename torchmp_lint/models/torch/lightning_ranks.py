"""What Lightning's Trainer, modules and Fabric know of the rank, and where they communicate."""

from __future__ import annotations

from ...interpreter.branching import on_each
from ...interpreter.heap import sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.ranking import known_by_rank
from ...syntax import nodes as ir
from ...timeline.events import Collective, Loss, Opaque
from ...timeline.facts import LibraryGlobal, Spread, State
from ...timeline.ranks import Ranks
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
    known,
    objects,
)
from ..registry import member, method
from ..side_effects import result_is_lost
from ..tables.collectives import LIGHTNING_BY_RANK, OF_LIGHTNING
from . import groups, replicas, tensors
from .devices import CUDA

MODULE, FABRIC, STRATEGY = "lightning.LightningModule", "lightning.Fabric", "lightning.Strategy"
_OF_MODULE = "lightning.LightningModule.*"
"""The maker of a module's method, which is an object so that other models do not get it."""
ALONE = LibraryGlobal("lightning.SingleDeviceStrategy")
"""Whether the Trainer that is running has one device, though its process may be a rank."""


def has_peers(m: Machine) -> bool:
    return m.here.process.group is not None and m.setting(ALONE) != TRUE


def attribute(m: Machine, owner: Obj, name: str) -> Value | None:
    """Of a Trainer, a LightningModule, a Fabric or a strategy."""
    if name in LIGHTNING_BY_RANK:
        return known_by_rank(m, LIGHTNING_BY_RANK[name])
    if not has_peers(m) or _is_lone(owner):
        return None
    if name == "strategy" and owner.maker != MODULE:
        return m.new(Kind.DATA, STRATEGY)
    if name == "log_dir" and owner.kind is Kind.TRAINER:
        groups.hidden_collective(m, "broadcast", "`trainer.log_dir`")
        return m.data()
    if name in ("log", "log_dict", "all_gather") and owner.maker == MODULE:
        bound = m.new(Kind.DATA, _OF_MODULE)
        bound.member_of = (m.new(Kind.DATA, _OF_MODULE), name)
        return bound
    return None


@member(_OF_MODULE, "log log_dict")
def _log(m: Machine, module: Obj, call: Invocation) -> Value:
    is_for_all = not call.open and call.get(None, "rank_zero_only") in (None, FALSE)
    is_synced = known(call.get(None, "sync_dist")) is True
    if is_synced and is_for_all and call.get(None, "sync_dist_group") is None:
        name = f"`{call.name}` with `sync_dist=True`"
        is_deferred = _waits_for_epoch_end(m, call)
        groups.emit_collective(m, Collective("all_reduce", name, is_deferred=is_deferred))
    return NONE


def _waits_for_epoch_end(m: Machine, call: Invocation) -> bool:
    hooks, on_step = {code.name for code, _ in m.here.active}, call.get(None, "on_step")
    if hooks.isdisjoint(("validation_step", "test_step")):
        return "training_step" in hooks and on_step == FALSE
    return on_step in (None, FALSE)


@method(Kind.TRAINER, "save_checkpoint")
@member((_OF_MODULE, FABRIC, STRATEGY), " ".join(OF_LIGHTNING))
def _communicate(m: Machine, owner: Obj, call: Invocation) -> Value | None:
    only_writes = (owner.maker, call.name) == (STRATEGY, "save_checkpoint")
    if has_peers(m) and call.get(None, "group") is None and not (only_writes or _is_lone(owner)):
        event = groups.hidden_collective(m, OF_LIGHTNING[call.name], f"`{call.name}`")
        if call.name in ("all_gather", "broadcast") and result_is_lost(m) and _is_wanted(m, call):
            event.loss = Loss.DROPPED
        if event.operation == "all_reduce":
            groups.set_spread(m, call.args[:1], Spread.AGREED)  # A tensor is reduced in place.
    if call.name in ("save", "load"):
        return None  # In all else it is an unknown call.
    m.emit(Opaque())
    return groups.agreed(m)


def _is_lone(trainer: Obj) -> bool:
    """A rank may make a second Trainer, for one device."""
    return trainer.attrs.get("_devices") == Const(1) and "_strategy" not in trainer.attrs


def _is_wanted(m: Machine, call: Invocation) -> bool:
    """Whether all ranks give it a variable. One side may only send, and a constant only syncs."""
    group, given = m.here.process.group, [each.value for each, _ in call.written[:1]]
    is_on_all = group is not None and group.ranks(m.here.path) is Ranks.ALL
    return is_on_all and any(isinstance(each, ir.Name | ir.Attribute) for each in given)


@member(FABRIC, "seed_everything")
def _seed(m: Machine, fabric: Obj, call: Invocation) -> Value:
    return m.invoke(External("lightning.seed_everything"), call)


@member(FABRIC, "rank_zero_first")
def _rank_zero_first(m: Machine, fabric: Obj, call: Invocation) -> Value:
    return m.new(Kind.MAIN_FIRST, call.name)


@member(FABRIC, "to_device")
def _to_device(m: Machine, fabric: Obj, call: Invocation) -> Value | None:
    given, device = call.get(0, "obj"), fabric.attrs.get("device")
    if given is None or device is None or CUDA not in alternatives(device):
        return None
    if objects(given, Kind.MODEL, Kind.TENSOR):
        return m.call_method(given, "to", device)
    return tensors.placed(m, m.data(), device)


@member(FABRIC, "setup setup_module setup_optimizers setup_dataloaders")
def _set_up(m: Machine, fabric: Obj, call: Invocation) -> Value:
    """It hands back what it is given, in wrappers that act alike."""

    def prepared(given: Value) -> Value:
        if isinstance(given, Obj) and given.kind is Kind.LOADER:
            groups.note_escape(m, [given])
            m.set_state(given, State.SHARDS, TRUE)
        if isinstance(given, Obj) and given.kind is Kind.MODEL and m.here.process.group:
            # The strategy may switch the broadcast of buffers off.
            wrapped = replicas.wrap_for_framework(m, given, FABRIC, broadcasts=False)
            # Its wrapper sends the model's other methods through `forward`.
            groups.note_escape(m, [wrapped] if isinstance(wrapped, Obj) else [])
            return wrapped
        return given

    m.emit(Opaque())
    results = [on_each(m, each, prepared) for each in call.args] or [m.unknown()]
    return results[0] if len(results) == 1 else sequence(m, results, Kind.TUPLE)
