"""Reader-writer locks that are found from the tensors they guard."""

import contextlib
import time
from collections.abc import Iterator

from . import _cuda, _holder, _keys


def reading(
    *objects: object, timeout: float | None = None
) -> contextlib.AbstractContextManager[None]:
    """Keep writers away from the shared tensors in `objects`; other readers may enter.

    Takes models, optimizers, tensors, and containers or objects that hold them. Private tensors
    are not locked. Raises TimeoutError after waiting `timeout` seconds.
    """
    return _locked(objects, False, timeout)


def writing(
    *objects: object, timeout: float | None = None
) -> contextlib.AbstractContextManager[None]:
    """Keep every other thread and process away from the shared tensors in `objects`.

    Takes what `reading` takes. Raises RuntimeError inside `reading` of the same tensors.
    """
    return _locked(objects, True, timeout)


@contextlib.contextmanager
def _locked(objects: tuple[object, ...], exclusive: bool, timeout: float | None) -> Iterator[None]:
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout must be None or at least 0, not {timeout!r}")
    memory = _keys.find(objects, to_write=exclusive)
    if not memory.keys:
        yield
        return
    deadline = None if timeout is None else time.monotonic() + timeout
    holder = _holder.of_this_thread()
    hold = holder.acquire(memory.keys, exclusive, deadline)
    try:
        yield
    finally:
        try:
            for device in memory.devices:  # Kernels that the block queued may still be running.
                _cuda.synchronize(device)
        finally:
            holder.release(hold)
