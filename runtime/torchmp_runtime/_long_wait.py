"""Reports a lock wait that lasts. A thread does it, because the waiter sleeps in the kernel."""

import _thread
import contextlib
import functools
import glob
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing import current_process

from ._warning import warn_once

SECONDS = 15.0
_OWN_FILES = (os.path.dirname(__file__) + os.sep, contextlib.__file__)


@dataclass(frozen=True)
class Wait:
    descriptor: int
    spans: list[range]
    exclusive: bool
    since: float


class _Watchdog:
    def __init__(self) -> None:
        self.waits: dict[int, Wait] = {}  # By thread.
        self.running = threading.Lock()
        self._reported: set[tuple[str, int]] = set()

    def run(self) -> None:
        while self.running.acquire(blocking=False):
            try:
                time.sleep(SECONDS / 15)
                for thread, wait in self.waits.copy().items():
                    if time.monotonic() - wait.since >= SECONDS:
                        self._report(thread, wait)
            finally:
                self.running.release()
            if not self.waits:
                return

    def _report(self, thread: int, wait: Wait) -> None:
        frame = sys._current_frames().get(thread)
        stack = traceback.walk_stack(frame) if frame else ()
        places = ((caller.f_code.co_filename, line) for caller, line in stack)
        place = next((each for each in places if not each[0].startswith(_OWN_FILES)), ("?", 0))
        if place in self._reported:
            return
        self._reported.add(place)
        holders = " and ".join(sorted(set(_holders(wait)))) or "another thread or process"
        message = (
            f"{current_process().name} (pid {os.getpid()}) has waited {SECONDS:g} s here for "
            f"{'writing' if wait.exclusive else 'reading'}(), behind {holders}. It keeps waiting; "
            "a block that waits for this process would never end"
        )
        warn_once(message, *place)


def _holders(wait: Wait) -> Iterator[str]:
    """Linux lists each descriptor's locks, so holders need to record nothing."""
    inode = os.fstat(wait.descriptor).st_ino
    pattern = re.compile(rf"^lock:.* (READ|WRITE) +\S+ \S+:{inode} (\d+) (\d+)$", re.MULTILINE)
    known = {os.getpid(): "another thread of this process", os.getppid(): "its parent"}
    for path in glob.glob("/proc/[0-9]*/fdinfo/*"):
        pid = int(path.split("/")[2])
        with contextlib.suppress(OSError), open(path, encoding="latin-1") as file:
            for mode, first, last in pattern.findall(file.read()):
                if any(span.start <= int(last) and int(first) < span.stop for span in wait.spans):
                    doing = "reading" if mode == "READ" else "writing"
                    yield f"{known.get(pid, 'a process')} (pid {pid}, {doing})"


@functools.cache
def _watchdog(pid: int) -> _Watchdog:
    """A fork leaves the parent's thread behind."""
    return _Watchdog()


@contextlib.contextmanager
def watched(wait: Wait) -> Iterator[None]:
    watchdog, thread = _watchdog(os.getpid()), threading.get_ident()
    try:
        watchdog.waits[thread] = wait
        if not watchdog.running.locked():
            with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
                _thread.start_new_thread(watchdog.run, ())  # Unseen by code that joins all threads.
        yield
    finally:
        watchdog.waits.pop(thread, None)
