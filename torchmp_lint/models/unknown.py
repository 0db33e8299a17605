"""Calls that cannot be resolved. They are harmless, unless torch's own names say what they are."""

from __future__ import annotations

import re
from functools import partial

from ..interpreter import dataflow
from ..interpreter.heap import (
    contents,
    entries,
    leaves,
    origin_of_unpacked,
    storages_in,
    worth_keeping,
)
from ..interpreter.inheritance import changed
from ..interpreter.invocation import Invocation
from ..interpreter.library import Body
from ..interpreter.machine import Machine
from ..interpreter.spreads import of_metadata
from ..syntax import nodes as ir
from ..timeline.events import FileRead, LibraryCall, Opaque, SetEpoch, Wait, WaitFor
from ..timeline.facts import Item, ProcessState, Spread, State, Tag, Whole
from ..timeline.values import (
    CONTAINERS,
    NONE,
    NOTHING,
    VAGUE,
    Bound,
    Const,
    Function,
    Kind,
    Method,
    Obj,
    Value,
    alternatives,
    known,
    objects,
)
from . import refusals, threads
from .processes import channels, launching
from .python import constants, files, paths
from .registry import ANY_MAKER, MEMBERS, attributes, context, function, special
from .side_effects import note_attribute, note_method, result_is_dropped
from .tables import torch_api as api
from .tables.calls import (
    BLOCKING_METHODS,
    CHANGING_METHODS,
    HARMLESS_METHODS,
    LOGGING_METHODS,
    ONLY_OBSERVE,
    Meaning,
)
from .tables.names import gives_a_value, is_wrapper, makes_preprocessor, may_name_layer
from .torch import (
    batches,
    devices,
    groups,
    lightning_ranks,
    memory,
    optimizers,
    ready_made,
    tensors,
)
from .torch.operations import with_its_graph

_OPTIMIZER_METHODS = ("step", "zero_grad", "share_memory")
_WRITE_TO_FILE = ("print", "dump", "safe_dump")
_MOVES = ("to", "cuda", "cpu")
_INFERS = re.compile(r"inference|no_grad|\beval(?:_mode)?$")
"""A library's context manager of such a name is taken to turn autograd off."""


def call_outside(m: Machine, call: Invocation, *, plain: bool) -> Value:
    """A call of code outside the project. Its result may keep what it was given."""
    given = leaves(m, call.values)
    if plain:
        is_numeric = call.name.startswith(("numpy.", "math."))
        result = dataflow.compute(m, call.values, Kind.DATA, differentiable=not is_numeric)
        for handle in given:
            if handle.kind is Kind.FILE:
                if call.last_name not in _WRITE_TO_FILE:
                    m.emit(FileRead(handle))
                paths.note_data(m, handle, call.values)
    else:
        m.emit(Opaque(storages_in(m, given), _functions_among(call.values)))
        result = dataflow.derived(m, given, Kind.UNKNOWN)
        result.origin |= origin_of_unpacked(m, call)
        result.spread = of_metadata(result.spread)
        groups.note_escape(m, () if call.name in ONLY_OBSERVE else given)
        if result_is_dropped(m):
            # It may be another library's collective, which works in place.
            local = [each for v in call.args for each in objects(v) if each.spread is Spread.LOCAL]
            groups.set_spread(m, local, Spread.VARYING)
    result.maker, result.never_none = call.name, gives_a_value(call.name)
    result.tag = Tag.PREPROCESSOR if makes_preprocessor(call.name) else None
    if not plain or call.last_name[:1].isupper() or call.last_name == "fromkeys":
        is_table = call.name.startswith("pandas.")
        result.held = worth_keeping(_cells(m, call.values) if is_table else call.values)
    if call.name.startswith("torchvision.datasets."):
        result.attrs |= {k: v for k, v in call.kwargs.items() if k in api.DATASET_TRANSFORMS}
    if not call.last_name[:1].isupper():
        # What a function makes of a tensor may be anything, and on any device.
        result.held = [each for each in result.held if not _is_loose_tensor(each)]
    return result


def _cells(m: Machine, values: list[Value], depth: int = 2) -> list[Value]:
    """A table copies them out of the dictionaries and lists that it is given."""
    found = []
    for each in (option for value in values for option in alternatives(value)):
        is_opened = depth and objects(each, *CONTAINERS)
        found += _cells(m, contents(m, each), depth - 1) if is_opened else [each]
    return found


def _functions_among(values: list[Value]) -> frozenset[Function]:
    code = (each.function if isinstance(each, Bound) else each for each in values)
    return frozenset(each for each in code if isinstance(each, Function))


def _is_loose_tensor(value: Value) -> bool:
    return any(State.DEVICE in each.state for each in objects(value)) and all(
        each.kind in (Kind.TENSOR, *VAGUE)
        and not any(map(dataflow.is_watched, each.aliases or (each,)))
        for each in objects(value)
    )


@function(Meaning.LIBRARY_OBJECT)
def _library_object(m: Machine, call: Invocation) -> Value:
    made = call_outside(m, call, plain=False)
    assert isinstance(made, Obj)
    _call_member(m, made, "__init__", call)
    return made


def _call_member(m: Machine, receiver: Obj, name: str, call: Invocation) -> Value | None:
    threads.note_use(m, receiver, name, call)
    handler = MEMBERS.get((receiver.maker, name)) or MEMBERS.get((ANY_MAKER, name))
    return None if handler is None else handler(m, receiver, call)


def _subscript(name: str, m: Machine, receiver: Obj, call: Invocation) -> Value | None:
    handler = MEMBERS.get((receiver.maker, name))
    return None if handler is None else handler(m, receiver, call)


for _name in ("__getitem__", "__setitem__"):
    special(Kind.UNKNOWN, _name)(partial(_subscript, _name))


def call_vague(m: Machine, callee: Obj, call: Invocation) -> Value:
    if (result := _call_member(m, callee, "__call__", call)) is not None:
        return result
    ready_made.note_call(m, callee)
    if callee.member_of is not None:
        receiver, name = callee.member_of
        if isinstance(receiver, Obj):
            call.name = name
            note_method(m, receiver, call)
            return call_method(m, receiver, call, callee)
    if callee.kind is Kind.DATA:
        return dataflow.compute(m, [callee, *call.values], Kind.DATA)
    call.name = ""
    if not callee.maker and callee.owner is None:
        m.emit(LibraryCall(""))
    result = call_outside(m, call, plain=False)
    _as_part_of_model(m, callee, result)
    if not callee.maker and _is_called_model(m.here.node):
        device = dataflow.device_of(m, leaves(m, call.args))
        for output in objects(result) if device else ():
            m.set_state(output, State.DEVICE, device)
    return result


def _is_called_model(node: ir.Node) -> bool:
    """A model that an unknown caller supplies is known only by its name."""
    match node:
        case ir.Call(func=ir.Name(id=name) | ir.Attribute(name=name)):
            return name in ("model", "net")
    return False


def _as_part_of_model(m: Machine, callee: Obj, result: Value, method: str = "forward") -> None:
    """Something that a model holds, and that is called, is a layer."""
    for output in objects(result) if may_name_layer(method) else ():
        if State.DEVICE in callee.state and (callee.owner or ready_made.stays_on_device(method)):
            output.state[State.DEVICE] = callee.state[State.DEVICE]
        if callee.owner is not None:
            layer = dataflow.compute(m, [memory.parameter_view(m, frozenset({callee.owner}))])
            output.origin, output.graph = output.origin | layer.origin, output.graph | layer.graph


def call_method(m: Machine, receiver: Obj, call: Invocation, member: Obj) -> Value:
    name = call.name
    paths.note_call(m, call, receiver)
    if (result := _call_member(m, receiver, name, call)) is not None:
        return result
    if receiver.cls is None and (result := constants.of_unknown_text(m, receiver, call)):
        return result
    if name == "set_epoch":
        m.emit(SetEpoch(None))
    if name == "step" and receiver.maker.startswith("torch.optim.lr_scheduler."):
        optimizers.step_scheduler(m, receiver, call)
    if (
        m.imports.has_torch
        and receiver.kind in VAGUE
        and (found := _torch_method(m, receiver, call))
    ):
        batches.note_method(m, receiver, call, found)
        return found
    if result_is_dropped(m) and name not in LOGGING_METHODS:
        changed(m, receiver, Whole.VALUES if name in CHANGING_METHODS else Whole.PERHAPS)
    seconds = _timeout_of(call)
    blocks = name in BLOCKING_METHODS and (not call.args or seconds is not None)
    if receiver.kind is Kind.DATA and blocks:
        m.emit(Wait(_waited_for(name), seconds=seconds))
    if receiver.kind is Kind.DATA or name in HARMLESS_METHODS:
        if (handle := files.path_method(m, receiver, call)) is not None:
            return handle
        if name == "step":
            _step_through(m, call)
        elif name == "sample" and _is_distribution(receiver):
            tensors.draw(m, call)
            return dataflow.compute(m, [receiver], differentiable=False)
        elif name in api.DISTRIBUTION_METHODS and _is_distribution(receiver):
            return dataflow.compute(m, [receiver, *call.values])
        result = dataflow.compute(m, [receiver, *call.values], Kind.DATA)
        if name in ("keys", "nelement"):
            result.spread = of_metadata(result.spread)
        result.tag = Tag.DRAWN if receiver.tag is Tag.DRAWN else None
        result.maker = name if name in ("exists", "is_dir") else ""
        refusals.note_method(m, receiver, call, result)
        return result
    if name == "get_lock":
        return receiver
    if name == "acquire":
        return channels.acquire(m, receiver)
    if name == "release":
        channels.release(m, receiver)
        return m.data()
    if blocks:
        # It may be a handle that the analysis has lost track of.
        if name in ("join", "result"):
            launching.join(m, m.here.process.children, _waited_for(name), call.get(0, "timeout"))
        else:
            m.emit(Wait(_waited_for(name), seconds=seconds))
        return m.unknown()
    result = call_outside(m, call, plain=False)
    for each in objects(result):
        each.origin, each.graph = each.origin | receiver.origin, each.graph | receiver.graph
    if name == "step":
        _step_through(m, call)
    is_on_cuda = receiver.owner is not None and State.DEVICE in receiver.owner.state
    if member.owner or not (is_on_cuda and ready_made.is_helper(m, member, call)):
        _as_part_of_model(m, member if member.owner else receiver, result, name)
    return result


def _is_distribution(value: Obj) -> bool:
    return value.maker.startswith("torch.distributions")


def _timeout_of(call: Invocation) -> float | None:
    """The first argument of `get` may be a key."""
    if call.name in ("wait", "join", "result"):
        return launching.seconds(call.get(0, "timeout"))
    return None if call.args else launching.seconds(call.get(None, "timeout"))


def _waited_for(method: str) -> WaitFor:
    return {"join": WaitFor.EXIT, "result": WaitFor.RESULT}.get(method, WaitFor.OTHER)


def initialise(m: Machine, receiver: Obj, call: Invocation) -> Value:
    """The `__init__` of a base class that is not known. It may keep what it is given."""
    m.store.update(receiver, held=[*receiver.held, *worth_keeping(call.values)])
    if receiver.kind is Kind.UNKNOWN:
        groups.note_escape(m, leaves(m, call.values))
    for section in objects(call.get(0), Kind.DICT) if receiver.maker == "builtins.dict" else ():
        # A subclass of `dict` that is given configuration is there to offer it as attributes.
        for key, value in entries(m, section) if section.tag is Tag.CONFIGURATION else ():
            m.store.set(receiver, receiver.items, Item(key), value)
            if receiver.cls is not None and receiver.cls.find(str(key)) is None:
                m.store.set(receiver, receiver.attrs, key, value)
    if is_wrapper(receiver.maker) and (inner := call.get(0, "env")) is not None:
        m.set_attribute(receiver, "env", inner)
    _call_member(m, receiver, "__init__", call)
    return NONE


@attributes(*VAGUE)
def _attribute(m: Machine, owner: Obj, name: str) -> Value | None:
    if name in api.DISTRIBUTION_TENSORS and _is_distribution(owner):
        return dataflow.derived(m, [owner], Kind.TENSOR)
    if name in api.OUTPUT_TENSORS and owner.graph and owner.maker == ready_made.OUTPUT:
        return dataflow.compute(m, [owner])
    if name in ("shape", "data") and owner.graph:
        detached = dataflow.derived(m, [owner], owner.kind)
        detached.graph, detached.view_of = NOTHING, owner if name == "data" else None
        if name == "shape":
            detached.spread = of_metadata(detached.spread)
        if name == "data" and State.DEVICE in owner.state:
            detached.state[State.DEVICE] = owner.state[State.DEVICE]
        return m.store.remember(owner, owner.attrs, name, detached)
    if owner.maker in (lightning_ranks.FABRIC, lightning_ranks.STRATEGY):
        return lightning_ranks.attribute(m, owner, name)
    if name == "parent" and owner.text:
        folder = dataflow.derived(m, [owner])
        folder.text = paths.folder_of(m, owner)
        return folder
    if name == "device" and State.DEVICE in owner.state:
        return devices.device_name(m, owner)
    return devices.is_on_cuda(m, owner) if name == "is_cuda" else None


@special(VAGUE, "__setattr__")
def _set_attribute(m: Machine, owner: Obj, call: Invocation) -> Value | None:
    note_attribute(m, owner, known(call.args[0]))
    is_gradient = known(call.args[0]) in ("grad", "_grad")
    return tensors.set_attribute(m, owner, call) if is_gradient else None


def _step_through(m: Machine, call: Invocation) -> None:
    """`scaler.step(optimizer)`."""
    for optimizer in objects(call.get(0, "optimizer"), Kind.OPTIMIZER):
        m.call_method(optimizer, "step")


def _torch_method(m: Machine, receiver: Obj, call: Invocation) -> Value | None:
    name = call.name
    held = leaves(m, receiver.held)
    if name in api.SHARED_ALLOCATORS:
        return tensors.shared_storage(m, call)
    if name == "backward":
        tensors.backward(m, [receiver, *call.values])
        return m.data()
    has_parameters = any(each.kind is Kind.TENSOR and each.registered for each in held)
    if has_parameters and name in _OPTIMIZER_METHODS:
        optimizers.take_parameters(m, receiver, list(receiver.held))
        return _become(m, receiver, Kind.OPTIMIZER, call)
    if name == "share_memory_":
        m.configure(ProcessState.UNKNOWN_SHARED_AT, Const(m.tick()))
        m.store.update(
            receiver, owner=None
        )  # Other things are shared so too, such as a TensorDict.
        return _become(m, receiver, Kind.TENSOR, call)
    if name in api.MODEL_METHODS and not any(each.kind is Kind.OPTIMIZER for each in held):
        return _become(m, receiver, Kind.MODEL, call)
    if name in _MOVES:
        if result_is_dropped(m) or receiver.cls is not None or ready_made.is_pipeline(receiver):
            return _become(m, receiver, Kind.MODEL, call)
        return tensors.move(m, receiver, call)
    if name in api.FRESH_TENSOR_METHODS and receiver.graph:
        return tensors.any_method(m, receiver, call)
    if name == "pin_memory" and not call.values:
        return tensors.pin(m, receiver, call)
    if name == "type" and call.values:
        return tensors.cast_to_class(m, receiver, call)
    if name in ("train", "eval") and not call.values:
        return receiver
    in_place = name.endswith("_") and not name.startswith("_")
    if in_place or name in api.TENSOR_METHODS or name in api.QUIET_MODEL_METHODS:
        keeps = name not in api.PLAIN_RESULT_METHODS | api.METADATA and name != "numpy"
        result = dataflow.compute(m, [receiver, *call.values], Kind.DATA, differentiable=keeps)
        result.view_of = receiver if name in api.VIEW_METHODS else None
        result.tag = Tag.DRAWN if receiver.tag is Tag.DRAWN else None
        if name in api.METADATA:
            result.spread = of_metadata(result.spread)
        elif name == "type_as":
            result.spread = receiver.spread
        if keeps and State.DEVICE in receiver.state:
            result.state[State.DEVICE] = receiver.state[State.DEVICE]
        return with_its_graph(m, result, call, call.args)
    return None


def _become(m: Machine, receiver: Obj, kind: Kind, call: Invocation) -> Value:
    """The method that is called on it shows what kind of object it has been all along."""
    is_layer = kind is Kind.MODEL and receiver.maker.startswith("torch.nn.")
    m.store.update(receiver, kind=kind, member_of=None, maker="" if is_layer else receiver.maker)
    for key, member in list(receiver.attrs.items()):
        if isinstance(member, Obj) and member.member_of is not None and member.kind in VAGUE:
            m.store.forget(receiver, receiver.attrs, key)
        elif kind is Kind.MODEL:
            memory.adopt(m, receiver, member)
    return m.invoke(Method(receiver, call.name), call)


@context(Kind.UNKNOWN)
def _with_unknown(m: Machine, manager: Obj, body: Body) -> None:
    """One that came from another process may well be a lock."""
    made_here = manager.member_of is None and manager.site.statement is m.here.frame.statement
    if made_here or (manager.process is m.here.process and m.here.process is not m.main):
        m.emit(Opaque())
        grad_enabled = m.here.grad_enabled
        if _INFERS.search(manager.maker):
            m.here.grad_enabled = False
        body(manager)
        m.here.grad_enabled = grad_enabled
    else:
        channels.hold(m, manager, body)
