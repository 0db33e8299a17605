"""Sets the observer in a command's way, and looks at its processes from outside."""

from __future__ import annotations

import os
import shutil
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from . import procfs
from .observer import journal
from .processes import Process, Processes
from .progress import Activity
from .stacks import parse_dump

_LONGEST_SILENCE = 10
_GRACE = 5


def install_observer(folder: Path) -> dict[str, str]:
    """Fill the folder, and return an environment in which Python will find the observer there."""
    source, caches = Path(journal.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = folder / "_torchmp_observer"
    shutil.copytree(source, package, ignore=caches, copy_function=shutil.copyfile)
    package.chmod(0o700)
    (package / "sitecustomize.py").rename(folder / "sitecustomize.py")
    (folder / journal.EVENTS).touch()
    (folder / journal.ANSWERS).touch()
    (folder / journal.BOARD).write_bytes(bytes(journal.BOARD_SIZE))
    search = filter(None, (str(folder), os.environ.get("PYTHONPATH")))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(search)}


class Watcher:
    def __init__(self, folder: Path, processes: Processes) -> None:
        self.idle_seconds = 0.0
        """For how long no process has made progress."""
        self._processes = processes
        self._board = journal.open_board(str(folder / journal.BOARD))
        self._activities: dict[Process, Activity] = {}
        self._last_step, self._looked_at = 0.0, time.monotonic()

    def look(self, interval: float) -> None:
        self._processes.update()
        before, step = self._activities, self._board[journal.LAST_STEP]
        now = self._activities = {each: Activity.of(each.pid) for each in self._processes.alive()}
        seconds, self._looked_at = time.monotonic() - self._looked_at, time.monotonic()
        progress = (
            step != self._last_step
            or now.keys() != before.keys()
            or any(now[each].shows_progress(before[each], seconds) for each in now)
        )
        self._last_step = step
        # Time for which this process was itself suspended, as by Ctrl-Z, does not count.
        self.idle_seconds = 0 if progress else self.idle_seconds + min(seconds, 2 * interval)
        stuck = [
            each
            for each in now.keys() & before.keys()
            if each.fork and each.stuck_in_openmp is None
            if now[each].is_frozen(before[each], each.pid) and procfs.sleeps_in(each.pid, "libgomp")
        ]
        self._read_stacks(stuck)
        for process in stuck:
            process.stuck_in_openmp = process.stack

    def take_stacks(self) -> None:
        """Ask each process where it is, and each rank for its collectives."""
        self._board[journal.COLLECTIVES_WANTED] = time.monotonic()
        self._read_stacks(self._processes.alive())

    def _read_stacks(self, processes: Iterable[Process]) -> None:
        asked = {}
        for process in processes:
            process.stacks = {}
            if (observer := process.observer) and _can_answer(process):
                asked[process] = observer.stacks_file, observer.stacks_file.stat().st_size
                _send(process, signal.SIGURG)
        answers = dict.fromkeys(asked, "")
        began = time.monotonic()
        while asked and time.monotonic() - began < _LONGEST_SILENCE:
            time.sleep(0.05)
            for process, (file, start) in list(asked.items()):
                text = file.read_text("latin-1")[start:]
                # A dump has no last line, and a process that is short of CPU may pause in it.
                ends = text and time.monotonic() - began > 1
                if text == answers[process] and (ends or not procfs.is_running(process.pid)):
                    del asked[process]
                answers[process], process.stacks = text, parse_dump(text)
        # Answering is not progress.
        self._activities |= {each: Activity.of(each.pid) for each in answers}

    def end_all(self) -> None:
        """SIGTERM first, so that launchers can tidy up."""
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            told: set[Process] = set()
            began = time.monotonic()
            while (alive := self._processes.alive()) and time.monotonic() - began < _GRACE:
                for process in set(alive) - told:
                    _send(process, signal_number)
                told.update(alive)
                time.sleep(0.1)
                self._processes.update()


def _can_answer(process: Process) -> bool:
    """The program may have closed the observer's descriptor, and reused its number."""
    observer = process.observer
    return (
        observer is not None
        and procfs.descriptor_target(process.pid, observer.descriptor) == str(observer.stacks_file)
        and not procfs.waits_for_a_signal(process.pid)
    )


def _send(process: Process, signal_number: int) -> None:
    now = procfs.sample(process.pid)
    if now and now.born == process.born:  # Otherwise the pid is another process's by now.
        with suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, signal_number)
