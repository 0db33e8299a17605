"""Tells a process that works, or would if it had a core, from one that waits or polls."""

from __future__ import annotations

from dataclasses import dataclass

from . import procfs

# Launchers and process groups poll many times a second, and stay well under these.
_BUSY_SHARE = 0.05
_BUSY_SECONDS = 0.025
_SECONDS_A_POLL = 0.005


@dataclass(frozen=True)
class Activity:
    threads: dict[int, procfs.Thread]
    bytes_moved: list[str]

    @classmethod
    def of(cls, pid: int) -> Activity:
        return cls(procfs.threads(pid), procfs.bytes_moved(pid))

    def shows_progress(self, before: Activity, seconds: float) -> bool:
        if self.bytes_moved != before.bytes_moved:
            return True
        for number, thread in self.threads.items():
            earlier = before.threads.get(number, procfs.Thread("S", 0, 0))
            used = thread.cpu_seconds - earlier.cpu_seconds
            if used > max(_BUSY_SECONDS, _BUSY_SHARE * seconds):
                return True
            # A starved thread uses little CPU, but unlike one that polls it seldom sleeps.
            if thread.state in "RD" and (thread.sleeps - earlier.sleeps) * _SECONDS_A_POLL <= used:
                return True
        return False

    def is_frozen(self, before: Activity, pid: int) -> bool:
        """The main thread has not woken, and no other is at work."""
        asleep = all(thread.state == "S" for thread in self.threads.values())
        return asleep and self.threads.get(pid) == before.threads.get(pid)
