"""One line a finding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...diagnostics.finding import Finding
from .terminal import Line
from .words import is_fixable, one_line, place_name


def concise(findings: Iterable[Finding], unsafe_fixes: bool) -> Iterator[Line]:
    for finding in findings:
        yield heading(finding, one_line(finding), unsafe_fixes)


def heading(finding: Finding, message: str, unsafe_fixes: bool) -> Line:
    mark = " [*]" * is_fixable(finding, unsafe_fixes)
    place = place_name(finding.location)
    return [(place, "bold"), ": ", (finding.code, "bold red"), (mark, "cyan"), " ", message]
