"""One line a finding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...diagnostics.finding import Finding, Severity
from .terminal import Line
from .words import is_fixable, one_line, place_name


def concise(findings: Iterable[Finding], unsafe_fixes: bool) -> Iterator[Line]:
    for finding in findings:
        yield heading(finding, one_line(finding), unsafe_fixes)


def heading(finding: Finding, message: str, unsafe_fixes: bool) -> Line:
    mark = " [*]" * is_fixable(finding, unsafe_fixes)
    place = place_name(finding.location)
    style = "bold red" if finding.severity is Severity.ERROR else "bold yellow"
    severity = (f" {finding.severity.value}:", style)
    return [(place, "bold"), ": ", (finding.code, style), (mark, "cyan"), severity, " ", message]
