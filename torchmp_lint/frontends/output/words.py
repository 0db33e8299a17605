"""The phrases that several formats share."""

from __future__ import annotations

import os
from pathlib import Path

from ...diagnostics.finding import Applicability, Evidence, Finding, Location


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith(("s", "ch", "x")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def file_name(path: Path) -> str:
    here = Path.cwd()
    return os.fspath(path.relative_to(here) if path.is_relative_to(here) else path)


def row_name(at: Location) -> str:
    cell = f":cell {at.cell}" if at.cell else ""
    return f"{file_name(at.path)}{cell}:{at.start.row}"


def place_name(at: Location) -> str:
    return f"{row_name(at)}:{at.start.column}"


def is_fixable(finding: Finding, unsafe_fixes: bool) -> bool:
    fix = finding.fix
    return fix is not None and (unsafe_fixes or fix.applicability is Applicability.SAFE)


def headline(finding: Finding) -> str:
    seen = f" ({finding.evidence.value})" * (finding.evidence is not Evidence.STATIC)
    return finding.message + " (near miss)" * finding.near_miss + seen


def one_line(finding: Finding) -> str:
    """The message with the other lines that cause the fault, for formats with no trace."""
    own = row_name(finding.location)
    others: dict[str, str] = {}
    for step in reversed(finding.trace):
        # Two processes may run one line, and then the earlier is known by its caller.
        calls = step.calls[-1:] if step.role in ("fork", "start") else step.calls
        rows = (row_name(call.location) for call in reversed(calls))
        if row := next((row for row in rows if row != own and row not in others), None):
            others[row] = step.role
    places = ", ".join(f"{role} at {row}" for row, role in reversed(others.items()))
    return headline(finding) + f" ({places})" * bool(places)


def advice(finding: Finding) -> list[tuple[str, str]]:
    """What follows a trace, as pairs of a label and its text."""
    state = "no fix" if finding.fix is None else f"{finding.fix.applicability.value} fix"
    if is_fixable(finding, unsafe_fixes=False) and finding.fix_note:
        state = "fix withheld"
    parts = [("bites", finding.bites), ("help", finding.help), (state, finding.fix_note)]
    return [(label, text) for label, text in parts if text]
