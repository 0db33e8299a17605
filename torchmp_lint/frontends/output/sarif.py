"""SARIF 2.1.0, as GitHub code scanning reads it."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from ...diagnostics.finding import Finding, Location
from ...diagnostics.version import __version__
from ...rules import RULES, Rule
from .escaping import json_text, printable
from .github import repository_name
from .rule_pages import rule_page
from .words import advice, one_line, row_name

_DESCRIPTION_LIMIT = 1024


def sarif(findings: Iterable[Finding], root: Path) -> str:
    rules = [_rule(rule) for _, rule in sorted(RULES.items())]
    run = {
        "tool": {"driver": {"name": "torchmp-lint", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, root) for finding in findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json_text({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _rule(rule: Rule) -> dict[str, object]:
    page = _literal(rule_page(rule))
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.name.replace("-", " ")},
        "fullDescription": {"text": _literal(rule.summary)[:_DESCRIPTION_LIMIT]},
        "help": {"text": page, "markdown": page},
        "defaultConfiguration": {"level": "error"},
    }


def _result(finding: Finding, root: Path) -> dict[str, object]:
    at = finding.location
    lines = [f"{row_name(at)}: " * bool(at.cell) + one_line(finding)]
    lines += [f"{label}: {text}" for label, text in advice(finding)]
    result: dict[str, object] = {
        "ruleId": finding.code,
        "ruleIndex": sorted(RULES).index(finding.code),
        "level": finding.severity.value,
        "message": _message(*lines),
        "locations": [_location(at, root)],
    }
    if finding.trace:
        result["codeFlows"] = [{"threadFlows": _thread_flows(finding, root)}]
    return result


def _thread_flows(finding: Finding, root: Path) -> list[dict[str, object]]:
    by_process: dict[int, list[object]] = defaultdict(list)
    calls = ((step, *call) for step in finding.trace for call in enumerate(step.calls))
    for order, (step, depth, call) in enumerate(calls, 1):
        note = f" ({step.note})" if step.note and depth == len(step.calls) - 1 else ""
        cell = f" at {row_name(call.location)}" if call.location.cell else ""
        message = _message(f"{step.role}{cell}: {call.text}{note}")
        location = {**_location(call.location, root), "message": message}
        by_process[step.process].append(
            {"location": location, "nestingLevel": depth, "executionOrder": order}
        )
    return [{"id": f"process {n}", "locations": steps} for n, steps in by_process.items()]


def _location(at: Location, root: Path) -> dict[str, object]:
    # A row of a cell is no line of the file, so there the message names the place.
    region = {"startLine": 1}
    if at.cell is None:
        region = {
            "startLine": at.start.row,
            "startColumn": at.start.column,
            "endLine": at.end.row,
            "endColumn": at.end.column,
        }
    inside = at.path.is_relative_to(root)
    uri = quote(os.fsencode(repository_name(at.path, root))) if inside else at.path.as_uri()
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _message(*lines: str) -> dict[str, str]:
    # In SARIF's plain text, `[text](target)` is a link, which code such as `jobs[0](x)` is not.
    text = _literal("\n".join(map(printable, lines)))
    return {"text": re.sub(r"[\[\]]", r"\\\g<0>", text) if "](" in text else text}


def _literal(text: str) -> str:
    """A single brace would begin a placeholder."""
    return text.replace("{", "{{").replace("}", "}}")
