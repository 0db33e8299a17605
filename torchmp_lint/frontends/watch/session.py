"""One watched run, from the start of the command to the report."""

from __future__ import annotations

import signal
import tempfile
import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from ..output.terminal import Terminal
from .hang import Hang
from .job import Job, Signal
from .processes import Processes
from .reporter import Reporter
from .stacks import Sources
from .watcher import Watcher, install_observer

_SHORTEST_INTERVAL = 0.25
# Looking at a large job takes longer, and is done less often.
_REST = 200
# Ctrl-C reaches the program as soon as the linter, so an idle job's stacks are taken beforehand.
_STACKS_AFTER = 1.5
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def watch(arguments: Namespace, err: Terminal) -> int:
    """Returns the exit status, which is negative if a signal ended the command."""
    reporter = Reporter(arguments, err)
    with tempfile.TemporaryDirectory(prefix="torchmp-lint-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        with closing(Job(arguments.command, install_observer(folder))) as job:
            sources = Sources(reporter.project.workspace, libraries={str(folder)})
            processes = Processes(folder, job.pid, arguments.command, sources)
            session = _Session(job, processes, Watcher(folder, processes), reporter)
            session.follow(arguments.hang_after, arguments.kill_on_hang)
        processes.update()
        reporter.finish(processes, job.status or 0)
    status = job.status or 0
    if session.was_killed:
        return 128 - status if status < 0 else status or 1
    return status or int(reporter.fails and not arguments.exit_zero)


class _Session:
    def __init__(self, job: Job, processes: Processes, watcher: Watcher, reporter: Reporter):
        self.was_killed = False
        self._job, self._processes = job, processes
        self._watcher, self._reporter = watcher, reporter
        self._has_stacks = self._is_reported = False

    def follow(self, hang_after: float, kill: bool) -> None:
        interval, due = _SHORTEST_INTERVAL, time.monotonic() + _SHORTEST_INTERVAL
        while self._job.status is None:
            if received := self._job.next_signal(max(0, due - time.monotonic())):
                self._on_signal(received)
            elif self._job.status is None and time.monotonic() >= due:
                began = time.thread_time()
                self._watcher.look(interval)
                rest = min(_REST * (time.thread_time() - began), hang_after / 4)
                interval = max(_SHORTEST_INTERVAL, rest if not self._watcher.idle_seconds else 0)
                self._on_look(hang_after, kill)
                due = time.monotonic() + interval

    def _on_look(self, hang_after: float, kill: bool) -> None:
        idle = self._watcher.idle_seconds
        if not idle:
            self._has_stacks = self._is_reported = False
        elif not self._has_stacks and idle >= min(_STACKS_AFTER, hang_after / 2):
            self._watcher.take_stacks()
            self._has_stacks = True
        elif idle >= hang_after and not self._is_reported:
            self._is_reported = True
            self._watcher.take_stacks()
            next_step = "Ending the job." if kill else "The job is still running; Ctrl-C ends it."
            heading = f"no process has made progress for {hang_after:g} s."
            self._reporter.hang(Hang(self._processes), self._processes, heading, next_step)
            if kill:
                self.was_killed = self._reporter.is_interrupted = True
                self._watcher.end_all()

    def _on_signal(self, received: Signal) -> None:
        explains = received.number == signal.SIGINT and not self._is_reported
        if explains and not self._has_stacks:
            self._processes.update()
            self._watcher.take_stacks()
        hang = Hang(self._processes) if explains and not self._reporter.is_interrupted else None
        self._reporter.is_interrupted |= received.number in _ENDING_SIGNALS
        self._job.pass_on(received)
        if hang:
            self._reporter.hang(hang, self._processes, "interrupted.", "")
