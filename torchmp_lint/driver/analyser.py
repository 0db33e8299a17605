"""Analyses one program at a time."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from ..diagnostics.finding import Location
from ..diagnostics.outcome import InternalError
from ..index.entry_points import Program, is_script
from ..index.modules import TOP_LEVEL
from ..index.project import Index
from ..interpreter import programs
from ..interpreter.module_summaries import ModuleSummaries
from ..models.library import Models
from ..rules.catalogue import Rule, Violation
from ..rules.provisos import launches_behind
from ..settings.shortcuts import Shortcut
from ..timeline import caches
from ..timeline.events import ConfigurationRead, JoinGroup, Launch
from ..timeline.timeline import Timeline
from .cache import TIMELINES
from .launch_sites import LaunchSites
from .met_launches import coverage_of, unfinished
from .process_traces import program_trace
from .results import Result, Unreadable
from .violations import finding_of, violations_in


@dataclass(frozen=True)
class Analysis:
    """What a result was made from. Only fixes need it."""

    timeline: Timeline
    violations: dict[tuple[str, Location], list[Violation]]
    """By code and place."""


@dataclass
class _Entry:
    result: Result
    analysis: Analysis | None


class Analyser:
    def __init__(
        self,
        index: Index,
        sites: LaunchSites | None = None,
        *,
        traces: bool = False,
        for_fixes: bool = False,
    ) -> None:
        self.index, self.traces, self.for_fixes = index, traces, for_fixes
        self._may_be_only = not index.workspace.overlays
        """Whether the next program may be all that this process ever runs."""
        self._library = Models(index.settings)
        self.sites = sites or LaunchSites(index)
        workspace = index.workspace
        self._summaries = (
            ModuleSummaries() if Shortcut.MODULE_SUMMARIES in workspace.shortcuts else None
        )
        # A fix changes few programs, so the Timelines of the others serve the next pass too.
        self._kept = cast("dict[Program, _Entry]", workspace.cache.setdefault(TIMELINES, {}))

    def result(self, program: Program) -> Result:
        """It is empty if the file cannot be read, or turns out to be no script."""
        with blaming(program.path):
            unit = self.index.modules.unit(program.path)
            if unit is None or (program.function is None and not is_script(unit)):
                own = frozenset({program.path})
                return Result(program, inputs=own, unreadable=self._unreadable(own))
            entry = self._analysed(program, keep=False)
        if entry.analysis is not None:
            self._kept[program] = entry
        # A Timeline is full of cycles, and is cheapest to free while it is young.
        caches.clear()
        if self._may_be_only:
            self._may_be_only = False
        else:
            gc.collect(0)
        return entry.result

    def attempt(self, program: Program) -> Result | None:
        """For a program that may prove not to be needed. None if its analysis fails."""
        try:
            return self.result(program)
        except InternalError:
            if self._summaries is not None:
                self._summaries = ModuleSummaries()  # The run may have left its changes in them.
            return None

    def analysis(self, result: Result) -> Analysis:
        """The program is run again unless its Timeline was kept."""
        program = result.program
        entry = self._kept.get(program)
        if entry is None or entry.result is not result:
            with blaming(program.path):
                entry = _Entry(result, self._analysed(program, keep=True).analysis)
            self._kept[program] = entry
        assert entry.analysis is not None
        return entry.analysis

    def _unreadable(self, paths: Iterable[Path]) -> tuple[Unreadable, ...]:
        errors = self.index.modules.unreadable
        return tuple(Unreadable.of(errors[path]) for path in sorted(errors.keys() & paths))

    def _analysed(self, program: Program, *, keep: bool) -> _Entry:
        run = programs.run(self.index, self._library, self._summaries, program)
        entry = self._entry(program, run, keep=keep)
        is_spoilt = entry.analysis is not None and run.journal.has_changed_tensors()
        run.journal.swap()
        if is_spoilt:
            # Fixes would look for those tensors, so they get a run whose changes may stay.
            run = programs.run(self.index, self._library, ModuleSummaries(), program)
            entry = self._entry(program, run, keep=True)
        return entry

    def _entry(self, program: Program, run: programs.Run, *, keep: bool) -> _Entry:
        timeline = run.timeline
        violations = violations_in(timeline)
        if program.guesses:
            violations = _by_guesses(violations, program)
        sites = [launch.handle.site for launch in timeline.all(Launch)]
        sites += [join.site for join in timeline.all(JoinGroup)]
        coverage = coverage_of(timeline, self.sites)
        reads = timeline.all(ConfigurationRead)
        findings = [finding_of(timeline, *each) for each in violations]
        result = Result(
            program,
            tuple(dict.fromkeys(findings)),
            frozenset((site.unit.path, site.node.start) for site in sites),
            frozenset(frame.code_id for frame in timeline.frames),
            timeline.cut_short,
            program_trace(timeline) if self.traces and sites else None,
            timeline.files,
            timeline.unresolved,
            coverage,
            tuple(dict.fromkeys(each.failure for each in reads if each.failure)),
            self._unreadable(run.loaded),
            unfinished(timeline, self.sites, coverage),
            run.steps,
            run.start_method,
        )
        is_fixable = any(rule.fix and not each.near_miss for rule, each in violations)
        keep |= self.for_fixes and is_fixable and not program.guesses
        analysis = Analysis(timeline, {})
        for finding, (_, each) in zip(findings, violations, strict=True):
            analysis.violations.setdefault((finding.code, finding.location), []).append(each)
        return _Entry(result, analysis if keep else None)


def _by_guesses(
    violations: list[tuple[Rule, Violation]], program: Program
) -> list[tuple[Rule, Violation]]:
    """Those that the first run could not see. A guess at a caller, or among classes, is weak."""
    is_doubtful = program.offset != TOP_LEVEL or any(len(e.classes) > 1 for e in program.guesses)
    return [
        (rule, replace(each, near_miss=each.near_miss or is_doubtful))
        for rule, each in violations
        if any(launch.guess for launch in launches_behind(each))
    ]


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InternalError:
        raise
    except Exception as error:
        raise InternalError(path) from error
