"""Pairs of accesses to shared parameters that two processes can make at one time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .events import Access, Event, Process, Read, Share, Write
from .facts import Tag
from .happens_before import multiplying_loops
from .parallelism import may_happen_in_parallel
from .values import Kind, Obj


@dataclass(frozen=True)
class Race:
    write: Write
    other: Access
    storage: Obj

    @property
    def share(self) -> Event:
        return self.write.shared[self.storage]

    @property
    def is_intended(self) -> bool:
        """Whether the program asked for the sharing, rather than got it by pickling."""
        return isinstance(self.share, Share)

    @property
    def is_locked(self) -> bool:
        return bool(_locks(self.write, self.storage) & _locks(self.other, self.storage))

    @property
    def write_is_at_fault(self) -> bool:
        """Whether the write holds no lock, or another one than the other write does."""
        if not _locks(self.write, self.storage):
            return True
        return isinstance(self.other, Write) and bool(_locks(self.other, self.storage))


def _locks(access: Access, storage: Obj) -> set[object]:
    """The locks held over an access that other processes can hold too."""
    found: set[object] = {Kind.RUNTIME_LOCK} if holds_runtime_lock(access, storage) else set()
    for lock in access.locks:
        if lock.kind not in (Kind.RUNTIME_LOCK, Kind.THREAD_LOCK) and not _is_private(lock, access):
            found.add(lock)
    return found


def holds_runtime_lock(access: Access, storage: Obj) -> bool:
    return any(
        (lock.aliases is None or any(each.root is storage.root for each in lock.aliases))
        and (lock.tag is Tag.WRITE_LOCK or not isinstance(access, Write))
        for lock in access.locks
        if lock.kind is Kind.RUNTIME_LOCK
    )


def _is_private(lock: Obj, access: Access) -> bool:
    """Whether each worker has a lock of its own."""
    process = access.process
    if process.begin is None:
        return False
    if lock.process is process and not process.children:
        return True
    per_worker = {each for loop in multiplying_loops(process) for each in (loop, *loop.mirrors)}
    return any(loop in per_worker for loop in lock.loops)


def is_model_part(storage: Obj) -> bool:
    return storage.root.kind is Kind.MODEL or storage.trainable


def find_races(processes: list[Process]) -> Iterator[Race]:
    """One race, at most, for each pair of accesses."""
    accesses = [access for process in processes for access in process.all(Access) if access.shared]
    by_storage: dict[tuple[Obj, Event], list[Access]] = defaultdict(list)
    for access in accesses:
        if isinstance(access, Write) or (isinstance(access, Read) and not access.is_alias):
            for storage, share in access.shared.items():
                by_storage[storage, share].append(access)
    for write in (access for access in accesses if isinstance(access, Write)):
        paired: set[Access] = set()
        for storage in sorted(write.shared, key=lambda each: each.born):
            for other in by_storage[storage, write.shared[storage]]:
                if other not in paired:
                    paired.add(other)
                    if may_happen_in_parallel(write, other, storage):
                        yield Race(write, other, storage)
