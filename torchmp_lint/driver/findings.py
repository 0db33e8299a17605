"""Merges the programs' results into one list of findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..diagnostics.finding import Finding, Location, Severity, file_order
from ..index.entry_points import Program
from ..settings.selection import UNREADABLE_FILE
from ..source.file import SourceFile, UnreadableError
from .pins import Pins
from .relevance import Relevance
from .results import Unreadable
from .scheduling import Survey

if TYPE_CHECKING:
    from ..rules.catalogue import Rule

Wanted = Callable[[Finding, SourceFile | None], bool]

_GUESSED = "the loader's dataset is not known"


@dataclass
class Merged:
    """One finding, with each program that reaches it."""

    finding: Finding
    programs: list[Program]
    is_wanted: bool

    @property
    def rule(self) -> Rule:
        return _rule(self.finding.code)


def merged(survey: Survey, wanted: Wanted) -> list[Merged]:
    """All that the survey shows, each once, in file order."""
    targets = survey.index.workspace.targets
    named = survey.index.workspace.configuration
    readers = {each.program for each in survey.results if not named.isdisjoint(each.inputs)}
    grouped: dict[tuple[str, Location], list[tuple[Finding, Program]]] = {}
    for result in survey.results:
        for each in result.findings:
            grouped.setdefault((each.code, each.location), []).append((each, result.program))
    found: list[tuple[Finding, list[Program]]] = []
    relevance, pins = Relevance(survey.index), Pins(survey.index)
    for group in grouped.values():
        group = [each for each in group if not each[0].near_miss] or group
        group.sort(key=lambda each: _remoteness(each[0]))
        # Another program may reach the same place without touching a target.
        shown = (each for each, program in group if program in readers or _touches(each, targets))
        if finding := next(shown, None):
            programs = list(dict.fromkeys(program for _, program in group))
            if why := relevance.reason_to_doubt(finding, programs) or pins.reason_to_doubt(finding):
                finding, programs = _as_near_miss(finding, why), []
            found.append((finding, programs))
    found += [(each, []) for each in _guessed(survey, grouped.keys())]
    unreadable = survey.unreadable
    found += [(_unreadable(error), []) for path, error in unreadable.items() if path in targets]
    return _without_repeats(
        Merged(finding, programs, wanted(finding, _source(survey, finding.location.path)))
        for finding, programs in sorted(found, key=lambda each: file_order(each[0]))
    )


def _remoteness(finding: Finding) -> tuple[bool, bool]:
    """An error comes first, and then a trace that the configuration allows as it stands."""
    needs_change = any(step.role == "config" and step.note for step in finding.trace)
    return finding.severity is not Severity.ERROR, needs_change


def _rule(code: str) -> Rule:
    # The rules take long to import, and a run with no finding may need none of the analysis.
    from ..rules import RULES

    return RULES[code]


def _as_near_miss(finding: Finding, why: str) -> Finding:
    return replace(
        finding,
        message=f"{finding.message} ({why})",
        near_miss=True,
        severity=Severity.WARNING,
        fix_note=why if _rule(finding.code).fix else "",
    )


def _guessed(survey: Survey, known: Set[tuple[str, Location]]) -> Iterable[Finding]:
    """What a program shows by itself is never told as a guess, even if it is only a near miss."""
    found: dict[tuple[str, Location], Finding] = {}
    every = (each for result in survey.guessed for each in result.findings)
    for each in sorted(every, key=lambda each: each.near_miss):
        key = (each.code, each.location)
        if key not in known and _touches(each, survey.index.workspace.targets):
            found.setdefault(key, replace(each, fix_note=_GUESSED if _rule(each.code).fix else ""))
    return found.values()


def _without_repeats(found: Iterable[Merged]) -> list[Merged]:
    """A suppressed repeat stays: its `noqa` counts as used, and still keeps a fix off its line."""
    seen: set[tuple[str, Path]] = set()
    kept = []
    for each in found:
        key = (each.rule.code, each.finding.location.path)
        if not (each.rule.once_per_file and key in seen and each.is_wanted):
            kept.append(each)
        seen.add(key)
    return kept


def _touches(finding: Finding, targets: frozenset[Path]) -> bool:
    places = (call.location for step in finding.trace for call in step.calls)
    return finding.location.path in targets or any(place.path in targets for place in places)


def _source(survey: Survey, path: Path) -> SourceFile | None:
    try:
        return survey.index.workspace.load(path)
    except UnreadableError:
        return None


def _unreadable(error: Unreadable) -> Finding:
    return Finding(
        UNREADABLE_FILE,
        _rule(UNREADABLE_FILE).name,
        f"this file is not checked: {error.reason}",
        error.location,
        help="mend the file, or exclude it.",
    )
