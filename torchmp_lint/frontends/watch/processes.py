"""The processes of a watched run, as the observers' records and /proc tell of them."""

from __future__ import annotations

import ast
import math
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import procfs
from .observer import journal
from .stacks import Sources, Stack, parse_dump, stack_of


@dataclass(frozen=True)
class Use:
    """The first time that a process did one kind of thing."""

    process: Process
    stack: Stack
    time: float = 0


@dataclass(frozen=True)
class Fork:
    stack: Stack
    time: float
    inherited: dict[str, Use]
    """The uses of autograd and CUDA that came before it."""


@dataclass(frozen=True)
class Overlap:
    step: Use
    other: Use
    verb: str
    """What the other process does to the parameters: `steps` or `reads`."""


@dataclass(frozen=True)
class Membership:
    """One process's time in a default process group."""

    process: Process
    file: Path
    store: str
    rank: int
    size: int
    joining: Use


@dataclass(frozen=True)
class Observer:
    main_thread: int
    descriptor: int
    stacks_file: Path


@dataclass(eq=False)
class Process:
    number: int
    pid: int
    born: int
    parent: Process | None
    command: list[str]
    time: float
    """When it was first known."""
    observer: Observer | None = None
    fork: Fork | None = None
    uses: dict[str, Use] = field(default_factory=dict)
    rank: int | None = None
    is_alive: bool = True
    cpu_seconds: float = 0
    status: int | None = None
    """Known only if the observer saw the end, or the parent left a zombie."""
    ended: float = math.inf
    stacks: dict[int, Stack] = field(default_factory=dict)
    """Of each thread, when they were last asked for."""
    stuck_in_openmp: Stack | None = None

    @property
    def stack(self) -> Stack:
        return self.stacks.get(self.observer.main_thread, ()) if self.observer else ()

    def crash_stack(self) -> Stack:
        """Where the main thread was, if a native thread aborted the process."""
        if self.observer is None:
            return ()
        text = self.observer.stacks_file.read_text("latin-1")
        dump = text.partition("Fatal Python error: Aborted")[2]
        return parse_dump(dump).get(self.observer.main_thread, ()) * ("Current thread" not in dump)


class Processes:
    """All that the command has started, in the order in which they became known."""

    def __init__(self, folder: Path, pid: int, command: list[str], sources: Sources) -> None:
        self.all: list[Process] = []
        self.overlaps: list[Overlap] = []
        self.memberships: list[Membership] = []
        self.faults: list[str] = []
        self.sources = sources
        self._folder, self._bytes_read = folder, 0
        self._by_pid: dict[int, Process] = {}
        root = procfs.sample(pid)
        self._process(pid, root.born if root else 0, os.getpid(), time.monotonic(), command)

    def alive(self) -> list[Process]:
        return [process for process in self.all if process.is_alive]

    def update(self) -> None:
        with open(self._folder / journal.EVENTS, "rb") as events:
            events.seek(self._bytes_read)
            lines = events.read().rpartition(b"\n")[0].splitlines()
        for line in lines:
            self._bytes_read += len(line) + 1
            try:
                self._take(*ast.literal_eval(line.decode()))
            except (SyntaxError, ValueError, KeyError):
                self.faults.append("a record was lost, as happens when the disk is full")
        pending = self.alive()
        for process in pending:
            now = procfs.sample(process.pid)
            if now is None or now.born != process.born:
                process.is_alive = False
            elif now.zombie_status is not None:
                process.is_alive, process.status = False, now.zombie_status
            else:
                process.command = procfs.command(process.pid) or process.command
                process.cpu_seconds = now.cpu_seconds
                pending += self._new_children(process)

    def _new_children(self, parent: Process) -> list[Process]:
        known = len(self.all)
        for pid in procfs.children(parent.pid):
            if (child := procfs.sample(pid)) and child.parent == parent.pid:
                self._process(pid, child.born, parent.pid, time.monotonic(), [])
        return self.all[known:]

    def _process(self, pid: int, born: int, parent: int, at: float, command: list[str]) -> Process:
        known = self._by_pid.get(pid)
        if known is None or known.born != born:
            # A process in between, such as a shell, may have come and gone unseen.
            above = self._by_pid.get(parent, self.all[0]) if self.all else None
            known = self._by_pid[pid] = Process(len(self.all), pid, born, above, command, at)
            self.all.append(known)
        return known

    def _take(self, kind: str, pid: int, at: float, *details: Any) -> None:
        if kind in ("started", "forked"):
            parent, born, thread, descriptor, *details_of_start = details
            process = self._process(pid, born, parent, at, [])
            process.observer = Observer(thread, descriptor, self._folder / f"{pid}.stacks")
            process.time, process.status = at, None
            (self._started if kind == "started" else self._forked)(process, *details_of_start)
        elif kind == "fault":
            self.faults.append(details[0])
        elif kind == "ended":
            self._by_pid[pid].status, self._by_pid[pid].ended = details[0], at
        elif kind == "used":
            self._by_pid[pid].uses[details[0]] = self._use(pid, details[1], at)
        elif kind == "overlap":
            frames, other, verb, others = details
            self.overlaps.append(Overlap(self._use(pid, frames), self._use(other, others), verb))
        elif kind == "joined":
            name, store, rank, size, frames = details
            process, joining = self._by_pid[pid], self._use(pid, frames, at)
            process.rank = rank
            file = self._folder / name
            self.memberships.append(Membership(process, file, store, rank, size, joining))

    def _started(self, process: Process, command: list[str], library: str) -> None:
        process.fork, process.command = None, command or process.command
        self.sources.libraries.add(library)

    def _forked(
        self, process: Process, at: float, frames: Any, inherited: Any, cells: dict[str, str]
    ) -> None:
        before = {kind: self._use(*use) for kind, use in inherited.items()}
        process.fork = Fork(stack_of(frames), at, before)
        self.sources.cells.update(cells)

    def _use(self, pid: int, frames: Any, at: float = 0) -> Use:
        return Use(self._by_pid[pid], stack_of(frames), at)
