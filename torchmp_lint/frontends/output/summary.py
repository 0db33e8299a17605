"""The closing lines of a run. They also say why there is nothing to report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from enum import Enum

from ...diagnostics.finding import Severity
from ...diagnostics.report import Report
from .terminal import Line
from .words import count, file_name, is_fixable


class Mode(Enum):
    """What a run does to findings, as its summary words it."""

    CHECK = ""
    FIX = "fixed"
    DIFF = "would be fixed"
    ADD_NOQA = "suppressed"


def summary(report: Report, mode: Mode, unsafe_fixes: bool) -> Iterator[Line]:
    yield [(_verdict(report, mode), "bold")]
    if report.findings:
        yield [_by_severity(report)]
    fixable = sum(is_fixable(finding, unsafe_fixes) for finding in report)
    if fixable and mode is Mode.CHECK:
        yield [("[*]", "cyan"), f" {fixable} fixable with --fix."]
    if unsafe := sum(is_fixable(finding, True) for finding in report) - fixable:
        yield [f"{count(unsafe, 'unsafe fix')} available with --unsafe-fixes."]
    if report.near_misses:
        near_misses = count(len(report.near_misses), "near miss")
        yield [f"{near_misses} (not seen to fail as the code stands) shown only with --strict."]
    if report.unfollowed:
        unfollowed = f"{count(len(report.unfollowed), 'launch')} could not be followed"
        yield [f"{unfollowed}, so faults can be missed: --show-processes says where and why."]
        yield ["To watch a real run instead: torchmp-lint --run -- COMMAND (see docs/hangs.md)."]
    if report.guessed:
        loaders = count(len(report.guessed), "loader")
        yield [
            f"The dataset of {loaders} is not known, so each of the project's classes was tried."
        ]
    for file in report.unread_configuration:
        unknown = f"the values in {file_name(file.location.path)} are unknown"
        yield [
            ("warning:", "bold yellow"),
            f" {unknown}: {file.reason} (line {file.location.start.row}).",
        ]
    if report.cut_short:
        first, *others = map(file_name, report.cut_short)
        more = f" and {count(len(others), 'other program')}" if others else ""
        yield [("warning:", "bold yellow"), f" the analysis of {first}{more} was cut short."]


def _by_severity(report: Report) -> str:
    tally = Counter(finding.severity for finding in report)
    counts = ", ".join(count(tally[each], each.value) for each in Severity if tally[each]) + "."
    if all(finding.severity is Severity.ERROR or finding.near_miss for finding in report):
        return counts
    return (
        f"{counts} A warning bites only on another platform or a later Python; "
        "--platforms and --target-version drop those."
    )


def _verdict(report: Report, mode: Mode) -> str:
    if not report.files and not report.findings:
        return "No Python files or notebooks found."
    launches = count(report.launches, "process launch") if report.launches else "no process launch"
    checked = f"Checked {count(report.files, 'file')} and found {launches}"
    if report.fixed:
        done = f"{count(len(report.fixed), 'finding')} {mode.value}"
        return f"{checked}: {done} in {count(len(report.changes), 'file')}, {len(report)} left."
    if report.findings:
        return f"{checked}: {count(len(report), 'finding')}."
    return f"{checked}: no findings." if report.launches else f"{checked}, so nothing to report."
