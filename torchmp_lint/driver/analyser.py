"""Analyses one program at a time, and remembers each result while its inputs stay the same."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from ..diagnostics.finding import Location
from ..diagnostics.outcome import InternalError
from ..index.entry_points import Program, is_script
from ..index.project import Index
from ..interpreter import programs
from ..interpreter.module_summaries import ModuleSummaries
from ..models.library import Models
from ..rules.catalogue import Violation
from ..settings.shortcuts import Shortcut
from ..source.errors import UnreadableError
from ..timeline.events import ConfigurationRead, JoinGroup, Launch
from ..timeline.timeline import Timeline
from .coverage import coverage_of
from .launch_sites import LaunchSites
from .process_traces import program_trace
from .results import Result, finding_of, violations_in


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
    def __init__(self, index: Index, *, traces: bool = False, for_fixes: bool = False) -> None:
        self.index, self._traces, self._for_fixes = index, traces, for_fixes
        self._library = Models(index.settings)
        self.sites = LaunchSites(index)
        workspace = index.workspace
        self._summaries = (
            ModuleSummaries() if Shortcut.MODULE_SUMMARIES in workspace.shortcuts else None
        )
        key = (Analyser, index.settings, traces, len(workspace.files))
        self._entries = cast("dict[Program, _Entry]", workspace.cache.setdefault(key, {}))
        self._current: dict[Program, _Entry] = {}

    def result(self, program: Program) -> Result | None:
        """None if its file cannot be read, or turns out to be no script."""
        with blaming(program.path):
            unit = self.index.modules.unit(program.path)
            if unit is None or (program.function is None and not is_script(unit)):
                return None
            entry = self._entries.get(program)
            if entry is None or not self._is_current(entry.result):
                entry = self._entries[program] = self._analysed(program, keep=False)
        self._current[program] = entry
        return entry.result

    def analysis(self, program: Program) -> Analysis:
        """For a program that has a result. It is run again unless its Timeline was kept."""
        entry = self._current[program]
        if entry.analysis is None:
            with blaming(program.path):
                entry.analysis = self._analysed(program, keep=True).analysis
        assert entry.analysis is not None
        return entry.analysis

    def _is_current(self, result: Result) -> bool:
        if any(self._contents(path) != data for path, data in result.inputs.items()):
            return False
        for path in result.inputs:
            self.index.modules.unit(path)  # This notes the files that cannot be read.
        return True

    def _contents(self, path: Path) -> bytes | None:
        try:
            return self.index.workspace.read(path)
        except UnreadableError:
            return None

    def _analysed(self, program: Program, *, keep: bool) -> _Entry:
        timeline, journal = programs.run(self.index, self._library, self._summaries, program)
        entry = self._entry(program, timeline, keep=keep)
        is_spoilt = entry.analysis is not None and journal.has_changed_tensors()
        journal.swap()
        if is_spoilt:
            # Fixes would look for those tensors, so they get a run whose changes may stay.
            timeline, _ = programs.run(self.index, self._library, ModuleSummaries(), program)
            entry = self._entry(program, timeline, keep=True)
        return entry

    def _entry(self, program: Program, timeline: Timeline, *, keep: bool) -> _Entry:
        violations = violations_in(timeline)
        sites = [launch.handle.site for launch in timeline.all(Launch)]
        sites += [join.site for join in timeline.all(JoinGroup)]
        reads = timeline.all(ConfigurationRead)
        findings = [finding_of(timeline, *each) for each in violations]
        result = Result(
            program,
            tuple(dict.fromkeys(findings)),
            frozenset((site.unit.path, site.node.start) for site in sites),
            frozenset(frame.code_id for frame in timeline.frames),
            timeline.cut_short,
            program_trace(timeline) if self._traces and sites else None,
            {path: self._contents(path) for path in timeline.files},
            timeline.unresolved,
            coverage_of(timeline, self.sites),
            tuple(dict.fromkeys(each.failure for each in reads if each.failure)),
        )
        keep |= self._for_fixes and any(
            rule.fix and not each.near_miss for rule, each in violations
        )
        analysis = Analysis(timeline, {})
        for finding, (_, each) in zip(findings, violations, strict=True):
            analysis.violations.setdefault((finding.code, finding.location), []).append(each)
        return _Entry(result, analysis if keep else None)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InternalError:
        raise
    except Exception as error:
        raise InternalError(path) from error
