"""What one thread holds in the lock file, and the order in which it takes more."""

import contextvars
import functools
import itertools
import os
import threading
import time
import weakref
from dataclasses import dataclass, field

from . import _cpython_private, _keys, _lock_file, _long_wait, _range_locks

_AFTER_THE_WORKERS_HAVE_ENDED = -50
_MOST_SPANS = 1000


@dataclass(eq=False)
class Hold:
    """What one `with` block asks for, and the keys and byte ranges that it adds to its thread's."""

    keys: set[int]
    exclusive: bool
    read: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)
    spans: list[range] = field(default_factory=list)
    gates: list[range] = field(default_factory=list)
    padding: list[range] = field(default_factory=list)  # Bytes in `spans` that belong to no key.


# The blocks around the running code. Each asyncio task has its own, and starts with its creator's.
_enclosing = contextvars.ContextVar[tuple[Hold, ...]]("enclosing", default=())


def _spans(keys: set[int]) -> list[range]:
    first, last = min(keys), max(keys)
    if last - first + 1 == len(keys):
        return [range(first, last + 1)]
    starts = sorted(key for key in keys if key - 1 not in keys)
    stops = sorted(key + 1 for key in keys if key + 1 not in keys)
    return list(map(range, starts, stops))


def _padded(spans: list[range]) -> tuple[list[range], list[range]]:
    """Fewer spans and the gaps that they swallow: Linux scans all of a file's locks to add one."""
    gaps = sorted((range(a.stop, b.start) for a, b in itertools.pairwise(spans)), key=len)
    padding, kept = gaps[: 1 - _MOST_SPANS], gaps[1 - _MOST_SPANS :]
    starts = sorted([spans[0].start, *(gap.stop for gap in kept)])
    stops = sorted([spans[-1].stop, *(gap.start for gap in kept)])
    return list(map(range, starts, stops)), padding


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

    def acquire(self, hold: Hold, deadline: float | None) -> None:
        """Whatever happens here, `release` undoes it."""
        keys = self._missing(hold)
        (hold.written if hold.exclusive else hold.read).update(keys)
        if keys:
            for outer in self._holds:
                self._unlock(outer.padding)  # This block may need those bytes in another mode.
                outer.padding = []
            hold.spans = _spans(keys)
        # A waiter holds the gates, so nobody overtakes it. A thread that holds something already
        # goes past them, since that waiter may be waiting for this very thread.
        if not self._holds:
            if len(hold.spans) > _MOST_SPANS and self._handle.SPLITS_RANGES:
                hold.spans, hold.padding = _padded(hold.spans)
            hold.gates = [range(s.start + _keys.LIMIT, s.stop + _keys.LIMIT) for s in hold.spans]
        began = time.monotonic()
        for gate in hold.gates:  # In ascending order, as in every other process.
            if not self._handle.try_lock(gate, True):
                self._wait(hold, gate, True, began, deadline)
        self._take_all(hold, began, deadline)
        self._unlock(hold.gates)
        hold.gates = []
        _enclosing.set((*(outer for outer in _enclosing.get() if outer in self._holds), hold))
        self._holds.append(hold)

    def _missing(self, hold: Hold) -> set[int]:
        """The keys that this thread lacks. Raises if it would have to wait for itself."""
        keys = hold.keys
        for outer in self._holds:
            conflicts = (hold.exclusive or outer.exclusive) and outer not in _enclosing.get()
            if conflicts and not hold.keys.isdisjoint(outer.keys):
                raise RuntimeError(
                    "another task of this thread has locked these tensors, and waiting would "
                    "stop it too; do not await inside reading() or writing()"
                )
            if hold.exclusive and not keys.isdisjoint(outer.read):
                raise RuntimeError(
                    "writing() inside reading() of the same tensors would deadlock; "
                    "make the outer block writing()"
                )
            keys = keys - outer.read - outer.written
        return keys

    def _take_all(self, hold: Hold, began: float, deadline: float | None) -> None:
        """Never waits while holding a part, which a nested block elsewhere may be about to need."""
        taken: list[range] = []
        while len(taken) < len(hold.spans):
            waited_for = taken[:1]
            for span in hold.spans:
                if span in waited_for:
                    continue
                if not self._handle.try_lock(span, hold.exclusive):
                    self._unlock(taken)
                    self._wait(hold, span, hold.exclusive, began, deadline)
                    taken = [span]
                    break
                taken.append(span)

    def _wait(
        self, hold: Hold, span: range, exclusive: bool, began: float, deadline: float | None
    ) -> None:
        wait = _long_wait.Wait(self._handle.descriptor, hold.spans, hold.exclusive, began)
        with _long_wait.watched(wait):
            if not self._handle.lock(span, exclusive, deadline):
                raise TimeoutError(
                    "timed out waiting for tensors that another thread or process holds"
                )

    def _unlock(self, spans: list[range]) -> None:
        for span in spans:
            self._handle.unlock(span)

    def release(self, hold: Hold) -> None:
        """May be interrupted anywhere, and called again."""
        if not self._open:  # This is a child that was forked inside the block.
            return
        if hold in self._holds[:-1]:
            # Generators can leave blocks out of order, and a later block relies on this one.
            heir = self._holds[self._holds.index(hold) + 1]
            heir.read |= hold.read
            heir.written |= hold.written
            heir.spans += hold.spans
            heir.padding += hold.padding
        else:
            self._unlock(hold.spans + hold.gates)
        hold.spans, hold.gates = [], []
        if hold in self._holds:
            self._holds.remove(hold)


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
