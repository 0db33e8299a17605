"""CUDA, and the size of torch's thread pool."""

from __future__ import annotations

from collections.abc import Callable

from ...interpreter.branching import on_each
from ...interpreter.containers import or_else
from ...interpreter.dataflow import compute
from ...interpreter.invocation import Invocation
from ...interpreter.library import Body
from ...interpreter.machine import Machine
from ...settings.launchers import Form
from ...timeline.events import Cuda
from ...timeline.facts import EnvironmentVariable, ProcessState, State, Tag
from ...timeline.path_conditions import ALWAYS, Condition, compared, compatible, truth_of
from ...timeline.values import (
    FALSE,
    TRUE,
    Const,
    External,
    Flag,
    Kind,
    Mark,
    Obj,
    Value,
    join,
    known,
    options,
)
from ..registry import function, member
from ..side_effects import result_is_dropped
from ..tables.calls import Meaning
from ..tables.torch_api import DTYPES, INTEGER_TYPES
from .operations import type_name

CUDA, CPU = Const("cuda"), Const("cpu")
_HAS_CUDA, _DEVICE_COUNT = Flag(True), Flag(2, is_estimate=True)
_DEVICE_COUNT.excludes = {
    compared(_DEVICE_COUNT, *none): truth_of(_HAS_CUDA)
    for none in (("", None, False), (">", 0, False), (">=", 1, False), ("==", 0, True))
}
_ACCELERATOR = Flag("cuda")
_EVENT = "torch.cuda.Event"


def is_cuda(device: Value) -> bool:
    if isinstance(device, Obj):
        return device.tag is Tag.COUNTER and bool(device.index_of or device.by_rank)
    value = known(device)
    return value.startswith("cuda") if isinstance(value, str) else type(value) is int and value >= 0


def dtype_of(value: Value | None) -> str | None:
    return DTYPES.get(value.name.removeprefix("torch.")) if isinstance(value, External) else None


def is_dtype(value: Value) -> bool:
    return isinstance(value, External) and (
        value.name.removeprefix("torch.").removeprefix("builtins.") in DTYPES.keys() | INTEGER_TYPES
    )


def device_of_class(tensor_class: Value) -> Value | None:
    """That of `torch.FloatTensor`, `torch.cuda.FloatTensor` and the like. A dtype has none."""
    name = type_name(tensor_class)
    return CUDA if name.startswith("torch.cuda.") else CPU if name.endswith("Tensor") else None


def destination(move: Invocation) -> Value | None:
    """What a call of `to`, `cuda` or `cpu` asks for. That of `to` may be a dtype."""
    return {"cuda": CUDA, "cpu": CPU}.get(move.name) or move.get(0, "device")


def place(m: Machine, device: Value, settle: Callable[[Mark | None], Value | None]) -> Value:
    """Call `settle` for each device that is meant, with the record of the move if it is CUDA."""

    def on(option: Value) -> Value | None:
        if isinstance(option, Obj) and option.kind in (Kind.TENSOR, Kind.MODEL):
            return place(m, device_name(m, option), settle)
        if not is_cuda(option) or not compatible(condition := _names_cuda(option), m.here.path):
            return settle(None)
        moved = m.emit(Cuda("puts tensors on CUDA", uses=True, when=condition))
        moved.path |= condition
        return settle(Mark(moved))

    return on_each(m, device, on)


def _names_cuda(device: Value) -> Condition:
    """A flag that defaults to CUDA names another device where the program finds that it does."""
    if isinstance(device, Flag) and isinstance(device.default, str):
        return frozenset({device.names_cuda()})
    return ALWAYS


def device_name(m: Machine, tensor: Obj) -> Value:
    """The value of `tensor.device`. What has not been seen to move is taken to be on the CPU."""
    device = m.state(tensor, State.DEVICE)
    if device is None or isinstance(device, Mark):
        return CPU if device is None else CUDA
    return or_else(m, join([(when, CUDA) for when, _ in options(device)], m.tick()) or CUDA, CPU)


def is_on_cuda(m: Machine, tensor: Obj) -> Value:
    return on_each(m, device_name(m, tensor), lambda device: Const(device == CUDA))


@function(Meaning.DEVICE)
def _device(m: Machine, call: Invocation) -> Value:
    def named(option: Value) -> Value:
        return CUDA if is_cuda(option) and not isinstance(known(option), str) else option

    return on_each(m, call.get(0, "type", "device") or m.data(), named)


def may_have_cuda(m: Machine) -> bool:
    return known(m.setting(EnvironmentVariable("CUDA_VISIBLE_DEVICES"))) not in ("", "-1")


def best_device(m: Machine, wants_gpu: bool) -> Value:
    """What a framework picks for a process."""
    arms = [(truth_of(_HAS_CUDA), CUDA), (truth_of(_HAS_CUDA, False), CPU)]
    return (join(arms, m.tick()) if wants_gpu and may_have_cuda(m) else None) or m.unknown()


@function(Meaning.CUDA_PROBE)
def _is_available(m: Machine, call: Invocation) -> Value:
    if not may_have_cuda(m):
        return FALSE
    probe(m, "initialises CUDA")
    return _HAS_CUDA


def probe(m: Machine, what: str) -> None:
    """What `torch.cuda.is_available()` does, unless it is told to ask NVML."""
    if known(m.setting(EnvironmentVariable("PYTORCH_NVML_BASED_CUDA_CHECK"))) != "1":
        m.emit(Cuda(what, uses=False))


@function(Meaning.CURRENT_ACCELERATOR)
def _current_accelerator(m: Machine, call: Invocation) -> Value:
    """The device that torch was built for, which is taken to be CUDA."""
    if known(call.get(0, "check_available")) is True:
        _is_available(m, call)
    return _ACCELERATOR


@function(Meaning.CUDA_HARMLESS)
def _harmless(m: Machine, call: Invocation) -> Value:
    if call.last_name == "device_count":
        return _DEVICE_COUNT
    if call.name == _EVENT:
        return m.new(Kind.DATA, _EVENT)
    return _is_initialised(m) if call.last_name == "is_initialized" else m.data()


@member(_EVENT, "record")
def _record(m: Machine, event: Obj, call: Invocation) -> Value:
    m.emit(Cuda("uses CUDA", uses=True))
    return m.data()


def _is_initialised(m: Machine) -> Value:
    """A forked process says no, whatever its parent has done."""
    process = m.here.process
    uses = [each for each in process.events if isinstance(each, Cuda) and each.uses]
    if any(each.path <= m.here.path for each in uses):
        return TRUE
    return FALSE if process.form is Form.LOADER and not uses else m.data()


@function(Meaning.CUDA_USE)
def _use(m: Machine, call: Invocation) -> Value:
    if call.name == "torch.cuda.device" and result_is_dropped(m):
        return m.data()  # It does nothing until it is entered.
    moved = Mark(m.emit(Cuda("uses CUDA", uses=True)))
    if call.last_name in ("current_device", "current_device_index"):
        return CUDA
    if not call.last_name.endswith("Tensor"):
        return m.data()
    tensor = compute(m, call.values)
    tensor.state[State.DEVICE] = moved
    return tensor


@function(Meaning.DEFAULT_DEVICE)
def _set_default_device(m: Machine, call: Invocation) -> None:
    given = call.get(0, "device", "t")
    if given is not None and call.last_name == "set_default_tensor_type":
        given = on_each(m, given, lambda each: device_of_class(each) or CPU)
    m.configure(ProcessState.DEFAULT_DEVICE, given)


def with_device(m: Machine, device: Value, body: Body) -> None:
    """`torch.device` gives a string here, and a `with` over one sets the default device."""
    previous = m.setting(ProcessState.DEFAULT_DEVICE)
    m.configure(ProcessState.DEFAULT_DEVICE, device)
    body(device)
    m.configure(ProcessState.DEFAULT_DEVICE, previous)


def chosen_device(m: Machine, call: Invocation) -> Value | None:
    """Where a call that makes tensors puts them."""
    return call.get(None, "device") or m.setting(ProcessState.DEFAULT_DEVICE)


@function(Meaning.SET_THREADS)
def _set_threads(m: Machine, call: Invocation) -> None:
    m.configure(ProcessState.THREADS, call.get(0) or m.data())
