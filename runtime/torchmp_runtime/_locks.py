"""Reader-writer locks that are found from the tensors they guard."""

import contextlib
import functools
import time
import weakref
from collections.abc import Callable, Generator
from typing import Any

from . import _cuda, _holder, _keys


def reading(
    *objects: object, timeout: float | None = None
) -> contextlib.AbstractContextManager[None]:
    """Keep writers away from the shared tensors in `objects`; other readers may enter.

    Takes models, optimizers, tensors, and containers or objects that hold them. Private tensors
    are not locked. Raises TimeoutError after waiting `timeout` seconds.
    """
    return _Block(functools.partial(_locked, objects, False, timeout))


def writing(
    *objects: object, timeout: float | None = None
) -> contextlib.AbstractContextManager[None]:
    """Keep every other thread and process away from the shared tensors in `objects`.

    Takes what `reading` takes. Raises RuntimeError inside `reading` of the same tensors.
    """
    return _Block(functools.partial(_locked, objects, True, timeout))


def _locked(objects: tuple[object, ...], exclusive: bool, timeout: float | None) -> "_Steps":
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout must be None or at least 0, not {timeout!r}")
    memory = _keys.find(objects, to_write=exclusive)
    if not memory.keys:
        yield
        return
    holder, hold = _holder.of_this_thread(), _holder.Hold(memory.keys, exclusive)
    try:
        holder.acquire(hold, None if timeout is None else time.monotonic() + timeout)
        try:
            yield
        finally:
            for device in memory.devices:  # Kernels that the block queued may still be running.
                _cuda.synchronize(device)
        holder.release(hold)
    finally:
        holder.release(hold)  # Again, in case Ctrl-C cut the first one short.


_Steps = Generator[None, None, None]


class _Exit:
    """An `__exit__` that also takes effect if Ctrl-C lands before its first instruction.

    A `with` statement fetches it before entering and is its only owner, so it is collected the
    moment that the statement is left, in whichever way.
    """

    def __get__(self, block: "_Block | None", _: type) -> Callable[..., None]:
        if block is None:
            return _Block.leave
        leave = functools.partial(block.leave)
        if not block.entered:
            block.watch = weakref.ref(leave, block.leave)
        return leave


class _Block(contextlib.ContextDecorator):
    __exit__ = _Exit()

    def __init__(self, start: Callable[[], _Steps]) -> None:
        self._start = start
        self._steps: _Steps | None = None
        self.entered = False
        self.watch: Any = None

    def _recreate_cm(self) -> "_Block":  # ContextDecorator asks for one at each call.
        return _Block(self._start)

    def __enter__(self) -> None:
        if self.entered:
            raise RuntimeError("this lock is in use: call reading() or writing() for each block")
        self.entered, self._steps = True, self._start()
        next(self._steps)

    def leave(self, *_: object) -> None:
        if self._steps is not None:
            next(self._steps, None)
        self.entered, self.watch = False, None
