"""CUDA, and the size of torch's thread pool."""

from __future__ import annotations

from collections.abc import Callable

from ...knowledge.calls import Meaning
from ...knowledge.torch_api import DTYPES
from ..conditions import ALWAYS
from ..events import Cuda
from ..machine import Invocation, Machine
from ..values import FALSE, Const, External, Flag, Kind, Mark, Obj, Value, join, known, options
from .effects import compute
from .registry import function

CUDA, CPU = Const("cuda"), Const("cpu")


def is_cuda(device: Value) -> bool:
    if isinstance(device, Obj):
        return device.index_of is not None and device.name == "rank"
    value = known(device)
    return value.startswith("cuda") if isinstance(value, str) else type(value) is int and value >= 0


def dtype_of(value: Value | None) -> str | None:
    return DTYPES.get(value.name.removeprefix("torch.")) if isinstance(value, External) else None


def place(m: Machine, device: Value, settle: Callable[[Mark | None], Value | None]) -> Value:
    """Call `settle` for each device that is meant, with the record of the move if it is CUDA."""

    def on(option: Value) -> Value | None:
        if isinstance(option, Obj) and option.kind in (Kind.TENSOR, Kind.MODEL):
            return place(m, device_name(m, option), settle)
        return settle(
            Mark(m.emit(Cuda("puts tensors on CUDA", uses=True))) if is_cuda(option) else None
        )

    return m.each(device, on)


def device_name(m: Machine, tensor: Obj) -> Value:
    """The value of `tensor.device`. What has not been seen to move is taken to be on the CPU."""
    device = m.state(tensor, "device")
    if device is None or isinstance(device, Mark):
        return CPU if device is None else CUDA
    arms = [*((condition, CUDA) for condition, _ in options(device)), (ALWAYS, CPU)]
    return join(arms, m.tick()) or CUDA


def is_on_cuda(m: Machine, tensor: Obj) -> Value:
    return m.each(device_name(m, tensor), lambda device: Const(device == CUDA))


@function(Meaning.DEVICE)
def _device(m: Machine, call: Invocation) -> Value:
    def named(option: Value) -> Value:
        return CUDA if is_cuda(option) and not isinstance(known(option), str) else option

    return m.each(call.get(0, "type", "device") or m.data(), named)


@function(Meaning.CUDA_PROBE)
def _is_available(m: Machine, call: Invocation) -> Value:
    if known(m.state(m.world, ("environ", "CUDA_VISIBLE_DEVICES"))) in ("", "-1"):
        return FALSE
    if known(m.state(m.world, ("environ", "PYTORCH_NVML_BASED_CUDA_CHECK"))) != "1":
        m.emit(Cuda("initialises CUDA", uses=False))
    return m.world.attrs.setdefault("has cuda", Flag(True))


@function(Meaning.CUDA_HARMLESS)
def _harmless(m: Machine, call: Invocation) -> Value:
    if call.last_name == "device_count":
        return m.world.attrs.setdefault("device count", Flag(2))
    return m.data()


@function(Meaning.CUDA_USE)
def _use(m: Machine, call: Invocation) -> Value:
    moved = Mark(m.emit(Cuda("uses CUDA", uses=True)))
    if call.last_name == "current_device":
        return CUDA
    if not call.last_name.endswith("Tensor"):
        return m.data()
    tensor = compute(m, call.values)
    tensor.state["device"] = moved
    return tensor


@function(Meaning.DEFAULT_DEVICE)
def _set_default_device(m: Machine, call: Invocation) -> None:
    m.set_state(m.world, "default device", call.get(0, "device"))


def chosen_device(m: Machine, call: Invocation) -> Value | None:
    """Where a call that makes tensors puts them."""
    return call.get(None, "device") or m.state(m.world, "default device")


@function(Meaning.SET_THREADS)
def _set_threads(m: Machine, call: Invocation) -> None:
    m.set_state(m.world, "threads", call.get(0) or m.data())
