"""Each finding with its source line, its trace and its advice."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

from ...diagnostics.finding import Excerpt, Finding, Location, TraceStep
from .concise import heading
from .escaping import printable
from .table import clipped, table, width
from .terminal import Line
from .words import advice, headline, row_name

_WIDTH = 100
_CODE_WIDTH = 48
_PROCESS_STYLES = ("cyan", "magenta", "yellow", "green")


def full(
    findings: Iterable[Finding], unsafe_fixes: bool, source_line: Callable[[Location], str | None]
) -> Iterator[Line]:
    for finding in findings:
        yield heading(finding, headline(finding), unsafe_fixes)
        if line := source_line(finding.location):
            yield from _excerpt(line, finding.location)
        yield from _trace(finding.trace)
        for label, text in advice(finding):
            # Flags and commands are left whole, to be copied.
            first, *rest = textwrap.wrap(
                text, _WIDTH - len(label) - 4, break_long_words=False, break_on_hyphens=False
            )
            yield ["  ", (f"{label}:", "bold"), " ", first]
            yield from ([" " * (len(label) + 4), line] for line in rest)
        yield []


def _excerpt(line: str, at: Location) -> Iterator[Line]:
    start = at.start.column - 1
    end = at.end.column - 1 if at.end.row == at.start.row else len(line)
    before, marked, after = (
        printable(part).replace("\t", "    ")
        for part in (line[:start], line[start:end], line[end:])
    )
    before = before if len(before) <= _WIDTH // 2 else "..." + before[-(_WIDTH // 2 - 3) :]
    shown = clipped(marked + after, _WIDTH - len(before)).rstrip()
    number = f"  {at.start.row}"
    yield [(f"{number} | ", "blue"), before, shown]
    carets = "^" * max(1, min(width(marked), width(shown)))
    yield [(f"{' ' * len(number)} | ", "blue"), " " * width(before), (carets, "bold red")]


def _trace(steps: Sequence[TraceStep]) -> Iterator[Line]:
    rows = []
    for number, step in enumerate(steps, 1):
        style = _PROCESS_STYLES[step.process % len(_PROCESS_STYLES)]
        for depth, call in enumerate(step.calls, 1):
            who = f"{number}. {step.role}" if depth == 1 else ""
            note = step.note if depth == len(step.calls) else ""
            rows.append([(who, style), *code_cells(call), (note, style)])
    return table(rows, "  ")


def code_cells(excerpt: Excerpt) -> list[tuple[str, str]]:
    return [(row_name(excerpt.location), "dim"), (clipped(excerpt.text, _CODE_WIDTH), "")]
