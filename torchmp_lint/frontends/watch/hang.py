"""Says where each process of a stalled job is, what it waits for, and the likely cause."""

from __future__ import annotations

import shlex
import signal
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from pathlib import Path

from ...diagnostics.finding import Evidence, Finding
from ..output.full import code_cells
from ..output.table import clipped, table
from ..output.terminal import Line
from ..output.words import row_name
from . import procfs
from .findings import step_of
from .processes import Process, Processes, Use
from .ranks import Rank, awaited, jobs
from .stacks import Sources, Stack, passes_through


class _Wait(Enum):
    EXIT = "waits for {} to end"
    RESULT = "waits for a result from {}"
    MESSAGE = "waits for a message from another process"
    READER = "waits for another process to take what it has sent"
    SIGNAL = "waits for another process to reach a barrier or set an event"
    LOCK = "waits for a lock"
    JOINING = "waits for the other ranks to join"


# The first row that a library's frames match says what they wait for.
_WAITS = (
    (_Wait.READER, "/multiprocessing/queues.py", "_finalize_join put"),
    (_Wait.EXIT, "/multiprocessing/process.py", "join"),
    (_Wait.EXIT, "/multiprocessing/util.py", "_exit_function"),
    (_Wait.EXIT, "/multiprocessing/spawn.py", "join"),
    (_Wait.EXIT, "/subprocess.py", "wait communicate"),
    (_Wait.EXIT, "/elastic/agent/server/api.py", "_invoke_run"),
    (_Wait.RESULT, "/multiprocessing/pool.py", "get wait next"),
    (_Wait.RESULT, "/concurrent/futures/", "result wait as_completed shutdown"),
    (_Wait.RESULT, "/joblib/parallel.py", "_retrieve retrieve"),
    (_Wait.RESULT, "/torch/utils/data/dataloader.py", "_get_data"),
    (_Wait.MESSAGE, "/multiprocessing/queues.py", "get"),
    (_Wait.READER, "/multiprocessing/connection.py", "_send"),
    (_Wait.MESSAGE, "/multiprocessing/connection.py", "recv recv_bytes poll"),
    (_Wait.SIGNAL, "/multiprocessing/synchronize.py", "wait"),
    (_Wait.LOCK, "/multiprocessing/synchronize.py", "__enter__"),
    (_Wait.LOCK, "/_holder.py", "_wait"),
    (_Wait.JOINING, "/torch/distributed/distributed_c10d.py", "init_process_group new_group"),
)
_HELPERS = ("resource_tracker", "torch_shm_manager")


def title(process: Process, sources: Sources) -> str:
    rank = "" if process.rank is None else f"rank {process.rank}, "
    if process.fork:
        own = sources.own(process.fork.stack)[-1:]
        return f"{rank}forked" + "".join(
            f" at {row_name(at.location)}" for at in sources.calls(own)
        )
    if "--multiprocessing-fork" in process.command:
        return f"{rank}spawned by multiprocessing"
    program, *arguments = process.command or ["?"]
    return rank + clipped(shlex.join([Path(program).name, *arguments]), 70)


def is_helper(process: Process) -> bool:
    """One that multiprocessing or torch keeps to tidy up after the others."""
    return not process.fork and any(name in word for word in process.command for name in _HELPERS)


class Hang:
    def __init__(self, processes: Processes) -> None:
        self._processes, self._sources = processes, processes.sources
        self.shown = [each for each in processes.alive() if not is_helper(each)]
        self._waits = {each: self._wait_of(each) for each in self.shown}
        self._in_collective = {
            rank.process: (waiting[0].name, waiting[1])
            for job in jobs(processes.memberships)
            for rank in job
            if rank.process in self.shown and not rank.has_left and (waiting := awaited(rank, job))
        }
        tops = (each for each in self.shown if each.parent not in self.shown)
        self.tree = [line for top in tops for line in self._branch(top, "  ")]
        own = (self._sources.own(each.stack)[-1:] for each in self.shown)
        self.places = [self._sources.excerpt(frame).location for last in own for frame in last]
        """The lines of the user's that processes are on."""

    def _wait_of(self, process: Process) -> _Wait | None:
        stack, own = process.stack, self._sources.own(process.stack)
        stack = stack[len(stack) - stack[::-1].index(own[-1]) :] if own else stack
        if process.fork and stack[:1] and not own:
            stack = stack[len(process.fork.stack) :]
        rows = (wait for wait, file, names in _WAITS if passes_through(stack, file, *names.split()))
        return next(rows, None)

    def _branch(self, process: Process, indent: str) -> Iterator[Line]:
        about = f" (pid {process.pid}): {title(process, self._sources)}"
        yield [indent, (f"process {process.number}", "bold cyan"), about]
        yield from self._stack(process, process.stack, indent + "  ")
        if state := self._state(process):
            yield [indent, "  ", (state, "yellow")]
        for stack in process.stacks.values():
            if stack != process.stack and self._sources.own(stack):
                yield [indent, "  another thread:"]
                yield from self._stack(process, stack, indent + "    ")
        for child in self._children(process):
            yield from self._branch(child, indent + "    ")

    def _stack(self, process: Process, stack: Stack, indent: str) -> Iterator[Line]:
        calls = step_of(Use(process, stack), "", "", self._sources).calls
        calls = calls if self._sources.own(stack) else ()
        rows = [code_cells(call) for call in calls]
        if stack and not self._sources.own(stack[-1:]):
            file = "/".join(Path(stack[-1].file).parts[-2:])
            rows.append([(f"{file}:{stack[-1].row}", "dim"), (f"in {stack[-1].function}", "dim")])
        return table(rows, indent)

    def _children(self, process: Process) -> list[Process]:
        return [each for each in self.shown if each.parent is process]

    def _state(self, process: Process) -> str:
        if process.stuck_in_openmp is not None:
            return "waits for OpenMP threads that a fork does not copy"
        if process in self._in_collective:
            name, absent = self._in_collective[process]
            return f"waits in {name}" + f" for {_ranks(absent)}" * bool(absent)
        children, wait = self._children(process), self._waits[process]
        if (pid := procfs.awaited_child(process.pid)) is not None:
            children, wait = [each for each in children if each.pid == pid] or children, _Wait.EXIT
        if wait:
            return wait.value.format(_processes(children) or "its workers")
        return "" if process.stack else "its stack is not known"

    def causes(self, findings: Iterable[Finding], on_these_lines: Iterable[Finding]) -> list[str]:
        """Findings that explain a hang, then what else is known to."""
        stuck = any(each.stuck_in_openmp is not None for each in self.shown)
        failed = list(self._failures())
        prefixes = (
            *("TMP103", "TMP104") * stuck,
            *("TMP6",) * bool(self._in_collective),
            *("TMP101", "TMP102") * bool(failed),
        )
        named = [_named(each) for each in findings if each.code.startswith(prefixes)]
        if stuck and not named:
            named = ["a process was forked after torch's thread pool was used (TMP104)"]
        known = [*named, *failed[-1:], *self._undrained()]
        return known or [*map(_named, on_these_lines), *self._absences()]

    def _failures(self) -> Iterator[str]:
        for child in self._processes.all:
            waits = child.parent and self._waits.get(child.parent)
            if child.is_alive or not child.parent or waits in (None, _Wait.EXIT, _Wait.JOINING):
                continue
            forks = [each.fork.stack for each in self._children(child.parent) if each.fork]
            is_replaced = any(passes_through(s, "/pool.py", "_maintain_pool") for s in forks)
            if child.status or (child.status is None and child.fork and is_replaced):
                still = f"and process {child.parent.number} still waits"
                yield f"process {child.number} {ending(child.status)}, {still}"

    def _undrained(self) -> Iterator[str]:
        for child, wait in self._waits.items():
            parent = child.parent
            if wait is _Wait.READER and parent and self._waits.get(parent) is _Wait.EXIT:
                yield (
                    f"process {parent.number} joins process {child.number} before it has taken "
                    "what that process sent (see `torchmp-lint --explain join-before-drain`)"
                )

    def _absences(self) -> Iterator[str]:
        for name, absent in self._in_collective.values():
            if absent:
                yield f"other ranks wait in {name} for {_ranks(absent)}"
                return


def ending(status: int | None) -> str:
    if status is None:
        return "was killed or crashed"
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"ended with status {status}"


def _named(finding: Finding) -> str:
    unproven = ", though this run does not prove it" * (finding.evidence is Evidence.STATIC)
    place = row_name(finding.location)
    return f"{finding.code} {finding.name} at {place}{unproven}: {finding.message}"


def _processes(processes: Sequence[Process]) -> str:
    numbers = ", ".join(str(each.number) for each in processes)
    return numbers and f"process{'es' * (len(processes) > 1)} {numbers}"


def _ranks(ranks: Sequence[Rank]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(str(each.number) for each in ranks)}"
