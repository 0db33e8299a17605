"""Room for deep recursion: libcst's parser segfaults on the usual stack."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

_STACK_BYTES = 255 * 2**20  # Windows allows no more
_RECURSION_LIMIT = 40_000
_FRAME_SLOTS = 2**18
_T = TypeVar("_T")


class _Heap:
    """Python does not count what `run` makes old, and so would never collect it by itself."""

    def __init__(self) -> None:
        self._blocks = 0

    def collect_if_doubled(self) -> None:
        blocks = sys.getallocatedblocks()
        if self._blocks and blocks > 2 * self._blocks:
            gc.collect()
            self._blocks = sys.getallocatedblocks()
        self._blocks = self._blocks or blocks


_HEAP = _Heap()


def run(work: Callable[[], _T]) -> _T:
    results: list[_T] = []
    errors: list[BaseException] = []

    def body() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    # CPython 3.11 and later keep frames in small chunks, and map and unmap one whenever a call
    # crosses a chunk's end. One huge frame gets a chunk of twice its size, and leaves half free.
    body.__code__ = body.__code__.replace(co_stacksize=_FRAME_SLOTS)
    _HEAP.collect_if_doubled()
    limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
    size = threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    # Syntax trees are many small objects that live long, which frequent collections only rescan.
    gc.set_threshold(1_000_000, 20, 20)
    try:
        thread = threading.Thread(target=body, daemon=True)
        thread.start()
        thread.join()
        sys.setrecursionlimit(limit)
    finally:
        threading.stack_size(size)
        if not gc.get_freeze_count():
            # This makes them old at once, or the next collection would scan them all.
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(*thresholds)
    if errors:
        raise errors[0]
    return results[0]
