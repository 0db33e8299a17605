"""Sets what a run showed beside what the code shows, under the project's settings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ...diagnostics.finding import Evidence, Finding, Location, Severity, TraceStep
from ...driver.projects import Project
from ...driver.run import Run
from ...driver.suppression import FindingFilter
from ...source.file import UnreadableError

# A run shows the effect, which the rules of one set have in common.
_SAME_EFFECT = ({"TMP103", "TMP104"}, {"TMP601", "TMP602", "TMP603", "TMP604"})


class Code:
    """The user's files that a run has led to. They are analysed only when that has happened."""

    def __init__(self, find: Callable[[list[Path]], list[Project]], places: Iterable[Location]):
        self.projects = find(sorted({at.path for at in places if at.path.is_file()}))
        # A `noqa` on a finding must also cover what confirms it, so suppression comes last.
        self._static = Run(self.projects).check(inline_noqa=False).findings

    def judged(self, observed: Finding, default: Project) -> Finding | None:
        """The static finding that this confirms, or else itself. None if it is not wanted."""
        candidates = [each for each in self._static if _is_borne_out(each, observed)]
        finding = observed
        if candidates:
            static = max(candidates, key=lambda each: _likeness(each, observed))
            finding = replace(static, evidence=Evidence.CONFIRMED, severity=Severity.ERROR)
        return finding if self._is_wanted(finding, default) else None

    def at(self, places: Sequence[Location], default: Project) -> list[Finding]:
        """The static findings on any of these lines."""
        found = (each for each in self._static if any(_holds(each.location, p) for p in places))
        return [each for each in found if self._is_wanted(each, default)]

    def _is_wanted(self, finding: Finding, default: Project) -> bool:
        path = finding.location.path
        project = next((each for each in self.projects if path in each.workspace.files), default)
        if finding.code == "TMP301" and project.settings.hogwild:
            return False
        workspace = project.workspace.retargeted([path])
        try:
            source = workspace.load(path)
        except UnreadableError:
            source = None
        finding_filter = FindingFilter(replace(project, workspace=workspace), frozenset())
        return finding_filter.wanted(finding, source)


def places(steps: Iterable[TraceStep]) -> list[Location]:
    return [call.location for step in steps for call in step.calls]


def _holds(span: Location, line: Location) -> bool:
    is_same_text = (span.path, span.cell) == (line.path, line.cell)
    return is_same_text and span.start.row <= line.start.row <= span.end.row


def _is_borne_out(static: Finding, observed: Finding) -> bool:
    codes = next((codes for codes in _SAME_EFFECT if observed.code in codes), {observed.code})
    if static.code not in codes or static.near_miss:
        return False
    spans = [static.location, *places(static.trace)]
    if observed.code == "TMP301":
        return any(_holds(static.location, line) for line in places(observed.trace[:1]))
    if observed.code.startswith("TMP6"):
        return any(_holds(s, step.calls[-1].location) for s in spans for step in observed.trace)
    # The static trace has the line that makes a process, and the run the line that starts it.
    files = {at.path for at in places(s for s in static.trace if s.role == "fork")}
    is_same_fork = any(at.path in files for at in places(observed.trace[-2:-1]))
    child_line = observed.trace[-1].calls[-1].location
    # A finding that stands on the child's line, as under a server, is told by that line alone.
    return (is_same_fork or observed.location == child_line) and any(
        _holds(span, child_line) for span in places(static.trace[-1:])
    )


def _likeness(static: Finding, observed: Finding) -> tuple[int, int]:
    spans = places(static.trace)
    shared = sum(any(_holds(span, line) for span in spans) for line in places(observed.trace))
    return shared, -abs(static.location.start.row - observed.location.start.row)
