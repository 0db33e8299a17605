"""Turns faults, which point into the analysis, into findings, which point into files."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..analysis.events import Site
from ..analysis.timeline import Timeline
from ..finding import Excerpt, Finding, Location, TraceStep
from ..lowering import nodes as ir
from ..rules.catalogue import Fault, Moment, Rule
from ..rules.linter_rules import UNREADABLE
from ..source.file import SourceFile, UnreadableError
from .surveying import Survey

Wanted = Callable[[Finding, SourceFile | None], bool]
_EXCERPT_WIDTH = 60


@dataclass
class Case:
    """One finding, with each program and path by which it is reached."""

    rule: Rule
    finding: Finding
    occurrences: list[tuple[Timeline, Fault]] = field(default_factory=list)
    wanted: bool = True


def excerpt(site: Site) -> Excerpt:
    node, source = site.node, site.unit.source
    end = ir.header_end(node) if isinstance(node, ir.Stmt) else node.end
    text = " ".join(source.code[node.start : min(end, node.start + 1000)].split())
    if len(text) > _EXCERPT_WIDTH:
        text = text[: _EXCERPT_WIDTH - 3] + "..."
    return Excerpt(source.location(node.start, end), text)


def _step(moment: Moment) -> TraceStep:
    role = moment.role or ("child" if moment.process.launch else "parent")
    return TraceStep(
        moment.process.number, role, tuple(map(excerpt, moment.site.stack())), moment.note
    )


def _finding(rule: Rule, fault: Fault, location: Location) -> Finding:
    trace = tuple(map(_step, fault.trace))
    return Finding(
        rule.code,
        rule.name,
        fault.message,
        location,
        trace,
        fault.bites,
        fault.help,
        near_miss=fault.near_miss,
    )


def cases(survey: Survey, wanted: Wanted) -> list[Case]:
    """All that the survey shows, each once, in file order."""
    workspace = survey.project.workspace
    grouped: dict[tuple[str, Location], list[tuple[Rule, Timeline, Fault]]] = {}
    for analysis in survey.analyses:
        for rule, fault in analysis.faults:
            assert analysis.timeline is not None
            key = (rule.code, excerpt(fault.at).location)
            grouped.setdefault(key, []).append((rule, analysis.timeline, fault))
    found = []
    for (_, location), group in grouped.items():
        group = [each for each in group if not each[2].near_miss] or group
        findings = (_finding(rule, fault, location) for rule, _, fault in group)
        # Another program may reach the same fault without touching a target.
        finding = next((each for each in findings if _touches(each, workspace.targets)), None)
        if finding is not None:
            rule, _, fault = group[0]
            is_wanted = wanted(finding, fault.at.unit.source)
            found.append(Case(rule, finding, [each[1:] for each in group], is_wanted))
    for path, error in survey.project.unreadable.items():
        if path in workspace.targets:
            finding = _unreadable(error)
            found.append(Case(UNREADABLE, finding, [], wanted(finding, _source(survey, path))))
    return sorted(found, key=lambda case: order(case.finding))


def order(finding: Finding) -> tuple[object, ...]:
    where = finding.location
    return where.path, where.cell or 0, where.start, finding.code


def _touches(finding: Finding, targets: frozenset[Path]) -> bool:
    places = (call.location for step in finding.trace for call in step.calls)
    return finding.location.path in targets or any(place.path in targets for place in places)


def _source(survey: Survey, path: Path) -> SourceFile | None:
    try:
        return survey.project.workspace.load(path)
    except UnreadableError:
        return None


def _unreadable(error: UnreadableError) -> Finding:
    return Finding(
        UNREADABLE.code,
        UNREADABLE.name,
        f"this file is not checked: {error.reason}",
        error.location,
        help="mend the file, or exclude it.",
    )
