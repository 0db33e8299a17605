"""Decides whether CUDA memory may be exported. It never tries: a bad export fails silently."""

import ctypes
import os
import platform
import re
import sys
from pathlib import Path

import torch

_TEGRA_RELEASE = Path("/etc/nv_tegra_release")
_PTRACE_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_STATUS = Path("/proc/self/status")
_ALLOCATOR_SETTINGS = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_SYS_PIDFD_GETFD = 438
_CAP_SYS_PTRACE = 19


def reason_to_copy() -> str | None:
    """Why CUDA IPC cannot be trusted here, or None if it can."""
    choice = os.environ.get("TORCHMP_CUDA", "")
    if choice not in ("", "ipc", "copy"):
        raise ValueError(f"TORCHMP_CUDA must be 'ipc' or 'copy', not {choice!r}")
    if choice:
        return "TORCHMP_CUDA=copy" if choice == "copy" else None
    if platform.system() != "Linux":
        return f"CUDA IPC does not work on {platform.system()}"
    kernel = platform.release().lower()
    if "microsoft" in kernel:
        return "CUDA IPC does not work on WSL"
    if "tegra" in kernel or _TEGRA_RELEASE.exists():
        return "CUDA IPC does not work on Jetson"
    settings = ",".join(os.environ.get(name, "") for name in _ALLOCATOR_SETTINGS).replace(" ", "")
    if "backend:cudaMallocAsync" in settings or _allocator() != "native":
        return "only torch's native CUDA allocator can export memory"
    if "expandable_segments:True" in settings and not _receiver_may_take_descriptors():
        return "expandable_segments needs pidfd_getfd, which is denied here"
    return None


def _allocator() -> str:
    if not torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        return "native"
    return torch.cuda.get_allocator_backend()


def _receiver_may_take_descriptors() -> bool:
    if sys.platform != "linux":
        return False
    try:
        own = os.pidfd_open(os.getpid())
    except (AttributeError, OSError):
        return False
    taken = ctypes.CDLL(None).syscall(_SYS_PIDFD_GETFD, own, own, 0)
    os.close(own)
    if taken < 0:
        return False
    os.close(taken)
    # That showed that seccomp allows the call. Yama may still keep a child from its parent.
    scope = int(_PTRACE_SCOPE.read_text()) if _PTRACE_SCOPE.exists() else 0
    capabilities = re.findall(r"CapEff:\s*(\w+)", _STATUS.read_text())
    may_trace = any(int(mask, 16) >> _CAP_SYS_PTRACE & 1 for mask in capabilities)
    return scope == 0 or (scope < 3 and may_trace)
