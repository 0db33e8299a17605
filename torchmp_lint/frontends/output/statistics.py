"""How many findings each rule has."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...diagnostics.finding import Finding
from .escaping import json_text
from .table import table
from .terminal import Line
from .words import is_fixable


class _Tally(NamedTuple):
    code: str
    name: str
    total: int
    fixable: int


def statistics_lines(findings: Iterable[Finding], unsafe_fixes: bool) -> Iterator[Line]:
    def mark(tally: _Tally) -> str:
        return "[*]" if tally.fixable == tally.total else "[-]" if tally.fixable else "[ ]"

    return table(
        [
            [
                (str(tally.total), "bold"),
                (tally.code, "bold red"),
                (mark(tally), "cyan"),
                (tally.name, ""),
            ]
            for tally in _tallies(findings, unsafe_fixes)
        ]
    )


def statistics_json(findings: Iterable[Finding], unsafe_fixes: bool) -> str:
    return json_text(
        [
            {"code": code, "name": name, "count": total, "fixable_count": fixable}
            for code, name, total, fixable in _tallies(findings, unsafe_fixes)
        ]
    )


def _tallies(findings: Iterable[Finding], unsafe_fixes: bool) -> list[_Tally]:
    by_rule: dict[tuple[str, str], list[bool]] = {}
    for f in findings:
        by_rule.setdefault((f.code, f.name), []).append(is_fixable(f, unsafe_fixes))
    tallies = (_Tally(*rule, len(fixable), sum(fixable)) for rule, fixable in by_rule.items())
    return sorted(tallies, key=lambda tally: (-tally.total, tally.code))
