"""Processes that analyse programs beside this one. Each has a thread here that feeds it."""

from __future__ import annotations

import multiprocessing
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any, NamedTuple

from ..diagnostics.errors import WorkerError
from ..index.entry_points import Program
from ..settings.schema import Settings
from ..source.disk import Disk
from ..source.workspace import Workspace
from . import deep_stack
from .analyser import Analyser
from .indexing import index_of
from .results import Result

START_METHOD = "fork" if sys.platform == "linux" else "spawn"
"""A forked worker begins with all that has been parsed and summarised."""
_IN_FLIGHT = 2
"""A worker's next program is already waiting, since its feeder may be slow to get the GIL."""


class Answer(NamedTuple):
    program: Program
    result: Result | None
    """None if the analysis failed."""
    seen: Disk


class _Recipe(NamedTuple):
    """What a spawned worker makes its analyser from."""

    workspace: Workspace
    settings: Settings
    traces: bool


class Workers:
    """`claim` gives the next program that no one has, and is called from several threads."""

    def __init__(self, analyser: Analyser, count: int, claim: Callable[[], Program | None]) -> None:
        self._claim = claim
        self._answers: SimpleQueue[Answer | Exception] = SimpleQueue()
        self._pipes: dict[BaseProcess, Connection] = {}
        # A daemonic process may have no children. If the system refuses one, fewer will do.
        with suppress(OSError):
            for _ in range(0 if multiprocessing.current_process().daemon else count):
                self._start(analyser)
        self._feeders = [
            threading.Thread(target=self._feed, args=each, daemon=True)
            for each in self._pipes.items()
        ]
        for feeder in self._feeders:
            feeder.start()

    def answers(self, *, wait: bool) -> list[Answer]:
        """Those that have arrived. Raises WorkerError if a worker has died."""
        found: list[Answer] = []
        while (wait and not found) or not self._answers.empty():
            if isinstance(answer := self._answers.get(), Exception):
                raise answer
            found.append(answer)
        return found

    def close(self) -> None:
        for process in self._pipes:
            process.kill()
        for feeder in self._feeders:
            feeder.join()
        for process, pipe in self._pipes.items():
            process.join()
            pipe.close()

    def _start(self, analyser: Analyser) -> None:
        context: Any = multiprocessing.get_context(START_METHOD)
        ours, theirs = context.Pipe()
        index = analyser.index
        fresh = _Recipe(index.workspace.portable(), index.settings, analyser.traces)
        given = (analyser, [ours, *self._pipes.values()]) if START_METHOD == "fork" else (fresh, [])
        process = context.Process(target=_work, args=(theirs, *given), daemon=True)
        with theirs, warnings.catch_warnings():
            # Python warns of a fork among threads. The others only wait, or draw the progress bar.
            warnings.simplefilter("ignore", DeprecationWarning)
            process.start()
        self._pipes[process] = ours

    def _feed(self, process: BaseProcess, pipe: Connection) -> None:
        sent: deque[Program] = deque()
        try:
            while True:
                while len(sent) < _IN_FLIGHT and (program := self._claim()) is not None:
                    sent.append(program)
                    pipe.send(program)
                if not sent:
                    return
                self._answers.put(pipe.recv())
                sent.popleft()
        except (EOFError, OSError):
            process.join()
            self._answers.put(WorkerError(sent[0].path, process.exitcode))
        except Exception as error:
            self._answers.put(error)


def _work(pipe: Connection, analyser: Analyser | _Recipe, inherited: Iterable[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers for an interrupt.
    for each in inherited:
        each.close()  # Or the parent's death would not end the pipe.
    with suppress(EOFError, OSError):
        deep_stack.run(lambda: _serve(analyser, pipe))


def _serve(analyser: Analyser | _Recipe, pipe: Connection) -> None:
    if isinstance(analyser, _Recipe):
        analyser = Analyser(index_of(analyser.workspace, analyser.settings), traces=analyser.traces)
    analyser.for_fixes = False
    disk = analyser.index.workspace.disk
    while True:
        program, mark = pipe.recv(), disk.mark()
        pipe.send(Answer(program, analyser.attempt(program), disk.since(mark)))
