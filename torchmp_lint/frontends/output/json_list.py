"""One JSON list of findings, with ruff's fields and ours."""

from __future__ import annotations

from collections.abc import Iterable

from ...diagnostics.finding import Excerpt, Finding, Fix, Location, TraceStep
from .escaping import json_text


def json_list(findings: Iterable[Finding]) -> str:
    return json_text([_finding(finding) for finding in findings])


def _finding(finding: Finding) -> dict[str, object]:
    return {
        "code": finding.code,
        "name": finding.name,
        "severity": finding.severity.value,
        "message": finding.message,
        **_location(finding.location),
        "near_miss": finding.near_miss,
        "evidence": finding.evidence.value,
        "trace": [_step(step) for step in finding.trace],
        "bites": finding.bites or None,
        "help": finding.help or None,
        "fix": finding.fix and _fix(finding.fix),
        "fix_note": finding.fix_note or None,
    }


def _location(at: Location) -> dict[str, object]:
    return {
        "filename": str(at.path),
        "cell": at.cell,
        "location": {"row": at.start.row, "column": at.start.column},
        "end_location": {"row": at.end.row, "column": at.end.column},
    }


def _excerpt(excerpt: Excerpt) -> dict[str, object]:
    return {**_location(excerpt.location), "text": excerpt.text}


def _step(step: TraceStep) -> dict[str, object]:
    *callers, own = step.calls
    return {
        "process": step.process,
        "role": step.role,
        **_excerpt(own),
        "note": step.note,
        "callers": [_excerpt(caller) for caller in callers],
    }


def _fix(fix: Fix) -> dict[str, object]:
    return {
        "applicability": fix.applicability.value,
        "message": fix.message,
        "needs_runtime": fix.needs_runtime,
        "edits": [{"content": edit.content, **_location(edit.location)} for edit in fix.edits],
    }
