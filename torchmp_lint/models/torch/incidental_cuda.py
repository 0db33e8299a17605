"""Calls that touch CUDA on the way to something else, and so spoil a later fork."""

from __future__ import annotations

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Cuda
from ...timeline.values import TRUE, External, known
from . import devices

_AUTOCASTS = ("torch.autocast", "torch.amp.autocast")
_ASK_FOR_CUDA: dict[str, tuple[int | None, int | None]] = {
    **dict.fromkeys(_AUTOCASTS, (0, 2)),
    "torch.amp.GradScaler": (0, None),
    "torch.cuda.amp.GradScaler": (None, None),
    "torch.cuda.amp.autocast": (None, 0),
    "torch.cuda.get_arch_list": (None, None),
    "accelerate.Accelerator": (None, None),
}
"""Each with the positions of its device and of `enabled`."""
_CALLS = frozenset({*_ASK_FOR_CUDA, "torch.Generator", "torch.nn.DataParallel"})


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
    device_at, switch_at = _ASK_FOR_CUDA[call.name]
    device = call.get(device_at, "device_type", "device") or devices.CUDA
    is_enabled = known(call.get(switch_at, "enabled") or TRUE) is True
    may_be_kept_on_cpu = "cpu" in call.kwargs  # An option of accelerate's.
    return devices.is_cuda(device) and is_enabled and not may_be_kept_on_cpu
