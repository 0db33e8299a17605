"""Importing this starts the observer: it records how its process begins and ends."""

from __future__ import annotations

import _thread
import atexit
import faulthandler
import fcntl
import os
import sys
import time

from . import forks, journal, ranks, steps
from .hooks import AfterImport, precede
from .journal import guarded

# SIGURG is ignored by default, so it is harmless to a process that has lost the handler.
_SIGURG = sys.modules["_signal"].SIGURG
_HIGH_DESCRIPTOR = 200


class _Life:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._forked_at = 0.0
        self._status: object = None
        self._stacks = -1

    def start(self) -> None:
        command, library = getattr(sys, "orig_argv", []), os.path.dirname(os.__file__)
        journal.record("started", os.getppid(), *self._identity(), command, library)

    def before_fork(self) -> None:
        self._forked_at = time.monotonic()

    def after_fork(self) -> None:
        parent, self._pid, self._status = self._pid, os.getpid(), None
        ranks.after_fork()
        if journal.caller()[0] != "subprocess":  # That child is about to become another program.
            inherited = forks.after_fork()
            steps.after_fork()
            fork = self._forked_at, journal.frames(), inherited, _cells()
            journal.record("forked", parent, *self._identity(), *fork)

    def _identity(self) -> tuple[int, int, int]:
        """When this process was born, its main thread, and where its stacks are written."""
        with open("/proc/self/stat", "rb") as stat:
            born = int(stat.read().rpartition(b")")[2].split()[19])
        name = journal.path(f"{self._pid}.stacks")
        with open(name, "ab") as file:
            if self._stacks >= 0 and _is_ours(self._stacks):
                os.dup2(file.fileno(), self._stacks, inheritable=False)
            else:
                self._stacks = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _HIGH_DESCRIPTOR)
        # Unlike a handler in Python, this one answers while the process is stuck in native code.
        faulthandler.register(_SIGURG, self._stacks)
        return born, _thread.get_ident(), self._stacks

    def watch_ranks(self, c10d: object) -> None:
        ranks.attach(c10d, self._record_crashes)

    def _record_crashes(self) -> None:
        if not faulthandler.is_enabled() and _is_ours(self._stacks):
            faulthandler.enable(self._stacks)

    def exiting(self, status: object = None) -> None:
        self._status = status

    def end(self, status: object = None) -> None:
        if status is None:
            status = 1 if hasattr(sys, "last_value") else self._status or 0
        guarded(ranks.leave)()
        journal.record("ended", int(status) if isinstance(status, int) else 1)


def _is_ours(descriptor: int) -> bool:
    return os.path.realpath(f"/proc/self/fd/{descriptor}").startswith(journal.path(""))


def _cells() -> dict[str, str]:
    """The text of a notebook's cells, which stacks name by files that do not exist."""
    cache = getattr(sys.modules.get("linecache"), "cache", {})
    return {name: "".join(entry[2]) for name, entry in cache.items() if "ipykernel_" in name}


_life = _Life()
_life.start()
os.register_at_fork(before=_life.before_fork, after_in_child=guarded(_life.after_fork))
atexit.register(guarded(_life.end))
precede(os, "_exit", _life.end)
precede(sys, "exit", _life.exiting)
_imports = AfterImport(
    {
        "torch.autograd": forks.watch_autograd,
        "torch.cuda": forks.watch_cuda,
        "torch.compiler": steps.watch_compiler,
        "torch.optim.optimizer": steps.attach,
        "torch.distributed.distributed_c10d": _life.watch_ranks,
    }
)
sys.meta_path.insert(0, _imports)
_imports.look()
