"""`torch.nn.Module`: building, running, moving and sharing models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ...interpreter import containers, dataflow
from ...interpreter.containers import dict_view
from ...interpreter.heap import (
    any_entry,
    append,
    entries,
    leaves,
    many,
    note_repeat,
    parts,
    sequence,
    update,
)
from ...interpreter.inheritance import assign, changed
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...syntax import nodes as ir
from ...timeline.events import Change, Draw, Opaque, Read
from ...timeline.facts import GlobalGenerator, State, Tag, Trait, Whole
from ...timeline.frames import Loop
from ...timeline.values import (
    ANY_KEY,
    CONTAINERS,
    FALSE,
    NONE,
    TRUE,
    VAGUE,
    Bound,
    Const,
    External,
    Function,
    Kind,
    Obj,
    Value,
    alternatives,
    has_method,
    known,
    objects,
)
from .. import refusals
from ..python import paths
from ..registry import ANY_METHOD, attributes, function, method, special
from ..tables import torch_api as api
from ..tables import unpicklable
from ..tables.calls import Meaning, meaning_of
from ..tables.collectives import WITH_BUFFERS
from ..tables.names import may_make_layer, may_name_layer, names_setting
from . import groups, lightning_ranks, memory, ready_made
from .conversions import move_to
from .devices import chosen_device, device_name, is_on_cuda
from .operations import as_returned_by
from .tensors import product, set_trainable

_OF_TEXT = frozenset(dir(str)) - {"encode", "translate"}
"""These show a member of an unknown model to be a setting, and no layer."""


@dataclass
class _Passes:
    ran: set[tuple[Read, Obj]] = field(default_factory=set)


def is_opaque(model: Obj) -> bool:
    """Whether it has layers that the analysis has not seen built."""
    return not model.maker.startswith("torch.nn.")


def _layer(model: Obj) -> api.Layer | None:
    return api.LAYERS.get(model.maker.rpartition(".")[2])


@function(Meaning.LAYER, Meaning.MODULE_LIST, Meaning.READY_MODEL)
def _build(m: Machine, call: Invocation) -> Value:
    model = m.new(Kind.MODEL, call.name)
    _classify(m, model, call)
    _initialise(m, model, call)
    if meaning_of(call.name) is Meaning.READY_MODEL:
        ready_made.note_building(m, model, call)
    return model


@special(Kind.MODEL, "__new__")
def _classify(m: Machine, model: Obj, call: Invocation) -> None:
    library, _, name = model.maker.rpartition(".")
    if library == "torch.nn" and name not in api.LAYERS:
        model.tag = Tag.COMPOSITE


@special(Kind.MODEL, "__setattr__")
def _set_attribute(m: Machine, model: Obj, call: Invocation) -> Value:
    assign(m, model, model.attrs, known(call.args[0]), call.args[1])
    if objects(call.args[1], Kind.MODEL, Kind.TENSOR) or may_name_layer(known(call.args[0])):
        memory.adopt(m, model, call.args[1])
    return NONE


@special(Kind.MODEL, "__setitem__")
def _set_item(m: Machine, model: Obj, call: Invocation) -> Value:
    # A plain module would raise, so it is only among the things that the target may be.
    if not model.maker.endswith("Module"):
        containers.store(m, model, *call.args)
        memory.adopt(m, model, call.args[1])
    return NONE


@special(Kind.MODEL, "__getitem__")
def _unknown_layer(m: Machine, model: Obj, call: Invocation) -> Value | None:
    return None if model.items else m.attribute(model, "[]")


@special(Kind.MODEL, "__iter__")
def _keys(m: Machine, model: Obj, call: Invocation) -> Value | None:
    return dict_view(m, model, "keys") if model.maker.endswith("Dict") else None


@method(Kind.MODEL, "__init__")
def _initialise(m: Machine, model: Obj, call: Invocation) -> None:
    if (layer := _layer(model)) is not None:
        size = product([call.get(n, name) for n, name in enumerate(layer.sized_by)])
        if size and "hidden_size" in layer.sized_by:
            size = max(size, known(call.get(1, "hidden_size")) ** 2)
        kernel = known(call.get(2, "kernel_size")) if layer.kernel_dimensions else 1
        if size and type(kernel) is int:
            model.size = size * layer.gates * kernel**layer.kernel_dimensions
        if layer.switch is not None and call.get(*layer.switch) not in (None, NONE, FALSE):
            writes = (
                State.ALWAYS_WRITES if layer.writes_in_either_mode else State.WRITES_IN_TRAINING
            )
            m.set_state(model, writes, TRUE)
    normalises = bool(layer and layer.writes_in_training) or model.maker.startswith(WITH_BUFFERS)
    if normalises and not call.open and call.get(4, "track_running_stats", "norm_layer") is None:
        m.set_state(model, State.HAS_BUFFER, TRUE)
    if layer is not None or is_opaque(model):
        m.emit(Draw(GlobalGenerator.TORCH, indirect=True))
    is_sequence = model.maker == "torch.nn.Sequential"
    for argument in _all_layers(m, call) if is_sequence else call.args:
        for given in objects(argument):
            if given.kind is Kind.DICT:
                update(m, model, given)
            elif given.kind in CONTAINERS:
                _extend(m, model, call.with_args([given]))
            elif given.kind is Kind.MODEL or (is_sequence and given.kind in VAGUE):
                append(m, model, given)
        memory.adopt(m, model, argument)
    if (device := chosen_device(m, call)) is not None:
        move_to(m, model, device)


def _all_layers(m: Machine, call: Invocation) -> list[Value]:
    """A call's arguments stop at the first that stands for many, as a loop adds them."""
    lists = (
        each
        for argument, value in call.written
        if argument.stars == "*"
        for each in objects(value, *CONTAINERS)
    )
    spread = [layer for each in lists if call.open for _, layer in entries(m, each)]
    return [*call.args, *(layer for layer in spread if layer not in call.args)]


@method(Kind.MODEL, "append extend insert")
def _extend(m: Machine, model: Obj, call: Invocation) -> Value:
    for member in leaves(m, call.args):
        append(m, model, member)
        memory.adopt(m, model, member)
    return model


@method(Kind.MODEL, "add_module register_module register_buffer register_parameter")
def _register(m: Machine, model: Obj, call: Invocation) -> None:
    name, value = known(call.get(0, "name")), call.get(1, "module", "tensor", "param")
    if value is None:
        return
    for member in objects(value, Kind.TENSOR):
        m.store.update(member, registered=True)
    if call.name == "register_buffer" and isinstance(value, Obj):
        m.set_state(model, State.HAS_BUFFER, TRUE)
    if isinstance(name, str) and model.cls is not None:
        m.set_attribute(model, name, value)
    else:
        _extend(m, model, call.with_args([value]))


@function(Meaning.MODEL_WRAPPER)
def _wrap(m: Machine, call: Invocation) -> Value:
    inner = call.get(0, "module", "model", "obj", "func")
    if inner is None:
        # As in `@torch.compile(fullgraph=True)`.
        return External(call.name)
    for each in alternatives(inner):
        if isinstance(compiled := each.function if isinstance(each, Bound) else each, Function):
            m.store.update(compiled, traits=compiled.traits | {Trait.COMPILED})
    for model in objects(inner, Kind.MODEL) if call.last_name == "spectral_norm" else ():
        m.set_state(model, State.WRITES_IN_TRAINING, TRUE)
    if call.last_name not in ("DataParallel", "convert_sync_batchnorm"):
        for model in objects(inner, Kind.MODEL):
            m.set_state(model, State.WRAPPED, TRUE)
            if call.name.startswith("torch.jit.") and _replaces_argument(m, call, model):
                refusals.mark(m, model, unpicklable.SCRIPTED)
    return inner


def _replaces_argument(m: Machine, call: Invocation, model: Obj) -> bool:
    """The result is modelled as the argument itself, so nothing may have kept the original."""
    frame, given = m.here.frame, next((each.value for each, _ in call.written), None)
    targets = frame.statement.targets if isinstance(frame.statement, ir.Assign) else []
    is_rebound = given is not None and frame.unit.text(given) in map(frame.unit.text, targets)
    is_own = any(each.frame is frame for each in model.site.stack())
    names = sum(model in objects(each) for each in frame.scope.attrs.values())
    return model.site.node is given or (is_rebound and is_own and names <= 1)


@method(Kind.MODEL, "convert_sync_batchnorm")
def _same_model(m: Machine, model: Obj, call: Invocation) -> Value:
    return model


@attributes(Kind.MODEL)
def _attribute(m: Machine, model: Obj, name: str) -> Value | None:
    is_lightning = model.maker == lightning_ranks.MODULE and model.cls is not None
    if is_lightning and (found := lightning_ranks.attribute(m, model, name)) is not None:
        return found
    if name == "module":
        return model
    if name == "training" and m.state(model, State.TRAINING) == FALSE:
        return FALSE
    if name in api.LAYER_SETTINGS:
        return m.data()
    if name == "device":
        return device_name(m, model)
    if name == "is_cuda":
        return is_on_cuda(m, model)
    if name.startswith(api.LAYER_TENSORS) and (model.cls is None or _layer(model)):
        tensor = memory.parameter_view(m, model.aliases or frozenset({model}))
        # A layer's size is that of its weight.
        tensor.size = tensor.size if "weight" in name else None
        return tensor
    if name.endswith("_") or (model.cls is not None and not is_opaque(model)):
        return None
    if (
        not may_make_layer(name)
        or names_setting(name)
        or (model.member_of is not None and name in _OF_TEXT)
    ):
        return m.unknown()
    # A layer, a method or a setting: whichever it is, using it may touch any of the model.
    member = m.new(Kind.MODEL, model.maker)
    member.aliases, member.member_of = parts(m, model), (model, name)
    return member


@method(Kind.MODEL, "__call__")
def _call(m: Machine, model: Obj, call: Invocation) -> Value:
    if model.member_of is not None:
        paths.note_call(m, Invocation(call.args, call.kwargs, name=model.member_of[1]))
    if "forward" in model.attrs or has_method(model, "forward"):
        return run_forward(m, model, call, lambda: m.invoke(m.attribute(model, "forward"), call))
    return _forward(m, model, call)


@method(Kind.MODEL, "forward")
def _forward(m: Machine, model: Obj, call: Invocation) -> Value:
    def run() -> Value:
        layer = _layer(model)
        if layer is not None and layer.kernel_dimensions:
            memory.parallel(m, "a convolution", [model], api.ANY_SIZE)
        elif layer is not None:
            memory.parallel(m, "a forward pass", [model, *leaves(m, call.args)])
        else:
            ready_made.note_call(m, model)
        inputs = call.args[:1]
        for _, member in () if _has_run(m, model) else entries(m, model):
            inputs = [m.call(member, *inputs)]
        kind = Kind.DATA if is_opaque(model) else Kind.TENSOR
        output = dataflow.compute(m, [*call.values, *call.unpacked, *inputs], kind)
        if ready_made.gives_named_tensors(model):
            output.maker = ready_made.OUTPUT
        if layer is None or is_opaque(model):
            return output
        return as_returned_by(m, model.maker.rpartition(".")[2], call, output)

    if model.member_of is not None and not model.maker.startswith(("torch.", "torchvision.")):
        # It may be any method of the model, not just a layer.
        m.emit(Opaque())
    return run_forward(m, model, call, run)


def _has_run(m: Machine, model: Obj) -> bool:
    """In this pass. Containers that each hold a choice of containers would double the work."""
    ran, key = m.notes(_Passes).ran, (m.here.forwards[0], model)
    is_repeat = key in ran and m.is_summarising
    ran.add(key)
    return is_repeat


def run_forward(m: Machine, model: Obj, call: Invocation, run: Callable[[], Value]) -> Value:
    """One read covers all that a model's layers do within the call."""
    outer = m.here.forwards
    reading = next((forward for forward in outer if model in forward.storages), None)
    if reading is None:
        if m.state(model, State.FULLY_SHARDED) == TRUE:
            groups.hidden_collective(m, "forward", "the forward pass of an FSDP model")
        storages = parts(m, model)
        inputs = dataflow.derived(m, [*call.values, *call.unpacked]).origin
        reading = Read(storages, inputs, is_forward=True)
        reading.updates_statistics = any(_updates_statistics(m, each) for each in storages)
        m.here.forwards = (*outer, dataflow.access(m, reading))
    is_helper = ready_made.is_helper(m, model, call)
    device = None if is_helper else dataflow.device_of(m, model.aliases or [model])
    result = run()
    m.here.forwards = outer
    learns = _layer(model) is not None or is_opaque(model)
    for output in leaves(m, [result]) if learns else ():
        m.store.update(output, origin=output.origin | {reading})
        if m.here.grad_enabled and State.FROZEN not in model.state:
            m.store.update(output, graph=output.graph | {reading})
        if device is not None and ready_made.gives_tensors(model):
            m.set_state(output, State.DEVICE, device)
    return result


def _updates_statistics(m: Machine, storage: Obj) -> bool:
    """Whether a forward pass may write to it. Only the layers in the tables are known not to."""
    if State.ALWAYS_WRITES in storage.state:
        return True
    if storage.kind is not Kind.MODEL or m.state(storage, State.TRAINING) == FALSE:
        return False
    layer = _layer(storage)
    members = leaves(m, storage.items.values())
    return (
        State.WRITES_IN_TRAINING in storage.state
        or not api.is_known_layer(storage.maker)
        or (layer is not None and layer.writes_in_training)
        or any(each.kind in VAGUE for each in members)
    )


@method(Kind.MODEL, "train eval")
def _set_mode(m: Machine, model: Obj, call: Invocation) -> Value:
    mode = FALSE if call.name == "eval" else call.get(0, "mode") or TRUE
    changed(m, model.root, Whole.PERHAPS)
    for part in parts(m, model):
        m.set_state(part, State.TRAINING, mode)
    return model


@method(Kind.MODEL, "requires_grad_")
def _requires_grad(m: Machine, model: Obj, call: Invocation) -> Value:
    set_trainable(m, model, call.get(0, "requires_grad"))
    return model


@method(Kind.MODEL, "freeze unfreeze")
def _freeze(m: Machine, model: Obj, call: Invocation) -> Value:
    """Lightning's."""
    set_trainable(m, model, Const(call.name == "unfreeze"))
    return m.unknown()


@method(Kind.MODEL, "share_memory")
def _share(m: Machine, model: Obj, call: Invocation) -> Value:
    memory.share(m, parts(m, model, registered_only=True))
    return model


def _alias(m: Machine, model: Obj, *, trainable: bool) -> Obj:
    storages = parts(m, model, registered_only=True)
    tensor = memory.parameter_view(m, storages, trainable=trainable)
    tensor.origin = frozenset({dataflow.access(m, Read(storages, is_alias=True))})
    return tensor


@method(Kind.MODEL, "parameters named_parameters buffers named_buffers")
def _parameters(m: Machine, model: Obj, call: Invocation) -> Value:
    tensor = _alias(m, model, trainable=call.name.endswith("parameters"))
    named = call.name.startswith("named")
    parameters = many(m, sequence(m, [m.data(), tensor], Kind.TUPLE) if named else tensor)
    parameters.tag = Tag.GENERATOR
    return parameters


@method(Kind.MODEL, "modules children named_modules named_children")
def _modules(m: Machine, model: Obj, call: Invocation) -> Value:
    layer = m.new(Kind.MODEL, "torch.nn.Module")
    layer.aliases = parts(m, model, registered_only=True)
    named = call.name.startswith("named")
    layers = many(m, sequence(m, [m.data(), layer], Kind.TUPLE) if named else layer)
    refusals.mark(m, layers, unpicklable.GENERATOR)
    return layers


@method(Kind.MODEL, "apply")
def _apply(m: Machine, model: Obj, call: Invocation) -> Value:
    for _, layer in entries(m, m.as_list(m.call_method(model, "modules"))):
        m.call(call.get(0, "fn") or m.data(), layer)
    return model


@method(Kind.MODEL, "state_dict")
def _state_dict(m: Machine, model: Obj, call: Invocation) -> Value:
    state = m.new(Kind.DICT)
    any_entry(m, state, _alias(m, model, trainable=False))
    note_repeat(m, state, ANY_KEY, [Loop(m.tick(), m.site)])
    return state


@method(Kind.MODEL, "load_state_dict")
def _load_state_dict(m: Machine, model: Obj, call: Invocation) -> Value:
    storages = parts(m, model, registered_only=True)
    groups.note_update(m, Change.LOAD, storages)
    if call.get(1, "strict") == FALSE and State.SHARED not in model.state:
        # A head around a shared backbone is given its own weights alone.
        storages -= dataflow.sharing(m, storages).keys()
    if known(call.get(2, "assign")) is True:
        memory.replace_storage(m, storages, "`assign=True`")
    else:
        memory.write(m, memory.parameter_view(m, storages), call.values)
        for each in sorted(storages, key=lambda each: each.born):
            ready_made.note_loading(m, each)
    return m.data()


@function(Meaning.REBIND_PARAMETERS)
def _vector_to_parameters(m: Machine, call: Invocation) -> None:
    tensors = leaves(m, call.args[1:])
    memory.replace_storage(m, dataflow.tensor_storages(m, tensors), "`vector_to_parameters`")


@method(Kind.MODEL, " ".join(api.QUIET_MODEL_METHODS))
def _quiet(m: Machine, model: Obj, call: Invocation) -> Value:
    return m.data()


@method(Kind.MODEL, "keys values items")
def _view(m: Machine, model: Obj, call: Invocation) -> Value:
    return dict_view(m, model, call.name) if model.items else m.unknown()


@method(Kind.MODEL, ANY_METHOD)
def _any_method(m: Machine, model: Obj, call: Invocation) -> Value:
    if model.aliases is not None and call.name.endswith("_"):
        memory.write(m, memory.parameter_view(m, model.aliases), call.values)
        return model
    m.emit(Opaque())
    return m.unknown()
