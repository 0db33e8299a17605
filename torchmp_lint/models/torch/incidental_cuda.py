"""Calls that touch CUDA on the way to something else, and so spoil a later fork."""

from __future__ import annotations

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Cuda
from ...timeline.values import TRUE, External, known
from . import devices

_AUTOCASTS = ("torch.autocast", "torch.amp.autocast")
_ASK_FOR_CUDA = (
    "torch.amp.GradScaler",
    "torch.cuda.amp.GradScaler",
    "torch.cuda.amp.autocast",
    "torch.cuda.get_arch_list",
    "accelerate.Accelerator",
)
_CALLS = frozenset({*_AUTOCASTS, *_ASK_FOR_CUDA, "torch.Generator", "torch.nn.DataParallel"})


def note_call(m: Machine, call: Invocation) -> None:
    if call.name not in _CALLS or not devices.may_have_cuda(m):
        return
    if call.name == "torch.Generator":
        devices.place(m, call.get(0, "device") or devices.CPU, lambda _: None)
    elif call.name == "torch.nn.DataParallel":
        m.emit(Cuda("uses CUDA to look at its GPUs", uses=True))
    elif _is_for_cuda(call):
        devices.probe(m, "initialises CUDA by asking whether it is available")
        if call.name in _AUTOCASTS and call.get(1, "dtype") == External("torch.bfloat16"):
            m.emit(Cuda("uses CUDA to ask whether it has bfloat16", uses=True))


def _is_for_cuda(call: Invocation) -> bool:
    names_device = call.name in (*_AUTOCASTS, "torch.amp.GradScaler")
    device = call.get(0, "device_type", "device") if names_device else None
    switch = call.get(0 if call.name == "torch.cuda.amp.autocast" else None, "enabled")
    return (
        devices.is_cuda(device or devices.CUDA)
        and known(switch or TRUE) is True
        and call.get(None, "cpu") is None
    )
