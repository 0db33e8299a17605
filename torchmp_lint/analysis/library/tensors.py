"""Tensors: making them, computing with them, and autograd."""

from __future__ import annotations

import math
from collections.abc import Hashable

from ...knowledge import torch_api as api
from ...knowledge.calls import Meaning
from ..events import Autograd, Draw, HandOver, Loop
from ..heap import leaves, parts
from ..machine import Invocation, Machine
from ..values import (
    FALSE,
    NOTHING,
    SEQUENCES,
    TRUE,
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
from . import effects
from .devices import CUDA, chosen_device, device_name, dtype_of, is_on_cuda, place
from .effects import compute, view
from .registry import ANY_METHOD, Body, attributes, context, function, method


def placed(m: Machine, tensor: Obj, device: Value | None) -> Obj:
    if device is not None:
        place(m, device, lambda moved: m.set_state(tensor, "device", moved))
    return tensor


def _finish(m: Machine, tensor: Obj, call: Invocation) -> Obj:
    tensor.trainable = known(call.get(None, "requires_grad")) is True
    return placed(m, tensor, chosen_device(m, call))


def draw(m: Machine, call: Invocation, drawn: Obj | None = None) -> None:
    generators = objects(call.get(None, "generator"), Kind.GENERATOR)
    # A fork does not copy CUDA's generators.
    on_cuda = drawn is not None and isinstance(m.state(drawn, "device"), Mark)
    indirect = on_cuda or not call.name.startswith("torch")
    m.emit(Draw(generators[0] if generators else "torch", indirect))


@function(Meaning.FILLED_TENSOR)
def _filled(m: Machine, call: Invocation) -> Value:
    shapes = [s for arg in (*call.args, call.get(None, "size")) for s in objects(arg, *SEQUENCES)]
    shape = list(shapes[0].items.values()) if shapes else call.args
    tensor = m.new(Kind.TENSOR)
    if not call.open and (not shapes or shapes[0].exact):
        tensor.size = product(shape)
    _finish(m, tensor, call)
    if call.last_name.startswith("rand"):
        draw(m, call, tensor)
    elif call.last_name != "empty":
        effects.parallel(m, "a fill", [tensor])
    return tensor


def product(values: list[Value] | list[Value | None]) -> int | None:
    factors = [known(value) for value in values]
    return math.prod(factors) if factors and all(type(f) is int for f in factors) else None


@function(Meaning.NEW_TENSOR)
def _new(m: Machine, call: Invocation) -> Value:
    if call.last_name.endswith("_like"):
        tensor = m.new(Kind.TENSOR)
        for like in objects(call.get(0)):
            tensor.size = like.size
            if "device" in like.state:
                tensor.state["device"] = like.state["device"]
    else:
        tensor = compute(m, call.args, differentiable=False)
        if call.last_name not in ("tensor", "as_tensor"):
            tensor.state.pop("device", None)
        if call.last_name == "Tensor":
            tensor.size = product(call.args)
    if call.last_name != "from_numpy":
        _finish(m, tensor, call)
    if call.last_name.startswith("rand"):
        draw(m, call, tensor)
    return tensor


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
    if call.last_name.endswith("_") and call.args:
        return _write_first(m, call) or m.data()
    for out in objects(call.get(None, "out"), Kind.TENSOR):
        effects.write(m, out, call.args)
        return out
    operands = leaves(m, call.values, 2)
    if not any(each.kind is Kind.TENSOR for each in operands):
        return effects.derived(m, operands)
    effects.parallel(m, "an operation", operands)
    result = compute(m, call.values, differentiable=call.last_name not in api.UNDIFFERENTIATED)
    return placed(m, result, call.get(None, "device"))


@function(Meaning.TENSOR_QUERY)
def _query(m: Machine, call: Invocation) -> Value:
    result = compute(m, call.values, Kind.DATA)
    result.name = call.name
    return result


@function(Meaning.TENSOR_METADATA)
def _metadata(m: Machine, call: Invocation) -> Value:
    if call.last_name == "is_tensor":
        return m.call(External("builtins.isinstance"), *call.args[:1], External("torch.Tensor"))
    return m.data()


@function(Meaning.CONVOLUTION)
def _convolution(m: Machine, call: Invocation) -> Value:
    result = compute(m, call.values)
    effects.parallel(m, "a convolution", [result], api.ANY_SIZE)
    return result


@function(Meaning.WRITE_FIRST)
def _write_first(m: Machine, call: Invocation) -> Value | None:
    for target in leaves(m, call.args[:1]):
        if target.kind is Kind.TENSOR:
            is_random = any(word in call.last_name for word in ("normal", "uniform"))
            effects.write(m, target, call.args[1:], serial=is_random)
    return call.get(0) or m.data()


@function(Meaning.AUTOGRAD)
def _autograd(m: Machine, call: Invocation) -> Value:
    backward(m, call.values)
    return effects.derived(m, call.values) if call.get(None, "create_graph") else _gradient(m, call)


def _gradient(m: Machine, call: Invocation) -> Obj:
    gradients = effects.derived(m, call.values, Kind.TENSOR)
    gradients.graph = NOTHING
    return gradients


def backward(m: Machine, values: list[Value]) -> None:
    m.emit(Autograd(NOTHING.union(*(each.graph for each in leaves(m, values)))))


@function(Meaning.GRAD_MODE)
def _grad_mode(m: Machine, call: Invocation) -> Value:
    mode = m.new(Kind.GRAD_MODE)
    argument = call.get(0, "mode")
    enabled = call.last_name == "enable_grad"
    if call.last_name == "set_grad_enabled":
        enabled = known(argument) is not False
    mode.attrs["enabled"] = Const(enabled)
    mode.attrs["previous"] = Const(m.grad_enabled)
    if call.last_name == "set_grad_enabled":
        m.grad_enabled = enabled
    elif argument is not None and not isinstance(argument, Const):
        return m.call(mode, argument)
    return mode


@context(Kind.GRAD_MODE)
def _with_grad_mode(m: Machine, mode: Obj, body: Body) -> None:
    m.grad_enabled = known(mode.attrs["enabled"])
    body(mode)
    m.grad_enabled = known(mode.attrs["previous"])


@method(Kind.GRAD_MODE, "__call__")
def _decorate(m: Machine, mode: Obj, call: Invocation) -> Value | None:
    for each in call.args:
        if isinstance(each, Function) and mode.attrs["enabled"] == FALSE:
            each.decorators.add("no_grad")
    return call.get(0)


@attributes(Kind.TENSOR)
def _attribute(m: Machine, tensor: Obj, name: str) -> Value | None:
    if name in api.VIEW_ATTRIBUTES:
        return view(m, tensor, detached=name == "data")
    if name in ("grad", "_grad"):
        gradient = m.new(Kind.TENSOR)
        gradient.origin = tensor.origin
        gradient.gradient_of, gradient.size = parts(m, tensor), tensor.size
        if "device" in tensor.state:
            gradient.state["device"] = tensor.state["device"]
        return m.any_of([gradient, Const(None)])
    if name == "device":
        return device_name(m, tensor)
    if name == "is_cuda":
        return is_on_cuda(m, tensor)
    return m.data() if name in api.METADATA else None


def set_attribute(m: Machine, tensor: Obj, name: str, value: Value) -> None:
    if name in ("grad", "_grad") and value != Const(None):
        effects.access(m, HandOver(parts(m, tensor), effects.derived(m, [value]).origin))
    elif name == "data":
        # `p.data += x` stores the same tensor back.
        if not any(each.aliases == parts(m, tensor) for each in objects(value)):
            compute(m, [value])
            effects.replace_storage(m, parts(m, tensor), "`.data =`")
    elif name == "requires_grad":
        set_trainable(m, tensor, value)


def set_trainable(m: Machine, tensor: Obj, value: Value | None) -> None:
    tensor.trainable = value is None or known(value) is not False
    for storage in parts(m, tensor) if tensor.registered or tensor.kind is Kind.MODEL else ():
        m.set_state(storage, "frozen", None if tensor.trainable else TRUE)


def index(m: Machine, tensor: Obj, key: Value) -> Obj:
    effects.device_of(m, [tensor])
    result = view(m, tensor)
    result.size, result.part = None, tensor.part or _part(m, key)
    return result


def _part(m: Machine, key: Value) -> Hashable:
    """What tells this slice from another worker's: a loop's variable, or a constant."""
    loops = [o for o in effects.derived(m, [key]).origin if isinstance(o, Loop)]
    if loops:
        return min(loops, key=lambda loop: loop.born)
    if isinstance(key, Obj) and key.kind is Kind.TUPLE:
        bounds = tuple(known(each) for each in key.items.values())
        return bounds if any(bound is not None for bound in bounds) else None
    return (key.value,) if isinstance(key, Const) and type(key.value) is int else None


@method(Kind.TENSOR, "backward")
def _backward(m: Machine, tensor: Obj, call: Invocation) -> None:
    backward(m, [compute(m, [tensor])])


@method(Kind.TENSOR, "share_memory_")
def _share(m: Machine, tensor: Obj, call: Invocation) -> Value:
    effects.share(m, parts(m, tensor))
    return tensor


@method(Kind.TENSOR, "requires_grad_")
def _requires_grad(m: Machine, tensor: Obj, call: Invocation) -> Value:
    set_trainable(m, tensor, call.get(0, "requires_grad"))
    return tensor


@method(Kind.TENSOR, "detach_")
def _detach_in_place(m: Machine, tensor: Obj, call: Invocation) -> Value:
    tensor.graph = NOTHING
    return tensor


@method(Kind.TENSOR, "to cuda cpu")
def move(m: Machine, tensor: Obj, call: Invocation) -> Value:
    device = {"cuda": CUDA, "cpu": Const("cpu")}.get(call.name) or call.get(0, "device")
    if device is None or dtype_of(device):
        return compute(m, [tensor], tensor.kind)

    def settle(moved: Mark | None) -> Value:
        if moved is None and m.state(tensor, "device") is None:
            return tensor
        result = compute(m, [tensor], tensor.kind)
        result.size = tensor.size
        m.set_state(result, "device", moved)
        return result

    return place(m, device, settle)


@method(Kind.TENSOR, ANY_METHOD)
def any_method(m: Machine, tensor: Obj, call: Invocation) -> Value:
    name = call.name
    if name in api.METADATA:
        return m.data()
    if name in api.VIEW_METHODS:
        result = view(m, tensor, detached=name in ("detach", "numpy"))
        if name == "numpy" and not effects.tensor_storages(m, [tensor]):
            result = compute(m, [tensor], Kind.DATA, differentiable=False)
        if name == "numpy":
            result.name, result.size = name, tensor.size
        return result
    if name in api.FRESH_TENSOR_METHODS:
        fresh = m.new(Kind.TENSOR)
        fresh.state.update({k: v for k, v in tensor.state.items() if k == "device"})
        return fresh
    if name.endswith("_") and not name.startswith("_"):
        if name in api.RANDOM_FILLS:
            draw(m, call)
        effects.write(m, tensor, call.values, serial=name in api.RANDOM_FILLS)
        return tensor
    if name in api.PLAIN_RESULT_METHODS:
        return compute(m, [tensor, *call.values], Kind.DATA, differentiable=False)
    if name == "multinomial":
        draw(m, call)
    effects.parallel(m, "a copy" if name == "clone" else "an operation", [tensor])
    result = compute(m, [tensor, *call.values], differentiable=name not in api.UNDIFFERENTIATED)
    if name == "clone":
        result.size = tensor.size
    return result
