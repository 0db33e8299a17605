"""The multiprocessing context: fork's meaning, spawn's safety."""

import concurrent.futures
import multiprocessing
import sys
from collections.abc import Callable
from multiprocessing import context, managers
from typing import Any, ClassVar

from . import _channels, _cpython_private, _forkserver, _launch, _program
from ._call import Reduction


class Process(_cpython_private.LaunchedProcess):
    """A spawned process that receives its arguments and state as a forked one would."""

    def _make_popen(self) -> Any:
        return _launch.start(self, _cpython_private.spawn_launcher())


class FastProcess(Process):
    """The same, forked from a server that has imported torch and run nothing."""

    def _make_popen(self) -> Any:
        return _forkserver.start(self)


FastProcess.__name__ = "Process"  # A worker is named after its class.


class Context(context.SpawnContext):
    """Everything that a stock context has, and `ProcessPoolExecutor`."""

    Process: ClassVar[type[Process]] = Process  # type: ignore[assignment]

    def Queue(self, maxsize: int = 0) -> _channels.Queue:
        return _channels.Queue(maxsize, ctx=self)

    def JoinableQueue(self, maxsize: int = 0) -> _channels.JoinableQueue:
        return _channels.JoinableQueue(maxsize, ctx=self)

    def SimpleQueue(self) -> _channels.SimpleQueue:
        return _channels.SimpleQueue(ctx=self)

    def Pipe(self, duplex: bool = True) -> tuple[Any, Any]:
        first, second = multiprocessing.Pipe(duplex)
        return _channels.adopt(first), _channels.adopt(second)

    def Manager(self) -> managers.SyncManager:
        serializer: Any = _channels.ManagerListener
        manager = managers.SyncManager(serializer=serializer, ctx=self)
        manager.start()
        return manager

    def ProcessPoolExecutor(
        self,
        max_workers: int | None = None,
        mp_context: context.BaseContext | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        **options: Any,
    ) -> concurrent.futures.ProcessPoolExecutor:
        """The stock executor with its stock parameters, on this context."""
        if mp_context not in (None, self):
            raise ValueError("this executor runs on the context that makes it: drop mp_context")
        return concurrent.futures.ProcessPoolExecutor(
            max_workers, self, initializer, initargs, **options
        )

    def __reduce__(self) -> Reduction:
        return _context, (self is _FAST,)


class FastContext(Context):
    Process = FastProcess


_SPAWN, _FAST = Context(), FastContext()


def _context(fast: bool) -> Context:
    return _FAST if fast else _SPAWN


def get_context(*, fast: bool = False) -> Context:
    """A context whose workers start clean, yet see what forked ones would.

    Shared tensors stay shared and private ones private; lambdas and notebook definitions travel;
    globals, random state and settings are inherited. With `fast=True`, on Linux, workers after the
    first start about as quickly as forked ones.
    """
    _program.add_package_of(sys._getframe(1).f_globals.get("__name__", ""))
    return _context(fast)
