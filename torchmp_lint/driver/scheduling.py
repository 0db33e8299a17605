"""Analyses every program that matters.

Results are taken in one fixed order. Other processes only work ahead of that order, so the
survey is the same for any number of them.
"""

from __future__ import annotations

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..index.entry_points import EntryPoints, Program
from ..index.liveness import Liveness
from ..index.modules import TOP_LEVEL, CodeId
from ..index.project import Index
from ..settings.shortcuts import Shortcut
from .cache.memory import Memory
from .guessing import with_guesses
from .launch_sites import LaunchSites
from .resources import FRUGAL, Resources
from .results import Result, Unreadable

if TYPE_CHECKING:
    from .analyser import Analyser, Analysis
    from .workers import Workers

Progress = Callable[[int, int], None]

ALONE_SECONDS = 0.25
"""Workers start once programs have taken this much CPU time, and as much again is expected."""
LONG_TEST = 50_000
"""Steps."""
_MAX_LONG_TESTS = 2


@dataclass(frozen=True)
class Survey:
    index: Index
    sites: LaunchSites
    analyser: Callable[[], Analyser]
    """It is made when it is first needed, since the interpreter takes long to import."""
    results: list[Result]
    unreadable: Mapping[Path, Unreadable]
    guessed: list[Result]
    """Of the programs that were run again with guesses. No fix rests on these."""

    def analysis(self, program: Program) -> Analysis:
        return self.analyser().analysis(self._by_program[program])

    @cached_property
    def _by_program(self) -> dict[Program, Result]:
        return {each.program: each for each in self.results}


def survey(
    index: Index,
    *,
    traces: bool = False,
    for_fixes: bool = False,
    progress: Progress | None = None,
    resources: Resources = FRUGAL,
) -> Survey:
    @cache
    def analyser() -> Analyser:
        from .analyser import Analyser

        return Analyser(index, sites, traces=traces, for_fixes=for_fixes)

    sites = LaunchSites(index)
    entry_points = EntryPoints(index)
    scripts = entry_points.scripts()
    programs = [
        *scripts,
        *entry_points.commands(),
        *entry_points.services(),
        *entry_points.functions(),
    ]
    unreadable = {path: Unreadable.of(error) for path, error in index.modules.unreadable.items()}
    memory = Memory(index.workspace, index.settings, traces, resources.store())
    if Shortcut.IDLE_SCRIPTS in index.workspace.shortcuts:
        _settle_idle(index, scripts, memory)
    results: list[Result] = []
    starters: list[Result] = []
    reached: set[CodeId] = set()
    with closing(_Scheduler(programs, analyser, memory, resources.jobs)) as scheduler:
        for done, program in enumerate(programs):
            if progress is not None:
                progress(done, len(programs))
            if not (_is_covered(program, reached) or scheduler.has_had_enough(program)):
                result = scheduler.result(_with_start_method(index, program, starters))
                results.append(result)
                reached |= result.covered
                if not _has_unknown_caller(program):
                    starters.append(result)
        guessed = [scheduler.result(each) for each in with_guesses(index, results)]
    memory.save()
    unreadable |= {each.location.path: each for result in results for each in result.unreadable}
    return Survey(index, sites, analyser, results, unreadable, guessed)


def _settle_idle(index: Index, scripts: list[Program], memory: Memory) -> None:
    """An idle script has an empty result, which is remembered like any other."""
    liveness = Liveness(index)
    for script in scripts:
        if memory.get(script) is None and (files := liveness.proof_of_idleness(script.path)):
            memory.add(Result(script, inputs=files))


def _has_unknown_caller(program: Program) -> bool:
    """A function, or an app for which no command or configuration file is found."""
    service = program.service
    return program.offset != TOP_LEVEL or bool(service and not (service.commands or service.config))


def _with_start_method(index: Index, program: Program, starters: list[Result]) -> Program:
    """Its caller is most likely one of the scripts that import it, unless it is a library's."""
    if not _has_unknown_caller(program):
        return program
    methods = {each.start_method for each in starters if program.path in each.inputs}
    if len(methods) != 1 or "" in methods or index.sizes.imports_large(program.path):
        return program
    return replace(program, start_method=methods.pop())


def _is_covered(program: Program, reached: set[CodeId]) -> bool:
    """A function that has run with real arguments gains nothing from unknown ones."""
    return program.offset != TOP_LEVEL and (program.path, program.offset) in reached


def _is_test(program: Program) -> bool:
    return program.offset != TOP_LEVEL and str(program.function).startswith("test_")


class _Scheduler:
    def __init__(
        self, programs: list[Program], analyser: Callable[[], Analyser], memory: Memory, jobs: int
    ) -> None:
        self._analyser, self._memory, self._jobs = analyser, memory, jobs
        self._waiting = deque(each for each in programs if memory.get(each) is None)
        self._scripts_due = {each.path for each in self._waiting if each.function is None}
        self._claimed: set[Program] = set()
        self._failed: set[Program] = set()
        self._lock = threading.Lock()
        self._reached: set[CodeId] = set()
        """By any result so far. It only guides the choice of what to work ahead on."""
        self._long_tests: Counter[Path] = Counter()
        self._costs: list[float] = []
        self._workers: Workers | None = None

    def result(self, program: Program) -> Result:
        self._collect(wait=False)
        while (result := self._memory.get(program)) is None:
            self._start_workers_if_worthwhile()
            if self._claim(program) or program in self._failed:
                start = time.process_time()
                self._note(program, self._analyser().result(program))
                self._costs.append(time.process_time() - start)
            elif (other := self._claim_next()) is not None:
                self._note(other, self._analyser().attempt(other))
                self._collect(wait=False)
            else:
                self._collect(wait=True)
        self._reached |= result.covered
        if _is_test(program) and result.steps > LONG_TEST:
            self._long_tests[program.path] += 1
        return result

    def has_had_enough(self, program: Program) -> bool:
        """A file may have dozens of tests that each run the same large trainer."""
        return _is_test(program) and self._long_tests[program.path] >= _MAX_LONG_TESTS

    def close(self) -> None:
        if self._workers is not None:
            self._workers.close()

    def _claim(self, program: Program) -> bool:
        with self._lock:
            is_free = program not in self._claimed
            self._claimed.add(program)
        return is_free

    def _claim_next(self) -> Program | None:
        with self._lock:
            while self._waiting:
                program = self._waiting.popleft()
                # A script that is still running will most likely cover its own functions.
                is_early = program.offset != TOP_LEVEL and program.path in self._scripts_due
                if self._is_wanted(program) and not is_early:
                    self._claimed.add(program)
                    return program
        return None

    def _is_wanted(self, program: Program) -> bool:
        is_spared = _is_covered(program, self._reached) or self.has_had_enough(program)
        return program not in self._claimed and not is_spared

    def _note(self, program: Program, result: Result | None) -> None:
        if program.function is None:
            self._scripts_due.discard(program.path)
        if result is None:
            self._failed.add(program)  # If its turn comes, it runs here and raises its error.
        else:
            self._memory.add(result)
            self._reached |= result.covered

    def _collect(self, *, wait: bool) -> None:
        for program, result, seen in self._workers.answers(wait=wait) if self._workers else ():
            self._analyser().index.workspace.disk.include(seen)
            self._note(program, result)

    def _start_workers_if_worthwhile(self) -> None:
        # The first program pays for imports, which says nothing of the others.
        costs = self._costs[1:]
        if self._workers or self._jobs == 1 or not costs or sum(costs) < ALONE_SECONDS:
            return
        others = sum(map(self._is_wanted, self._waiting)) - 1
        if others > 0 and others * sum(costs) / len(costs) >= ALONE_SECONDS:
            from .workers import Workers

            count = min(self._jobs - 1, (others + 1) // 2)
            self._workers = Workers(self._analyser(), count, self._claim_next)
