"""Annotations for GitHub Actions: one workflow command a finding."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from ...diagnostics.finding import Finding
from .escaping import printable
from .words import advice, headline, place_name, row_name


def github(findings: Iterable[Finding], root: Path) -> str:
    """`root` is the repository, which GitHub takes file names to be relative to."""
    return "".join(_command(finding, root) for finding in findings)


def repository_name(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root) if path.is_relative_to(root) else path).as_posix()


def _command(finding: Finding, root: Path) -> str:
    at = finding.location
    properties: dict[str, object] = {
        "title": f"torchmp-lint ({finding.code})",
        "file": repository_name(at.path, root),
    }
    # A row of a cell is no line of the file; and GitHub takes columns only within one line.
    if at.cell is None:
        properties |= {"line": at.start.row, "endLine": at.end.row}
        if at.start.row == at.end.row:
            properties |= {"col": at.start.column, "endColumn": at.end.column}
    lines = [f"{place_name(at)}: {finding.code} {headline(finding)}"]
    for number, step in enumerate(finding.trace, 1):
        call = step.calls[-1]
        lines.append(f"{number}. {step.role}  {row_name(call.location)}  {call.text}  {step.note}")
    lines += [f"{label}: {text}" for label, text in advice(finding)]
    listed = ",".join(f"{key}={_property(value)}" for key, value in properties.items())
    message = "%0A".join(_data(line.rstrip()) for line in lines)
    return f"::{finding.severity.value} {listed}::{message}\n"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(value: object) -> str:
    return _data(str(value)).replace(":", "%3A").replace(",", "%2C")
