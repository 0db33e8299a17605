"""What one thread holds in the lock file, and the order in which it takes more."""

import functools
import os
import threading
import weakref
from dataclasses import dataclass

from . import _cpython_private, _keys, _lock_file, _range_locks

_AFTER_THE_WORKERS_HAVE_ENDED = -50


@dataclass(eq=False)
class Hold:
    """The keys that one `with` block added to its thread's, and their byte ranges."""

    read: set[int]
    written: set[int]
    spans: list[range]


def _spans(keys: set[int]) -> list[range]:
    first, last = min(keys), max(keys)
    if last - first + 1 == len(keys):
        return [range(first, last + 1)]
    starts = sorted(key for key in keys if key - 1 not in keys)
    stops = sorted(key + 1 for key in keys if key + 1 not in keys)
    return list(map(range, starts, stops))


class Holder:
    """Each thread has a handle of its own, so that threads exclude each other as processes do."""

    def __init__(self) -> None:
        self._open = False
        self._holds: list[Hold] = []
        with _opening:
            self._handle = _lock_file.join()
            self._open = True
            _holders.add(self)

    def close(self) -> None:
        if self._open:
            self._open = False
            self._handle.close()

    __del__ = close  # Its thread has ended.

    def is_usable(self) -> bool:
        return self._open and bool(self._holds or not _lock_file.was_removed(self._handle))

    def is_idle(self) -> bool:
        return not self._holds

    def acquire(self, keys: set[int], exclusive: bool, deadline: float | None) -> Hold:
        for outer in self._holds:
            if exclusive and not keys.isdisjoint(outer.read):
                raise RuntimeError(
                    "writing() inside reading() of the same tensors would deadlock; "
                    "make the outer block writing()"
                )
            keys = keys - outer.read - outer.written
        spans = _spans(keys) if keys else []
        # A waiter holds the gates, so nobody overtakes it. A thread that holds something already
        # goes past them, since that waiter may be waiting for this very thread.
        behind = [] if self._holds else spans
        gates = [range(span.start + _keys.LIMIT, span.stop + _keys.LIMIT) for span in behind]
        hold = Hold(set(), keys, spans) if exclusive else Hold(keys, set(), spans)
        try:
            for gate in gates:  # In ascending order, as in every other process.
                self._wait(gate, True, deadline)
            self._take_all(spans, exclusive, deadline)
            self._unlock(gates)
            self._holds.append(hold)
        except BaseException:
            self._unlock(spans + gates)
            raise
        return hold

    def _take_all(self, spans: list[range], exclusive: bool, deadline: float | None) -> None:
        """Never waits while holding a part, which a nested block elsewhere may be about to need."""
        taken: list[range] = []
        while len(taken) < len(spans):
            waited_for = taken[:1]
            for span in spans:
                if span in waited_for:
                    continue
                if not self._handle.try_lock(span, exclusive):
                    self._unlock(taken)
                    self._wait(span, exclusive, deadline)
                    taken = [span]
                    break
                taken.append(span)

    def _wait(self, span: range, exclusive: bool, deadline: float | None) -> None:
        if not self._handle.lock(span, exclusive, deadline):
            raise TimeoutError("timed out waiting for tensors that another thread or process holds")

    def _unlock(self, spans: list[range]) -> None:
        for span in spans:
            self._handle.unlock(span)

    def release(self, hold: Hold) -> None:
        if not self._open:  # This is a child that was forked inside the block.
            return
        at = self._holds.index(hold)
        del self._holds[at]
        if at == len(self._holds):
            self._unlock(hold.spans)
        else:
            # Generators can leave blocks out of order, and a later block relies on this one.
            heir = self._holds[at]
            heir.read |= hold.read
            heir.written |= hold.written
            heir.spans += hold.spans


_local = threading.local()
_holders = weakref.WeakSet[Holder]()
_opening = threading.RLock()  # Keeps a fork from inheriting a handle that is not listed yet.


def of_this_thread() -> Holder:
    holder: Holder | None = getattr(_local, "holder", None)
    if holder is None or not holder.is_usable():
        _leave_at_exit(os.getpid())
        holder = _local.holder = Holder()
    return holder


def _leave() -> None:
    holder = getattr(_local, "holder", None)  # Other threads may still be using theirs.
    if holder and holder.is_idle():
        holder.close()
    with _opening:
        _lock_file.remove_unused()


@functools.cache
def _leave_at_exit(pid: int | None) -> None:
    """Once in each process that locks, since a new worker drops the finalizers that it had."""
    _cpython_private.finalize(None, _leave, _AFTER_THE_WORKERS_HAVE_ENDED)


def _disown() -> None:
    # An inherited descriptor would keep the parent's locks alive after the parent's death.
    _opening.release()
    _range_locks.Native.after_fork()
    for holder in list(_holders):
        holder.close()


# Also in a parent that takes no lock: a Pool terminates its workers before they can tidy up.
_leave_at_exit(None)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_disown
    )
