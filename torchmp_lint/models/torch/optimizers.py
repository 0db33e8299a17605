"""`torch.optim`. An optimizer belongs to whatever supplied its parameters."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...interpreter import dataflow
from ...interpreter.heap import (
    any_entry,
    element,
    leaves,
    many,
    mapping,
    storages_in,
    worth_keeping,
)
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.spreads import spread_of
from ...settings.launchers import Start
from ...timeline.events import Change, Cuda, Event, Send, Step
from ...timeline.facts import ProcessState, Spread, State
from ...timeline.values import (
    ANY_KEY,
    NONE,
    NOTHING,
    SEQUENCES,
    TRUE,
    External,
    Kind,
    Obj,
    Value,
    alternatives,
    known,
    objects,
)
from ..registry import ANY_METHOD, attributes, function, method
from ..tables import torch_api as api
from ..tables.calls import Meaning
from ..tables.collectives import ZERO_OPTIMIZER
from . import groups, memory
from .devices import may_have_cuda

_INFINITIES = [External(f"{library}.inf") for library in ("math", "numpy", "torch")]


@function(Meaning.OPTIMIZER)
def _build(m: Machine, call: Invocation) -> Value:
    optimizer = m.new(Kind.OPTIMIZER, call.name)
    _initialise(m, optimizer, call)
    return optimizer


@method(Kind.OPTIMIZER, "__init__ add_param_group")
def _initialise(m: Machine, optimizer: Obj, call: Invocation) -> None:
    given = call.get(0, "params", "param_group")
    if given is not None and call.name != "add_param_group":
        given = m.as_list(given)
    take_parameters(m, optimizer, [given] if given else [])
    _list_parameters(m, given)
    if known(call.get(2, "momentum")) and optimizer.maker.endswith("SGD"):
        m.set_state(optimizer, State.MOMENTUM, TRUE)


def _list_parameters(m: Machine, given: Value | None) -> None:
    """torch puts a list in the place of each group's generator, in the caller's own dictionary."""
    listed = [element(m, each) for each in objects(given, *SEQUENCES)]
    for group in (each for value in (given, *listed) for each in objects(value, Kind.DICT)):
        for parameters in objects(group.items.get("params")):
            # One that is written in the group has no other use, so this holds on every path.
            if parameters.is_used_up and parameters.site.statement is group.site.statement:
                m.store.update(parameters, tag=None)


def take_parameters(m: Machine, optimizer: Obj, values: list[Value]) -> None:
    tensors = [each for each in leaves(m, values) if each.kind is Kind.TENSOR]
    for tensor in tensors:
        m.store.update(tensor, trainable=True)
    taken = dataflow.tensor_storages(m, tensors)
    m.store.update(optimizer, aliases=taken | (optimizer.aliases or NOTHING))


@attributes(Kind.OPTIMIZER)
def _attribute(m: Machine, optimizer: Obj, name: str) -> Value | None:
    if name == "param_groups":
        tensor = memory.parameter_view(m, optimizer.aliases or frozenset())
        group = mapping(m, {"params": many(m, tensor)})
        any_entry(m, group, m.data())
        return many(m, group)
    if name == "state":
        # The state exists from the start, whichever branch or process first asks for it.
        state, one = m.new(Kind.DICT), m.new(Kind.DICT)
        any_entry(m, state, one)
        state.born = one.born = optimizer.born
        one.exact = False
        return m.store.remember(optimizer, optimizer.attrs, "state", state)
    return m.data() if name == "defaults" else None


@method(Kind.OPTIMIZER, "share_memory")
def _share(m: Machine, optimizer: Obj, call: Invocation) -> None:
    m.set_state(optimizer, State.OPTIMIZER_STATE_SHARED, TRUE)


@method(Kind.OPTIMIZER, "step")
def _step(m: Machine, optimizer: Obj, call: Invocation) -> Value:
    def run() -> Value:
        for closure in call.values[:1]:
            record, m.here.stepping = m.here.stepping, None
            if closure != NONE:
                m.call(closure)
            m.here.stepping = record
        if optimizer.maker.rpartition(".")[2] in api.PROBING_OPTIMIZERS and may_have_cuda(m):
            m.emit(Cuda("initialises CUDA, even for CPU parameters", False, by_optimizer=True))
        if m.here.stepping is not None:
            m.here.stepping()
        return m.data()

    return stepping(m, optimizer, run)


def stepping(m: Machine, optimizer: Obj, run: Callable[[], Value]) -> Value:
    """Run a `step` method. All its writes are one step, at the line of the outermost call."""
    if m.here.stepping is not None:
        return run()
    site, loops, path = m.site, m.here.loops, m.here.path
    storages = optimizer.aliases or frozenset()
    recorded = False

    def record() -> None:
        nonlocal recorded
        if not recorded:
            recorded = True
            dataflow.device_of(m, storages)
            memory.parallel(m, "a step", storages)
            step = Step(storages, optimizer=optimizer, private_state=_private_state(m, optimizer))
            dataflow.access(m, step)
            step.site, step.loops, step.path = site, loops, path
            groups.note_update(m, Change.STEP, storages)
            if optimizer.maker == ZERO_OPTIMIZER:
                groups.hidden_collective(m, "step", "a sharded optimizer's `step`")

    m.here.stepping = record
    result = run()
    m.here.stepping = None
    record()
    return result


def _always_shares(cause: Event) -> bool:
    """Arguments are shared by pickling only if the worker is not forked."""
    if not isinstance(cause, Send) or cause.launch is None or cause.is_task:
        return True
    return all(start in (Start.SPAWN, Start.FORKSERVER) for _, start in cause.launch.starts)


def _private_state(m: Machine, optimizer: Obj) -> str:
    keys = api.OPTIMIZER_STATE.get(optimizer.maker.rpartition(".")[2], ())
    if State.MOMENTUM in optimizer.state:
        keys = ("momentum_buffer",)
    moments = alternatives(m.setting(ProcessState.UNKNOWN_SHARED_AT))
    if State.OPTIMIZER_STATE_SHARED in optimizer.state or any(
        (known(each) or 0) > optimizer.born for each in moments
    ):
        return ""
    states = [
        one for state in objects(optimizer.attrs.get("state")) for one in objects(element(m, state))
    ]
    shared = {
        key
        for one in states
        for key, value in one.items.items()
        if any(map(_always_shares, dataflow.sharing(m, objects(value)).values()))
        or not objects(value, Kind.TENSOR)
    }
    if any(objects(one.items.get("step"), Kind.TENSOR) for one in states):
        keys += ("step",)
    return next((key for key in keys if key not in shared and ANY_KEY not in shared), "")


@method(Kind.OPTIMIZER, ANY_METHOD)
def _any_method(m: Machine, optimizer: Obj, call: Invocation) -> Value:
    if call.name == "consolidate_state_dict":
        groups.hidden_collective(m, call.name, f"`{call.name}`")
    return m.data()


@function(Meaning.SCHEDULER)
def _scheduler(m: Machine, call: Invocation) -> Value:
    scheduler = m.new(Kind.DATA, call.name)
    scheduler.held = worth_keeping(call.values)
    return scheduler


def step_scheduler(m: Machine, scheduler: Obj, call: Invocation) -> None:
    storages = storages_in(m, [each for v in scheduler.held for each in objects(v, Kind.OPTIMIZER)])
    is_local = spread_of(m, call.values) is Spread.LOCAL
    by_metric = scheduler.maker.endswith(".ReduceLROnPlateau")
    groups.note_update(m, Change.SCHEDULE, storages, is_local and by_metric)


@function(Meaning.CLIP_GRADIENTS)
def _clip(m: Machine, call: Invocation) -> Value:
    if call.last_name.startswith("clip_grad_norm"):
        groups.note_gathering(m, call.values[:1], f"`{call.last_name}`")
    limit = call.get(1, "max_norm")
    # With no limit it only measures the norm.
    if known(limit) != math.inf and limit not in _INFINITIES:
        groups.note_update(m, Change.CLIP, storages_in(m, call.values[:1]))
    return m.new(Kind.TENSOR)
