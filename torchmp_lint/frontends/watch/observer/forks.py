"""Notices the first use of autograd and of CUDA in each process."""

from __future__ import annotations

import os
import sys

from . import journal
from .hooks import Tripwire, precede

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# By kind, the process that used it first and its stack then. A fork inherits these.
_first: dict[str, tuple[int, journal.Frames]] = {}
_recorded: set[str] = set()


def watch_autograd(autograd: Any) -> None:
    def notice(_: object) -> bool:
        runs = journal.caller()[1] in ("_engine_run_backward", "backward", "grad")
        return runs and _used("autograd")

    Tripwire.lay(autograd.Variable, "_execution_engine", notice)


def watch_cuda(cuda: Any) -> None:
    native = sys.modules["torch._C"]
    if hasattr(native, "_cuda_getDeviceCount"):
        precede(native, "_cuda_getDeviceCount", lambda: _used("cuda-query"))
        _watch_cuda_start(cuda)


def _watch_cuda_start(cuda: Any) -> None:
    # `_lazy_init` asks this just before it starts CUDA, or raises because it cannot.
    precede(cuda, "_is_in_bad_fork", lambda: journal.caller()[1] == "_lazy_init" and _used("cuda"))


def after_fork() -> dict[str, tuple[int, journal.Frames]]:
    """Watch anew, and return what the child's ancestors did that it cannot do."""
    inherited = {}
    if "autograd" in _first:
        inherited["autograd"] = _first["autograd"]
        watch_autograd(sys.modules["torch.autograd"])
    if "cuda" in _recorded:
        _watch_cuda_start(sys.modules["torch.cuda"])
    _recorded.clear()
    # torch's own flag decides, and reading it starts nothing.
    if getattr(sys.modules.get("torch._C"), "_cuda_isInBadFork", bool)():
        uses = [use for kind, use in _first.items() if kind.startswith("cuda")]
        inherited["cuda"] = uses[0] if uses else (os.getppid(), ())
    return inherited


def _used(kind: str) -> bool:
    if kind not in _recorded:
        _recorded.add(kind)
        frames = journal.frames()
        _first.setdefault(kind, (os.getpid(), frames))
        journal.record("used", kind, frames)
    return True
