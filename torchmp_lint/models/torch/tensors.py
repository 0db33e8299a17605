"""Tensors: making them, computing with them, and autograd."""

from __future__ import annotations

import math

from ...interpreter import dataflow
from ...interpreter.branching import on_each
from ...interpreter.dataflow import compute
from ...interpreter.heap import leaves, many, parts
from ...interpreter.invocation import Invocation
from ...interpreter.library import Body
from ...interpreter.machine import Machine
from ...interpreter.spreads import of_metadata, spread_of
from ...timeline.events import Autograd, Cuda, Draw, HandOver
from ...timeline.facts import GlobalGenerator, Spread, State, Tag, Trait
from ...timeline.values import (
    FALSE,
    NONE,
    NOTHING,
    SEQUENCES,
    TRUE,
    Bound,
    Class,
    Const,
    External,
    Function,
    Kind,
    Mark,
    Obj,
    Value,
    known,
    objects,
)
from ..python.randomness import spread_of_draws
from ..registry import ANY_METHOD, attributes, context, function, method, special
from ..tables import torch_api as api
from ..tables.calls import PERMUTATIONS, Meaning
from . import groups, memory
from .devices import (
    chosen_device,
    destination,
    device_name,
    device_of_class,
    is_dtype,
    is_on_cuda,
    place,
)
from .memory import view
from .operations import pieces, with_its_graph


def placed(m: Machine, tensor: Obj, device: Value | None) -> Obj:
    if device is not None:
        place(m, device, lambda moved: m.set_state(tensor, State.DEVICE, moved))
    return tensor


def _finish(m: Machine, tensor: Obj, call: Invocation) -> Obj:
    tensor.trainable = known(call.get(None, "requires_grad")) is True
    if known(call.get(None, "pin_memory")) is True:
        m.emit(Cuda("uses CUDA to pin memory", uses=True))
    return placed(m, tensor, chosen_device(m, call))


def draw(m: Machine, call: Invocation, drawn: Obj | None = None) -> None:
    generators = objects(call.get(None, "generator"), Kind.GENERATOR)
    # A fork does not copy CUDA's generators.
    on_cuda = drawn is not None and isinstance(m.state(drawn, State.DEVICE), Mark)
    indirect = on_cuda or not call.name.startswith("torch")
    m.emit(
        Draw(
            generators[0] if generators else GlobalGenerator.TORCH,
            indirect,
            call.last_name in PERMUTATIONS,
        )
    )
    if drawn is not None:
        drawn.spread = Spread.VARYING if generators else spread_of_draws(m, GlobalGenerator.TORCH)


@function(Meaning.FILLED_TENSOR)
def _filled(m: Machine, call: Invocation) -> Value:
    shapes = [s for arg in (*call.args, call.get(None, "size")) for s in objects(arg, *SEQUENCES)]
    shape = list(shapes[0].items.values()) if shapes else call.args
    tensor = m.new(Kind.TENSOR, call.name)
    if not call.open and (not shapes or shapes[0].exact):
        tensor.size, tensor.length = product(shape), product(shape[:1])
    _finish(m, tensor, call)
    if call.last_name.startswith("rand"):
        draw(m, call, tensor)
    elif call.last_name != "empty":
        memory.parallel(m, "a fill", [tensor])
    return tensor


def product(values: list[Value] | list[Value | None]) -> int | None:
    factors = [known(value) for value in values]
    return math.prod(factors) if factors and all(type(f) is int for f in factors) else None


@function(Meaning.NEW_TENSOR)
def _new(m: Machine, call: Invocation) -> Value:
    if (over := _over_storage(m, call)) is not None:
        return over
    if call.last_name.endswith("_like"):
        tensor = m.new(Kind.TENSOR, call.name)
        for like in objects(call.get(0)):
            tensor.size = like.size
            if State.DEVICE in like.state:
                tensor.state[State.DEVICE] = like.state[State.DEVICE]
    else:
        tensor = compute(m, call.args, differentiable=False)
        if call.last_name not in ("tensor", "as_tensor"):
            tensor.state.pop(State.DEVICE, None)
        if call.last_name == "Tensor":
            tensor.size = product(call.args)
        if call.last_name in ("arange", "randperm") and len(call.args) == 1:
            tensor.length = product(call.args)
    if call.last_name != "from_numpy":
        _finish(m, tensor, call)
    elif m.here.process.group is not None:
        tensor.view_of = next(iter(objects(call.get(0))), None)
    if call.last_name.startswith("rand"):
        draw(m, call, tensor)
    return tensor


def shared_storage(m: Machine, call: Invocation) -> Obj:
    storage = m.new(Kind.TENSOR, call.name, Tag.STORAGE)
    memory.share(m, frozenset({storage}))
    return storage


def _over_storage(m: Machine, call: Invocation) -> Obj | None:
    """The tensor that a constructor lays over a storage that it is given."""
    for storage in objects(call.get(0), Kind.TENSOR):
        if storage.tag is Tag.STORAGE:
            tensor = m.new(Kind.TENSOR)
            tensor.state.update(storage.state)
            return tensor
    return None


@function(Meaning.SAME_TENSOR)
def _same(m: Machine, call: Invocation) -> Value:
    return call.get(0, "data") or m.data()


@function(Meaning.PARAMETER)
def _parameter(m: Machine, call: Invocation) -> Value:
    tensor = m.new(Kind.TENSOR)
    for data in objects(call.get(0, "data")):
        tensor.size = data.size
        tensor.state.update(data.state)
    tensor.trainable = known(call.get(1, "requires_grad")) is not False
    tensor.registered = True
    return tensor


@function(Meaning.TENSOR_FUNCTION)
def _function(m: Machine, call: Invocation) -> Value:
    if call.last_name in api.SHARED_ALLOCATORS:
        return shared_storage(m, call)
    if call.last_name.endswith("Tensor") and (over := _over_storage(m, call)) is not None:
        return over
    if call.last_name.endswith("_") and call.args:
        return _write_first(m, call) or m.data()
    for out in objects(call.get(None, "out"), Kind.TENSOR):
        memory.write(m, out, call.args)
        return out
    operands = leaves(m, call.values, 2)
    if not any(each.kind is Kind.TENSOR for each in operands):
        return with_its_graph(m, dataflow.derived(m, call.values), call, call.args[1:])
    if call.last_name not in api.VIEW_METHODS:
        memory.parallel(m, "an operation", operands)
    result = placed(m, compute(m, call.values), call.get(None, "device"))
    if call.last_name in api.SPLITS:
        return pieces(m, result)
    return with_its_graph(m, result, call, call.args[1:])


@function(Meaning.APPLY)
def _apply(m: Machine, call: Invocation) -> Value:
    """Its `forward` runs for its collectives. The result has the graph of the arguments."""
    cls, given = call.get(0) or m.unknown(), call.args[1:]
    has_context = not (isinstance(cls, Class) and cls.find("setup_context"))
    planned = Invocation([m.data(), *given] if has_context else given, open=True)
    spread = spread_of(m, [m.invoke(m.attribute(cls, "forward"), planned)])
    result = compute(m, given)
    result.spread = spread
    return result


@function(Meaning.TENSOR_QUERY)
def _query(m: Machine, call: Invocation) -> Value:
    result = compute(m, call.values, Kind.DATA)
    result.maker = call.name
    if any(isinstance(each, Function | Bound) for each in call.args):
        result.spread = of_metadata(result.spread)  # As in `tree_map`, which may reduce each leaf.
    return result


@function(Meaning.TENSOR_METADATA)
def _metadata(m: Machine, call: Invocation) -> Value:
    if call.last_name == "is_tensor":
        return m.call(External("builtins.isinstance"), *call.args[:1], External("torch.Tensor"))
    return m.data()


@function(Meaning.CONVOLUTION)
def _convolution(m: Machine, call: Invocation) -> Value:
    result = compute(m, call.values)
    memory.parallel(m, "a convolution", [result], api.ANY_SIZE)
    return result


@function(Meaning.WRITE_FIRST)
def _write_first(m: Machine, call: Invocation) -> Value | None:
    for target in leaves(m, call.args[:1]):
        if target.kind is Kind.TENSOR:
            is_random = any(word in call.last_name for word in ("normal", "uniform"))
            memory.write(m, target, call.args[1:], serial=is_random)
    return call.get(0) or m.data()


@function(Meaning.AUTOGRAD)
def _autograd(m: Machine, call: Invocation) -> Value:
    backward(m, call.values, fills_gradients=call.last_name == "backward")
    return (
        dataflow.derived(m, call.values) if call.get(None, "create_graph") else _gradient(m, call)
    )


def _gradient(m: Machine, call: Invocation) -> Obj:
    gradients = dataflow.derived(m, call.values, Kind.TENSOR)
    gradients.graph = NOTHING
    return gradients


def backward(m: Machine, values: list[Value], *, fills_gradients: bool = True) -> None:
    losses = leaves(m, values)
    graph = NOTHING.union(*(each.graph for each in losses))
    m.emit(Autograd(graph, NOTHING.union(*(each.origin for each in losses)), fills_gradients))
    if fills_gradients:
        groups.average_gradients(m)


@function(Meaning.GRAD_MODE)
def _grad_mode(m: Machine, call: Invocation) -> Value:
    mode = m.new(Kind.GRAD_MODE)
    argument = call.get(0, "mode")
    enabled = call.last_name == "enable_grad"
    if call.last_name == "set_grad_enabled":
        enabled = known(argument) is not False
    mode.attrs["enabled"] = Const(enabled)
    mode.attrs["previous"] = Const(m.here.grad_enabled)
    if call.last_name == "set_grad_enabled":
        m.here.grad_enabled = enabled
    elif argument is not None and not isinstance(argument, Const):
        return m.call(mode, argument)
    return mode


@context(Kind.GRAD_MODE)
def _with_grad_mode(m: Machine, mode: Obj, body: Body) -> None:
    m.here.grad_enabled = known(mode.attrs["enabled"])
    body(mode)
    m.here.grad_enabled = known(mode.attrs["previous"])


@method(Kind.GRAD_MODE, "__enter__ __exit__")
def _switch(m: Machine, mode: Obj, call: Invocation) -> None:
    m.here.grad_enabled = known(mode.attrs["enabled" if call.name == "__enter__" else "previous"])


@method(Kind.GRAD_MODE, "__call__")
def _decorate(m: Machine, mode: Obj, call: Invocation) -> Value | None:
    for each in call.args:
        if isinstance(each, Function) and mode.attrs["enabled"] == FALSE:
            m.store.update(each, traits=each.traits | {Trait.NO_GRAD})
    return call.get(0)


@attributes(Kind.TENSOR)
def _attribute(m: Machine, tensor: Obj, name: str) -> Value | None:
    if name in api.VIEW_ATTRIBUTES:
        return view(m, tensor, detached=name == "data")
    if name in ("grad", "_grad"):
        gradient = m.new(Kind.TENSOR)
        gradient.origin = tensor.origin
        gradient.gradient_of, gradient.size = parts(m, tensor), tensor.size
        if State.DEVICE in tensor.state:
            gradient.state[State.DEVICE] = tensor.state[State.DEVICE]
        return m.any_of([gradient, Const(None)])
    if name == "device":
        return device_name(m, tensor)
    if name == "is_cuda":
        return is_on_cuda(m, tensor)
    return m.data() if name in api.METADATA else None


@special(Kind.TENSOR, "__setattr__")
def set_attribute(m: Machine, tensor: Obj, call: Invocation) -> Value:
    name, value = known(call.args[0]), call.args[1]
    if name in ("grad", "_grad") and value != Const(None):
        dataflow.access(m, HandOver(parts(m, tensor), dataflow.derived(m, [value]).origin))
    elif name == "data":
        # `p.data += x` stores the same tensor back.
        if not any(each.aliases == parts(m, tensor) for each in objects(value)):
            compute(m, [value])
            groups.note_overwrite(m, tensor, [value])
            memory.replace_storage(m, parts(m, tensor), "`.data =`")
            if tensor.aliases is None and isinstance(value, Obj) and value.kind is Kind.TENSOR:
                m.set_state(tensor, State.DEVICE, m.state(value, State.DEVICE))
    elif name == "requires_grad":
        set_trainable(m, tensor, value)
    return NONE


def set_trainable(m: Machine, tensor: Obj, value: Value | None) -> None:
    m.store.update(tensor, trainable=value is None or known(value) is not False)
    for storage in parts(m, tensor) if tensor.registered or tensor.kind is Kind.MODEL else ():
        m.set_state(storage, State.FROZEN, None if tensor.trainable else TRUE)


@special(Kind.TENSOR, "__iter__")
def _rows(m: Machine, tensor: Obj, call: Invocation) -> Value:
    row = view(m, tensor)
    row.size = None
    return many(m, row)


@special(Kind.TENSOR, "__iadd__")
def _update_in_place(m: Machine, tensor: Obj, call: Invocation) -> Value:
    memory.write(m, tensor, call.args)
    return tensor


@method(Kind.TENSOR, "backward")
def _backward(m: Machine, tensor: Obj, call: Invocation) -> None:
    backward(m, [compute(m, [tensor])])


@method(Kind.TENSOR, "share_memory_")
def _share(m: Machine, tensor: Obj, call: Invocation) -> Value:
    memory.share(m, parts(m, tensor))
    return tensor


@method(Kind.TENSOR, "requires_grad_")
def _requires_grad(m: Machine, tensor: Obj, call: Invocation) -> Value:
    set_trainable(m, tensor, call.get(0, "requires_grad"))
    return tensor


@method(Kind.TENSOR, "detach_")
def _detach_in_place(m: Machine, tensor: Obj, call: Invocation) -> Value:
    m.store.update(tensor, graph=NOTHING)
    return tensor


@method(Kind.TENSOR, "to cuda cpu")
def move(m: Machine, tensor: Obj, call: Invocation) -> Value:
    device = destination(call)
    if device is None or is_dtype(device):
        return with_its_graph(m, compute(m, [tensor], tensor.kind), call, ())
    if any(map(is_dtype, call.values)) or call.get(None, "copy") == TRUE:
        tensor = with_its_graph(m, compute(m, [tensor], tensor.kind), call, ())

    def settle(moved: Mark | None) -> Value:
        if moved is None and m.state(tensor, State.DEVICE) is None:
            return tensor
        result = compute(m, [tensor], tensor.kind)
        result.size = tensor.size
        if tensor.tag is Tag.CHECKPOINT and moved is None:
            result.tag = tensor.tag
        m.set_state(result, State.DEVICE, moved)
        return result

    return place(m, device, settle)


@method(Kind.TENSOR, "type")
def cast_to_class(m: Machine, tensor: Obj, call: Invocation) -> Value:
    if (wanted := call.get(0, "dtype")) is None:
        return m.data()
    result = with_its_graph(m, compute(m, [tensor], tensor.kind), call, ())
    on_each(m, wanted, lambda each: placed(m, result, device_of_class(each)))
    return result


@method(Kind.TENSOR, "pin_memory")
def pin(m: Machine, tensor: Obj, call: Invocation) -> Value:
    m.emit(Cuda("uses CUDA to pin memory", uses=True))
    return compute(m, [tensor], tensor.kind)


@method(Kind.TENSOR, " ".join(api.RESHAPE_IN_PLACE))
def _reshape_in_place(m: Machine, tensor: Obj, call: Invocation) -> Value:
    return tensor


@method(Kind.TENSOR, ANY_METHOD)
def any_method(m: Machine, tensor: Obj, call: Invocation) -> Value:
    name = call.name
    if name in api.METADATA:
        return m.data()
    if name in api.SPLITS:
        return pieces(m, view(m, tensor))
    if name in api.VIEW_METHODS:
        result = view(m, tensor, detached=name in ("detach", "numpy"))
        if name == "numpy" and not dataflow.tensor_storages(m, [tensor]):
            result = compute(m, [tensor], Kind.DATA, differentiable=False)
        if name == "numpy":
            result.tag, result.size = Tag.ARRAY, tensor.size
        return result
    if name in api.SHARED_ALLOCATORS:
        return shared_storage(m, call)
    if name in ("new", "set_") and (over := _over_storage(m, call)) is not None:
        if name == "set_":
            m.set_state(tensor, State.SHARED, over.state.get(State.SHARED))
        return over if name == "new" else tensor
    if name in api.FRESH_TENSOR_METHODS:
        fresh = m.new(Kind.TENSOR)
        fresh.state.update({k: v for k, v in tensor.state.items() if k is State.DEVICE})
        return placed(m, fresh, call.get(None, "device"))
    if name.endswith("_") and not name.startswith("_"):
        if name in api.RANDOM_FILLS:
            draw(m, call)
        memory.write(m, tensor, call.values, serial=name in api.RANDOM_FILLS)
        if name in ("copy_", "fill_"):
            groups.note_overwrite(m, tensor, call.values)
        return tensor
    if name in api.PLAIN_RESULT_METHODS:
        return compute(m, [tensor, *call.values], Kind.DATA, differentiable=False)
    if name == "multinomial":
        draw(m, call)
    memory.parallel(m, "a copy" if name == "clone" else "an operation", [tensor])
    result = compute(m, [tensor, *call.values])
    if name == "clone":
        result.size = tensor.size
    if name == "type_as":
        result.spread = tensor.spread
    if name == "type_as" and isinstance(other := call.get(0), Obj) and other.kind is Kind.TENSOR:
        m.set_state(result, State.DEVICE, other.state.get(State.DEVICE))
    return with_its_graph(m, result, call, call.args)
