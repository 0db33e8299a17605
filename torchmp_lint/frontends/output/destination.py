"""The files that a report may go to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...diagnostics.errors import UsageError
from ...diagnostics.report import Report
from .terminal import Terminal


@contextmanager
def destination(file: str | None, otherwise: Terminal, append: bool = False) -> Iterator[Terminal]:
    if file is None:
        yield otherwise
    else:
        with _written(file, append) as terminal:
            yield terminal


def write_diagram(file: str, report: Report) -> None:
    from .diagram import diagram

    text = diagram(report.stories, report.findings)
    with _written(file, append=False) as terminal:
        terminal.text(f"```mermaid\n{text}```\n" if file.lower().endswith(".md") else text)


@contextmanager
def _written(file: str, append: bool) -> Iterator[Terminal]:
    try:
        with open(file, "a" if append else "w", encoding="utf-8") as stream:
            terminal = Terminal(stream, file)
            terminal.colour = False
            yield terminal
    except OSError as error:
        raise UsageError(f"cannot write {file}: {(error.strerror or '').lower()}") from None
