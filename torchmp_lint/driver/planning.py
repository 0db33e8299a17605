"""Asks the fixes about the findings, and turns their splices into edits."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from ..diagnostics.finding import Applicability, Edit, Fix
from ..fixes import PLANNERS, optional_torch
from ..fixes.evidence import Evidence, FixRequest
from ..fixes.imports import import_splices, may_load_torch_early
from ..fixes.plan import Plan, Planner, Splice, Withheld
from ..index.modules import TOP_LEVEL, CodeId
from ..index.project import Index
from ..interpreter import budget
from ..rules.catalogue import FixKind, Violation
from ..settings.schema import RUNTIME
from ..timeline.timeline import Timeline
from .analyser import blaming
from .findings import Merged
from .pins import Pins
from .results import Result
from .scheduling import Survey


@dataclass(eq=False)
class PlannedFix:
    """A plan, with the fix that it comes to, or why it comes to none."""

    kind: FixKind
    found: list[Merged]
    plan: Plan
    fix: Fix | None
    note: str


def planned_fixes(survey: Survey, found: list[Merged]) -> list[PlannedFix]:
    strict = survey.index.settings.strict
    fixable = [
        e for e in found if e.programs and e.rule.fix and (strict or not e.finding.near_miss)
    ]
    requests = {FixRequest(each.rule.code, occurrences(survey, each)): each for each in fixable}
    suppressed = [request for request, each in requests.items() if not each.is_wanted]
    running = partial(_timelines_running, survey), partial(_scripts_running, survey)
    evidence = Evidence(survey.index, *running, suppressed)
    planned, pins = [], Pins(survey.index)
    for kind, planner in PLANNERS.items():
        own = [key for key, each in requests.items() if each.is_wanted and each.rule.fix == kind]
        if own:
            with blaming(requests[own[0]].finding.location.path):
                planned += [
                    _planned_fix(survey, pins, kind, [requests[e] for e in plan.requests], plan)
                    for plan in _plans(planner, evidence, own)
                ]
    return planned


def _plans(planner: Planner, evidence: Evidence, requests: list[FixRequest]) -> list[Plan]:
    try:
        return list(planner(evidence, requests))
    except Withheld as reason:
        return [Plan(requests, withheld=str(reason))]


def occurrences(survey: Survey, merged: Merged) -> list[tuple[Timeline, Violation]]:
    """The violations behind a finding."""
    finding = merged.finding
    return [
        (analysis.timeline, violation)
        for analysis in map(survey.analysis, merged.programs)
        for violation in analysis.violations.get((finding.code, finding.location), ())
        if violation.near_miss == finding.near_miss
    ]


def _timelines_running(survey: Survey, code: CodeId) -> list[Timeline]:
    return _timelines(
        survey, [e for e in survey.results if code in e.reached and (e.launches or e.findings)]
    )


def _scripts_running(survey: Survey, code: CodeId, among: Set[Path]) -> list[Timeline]:
    scripts = (e for e in survey.results if e.program.offset == TOP_LEVEL and code in e.reached)
    return _timelines(survey, [each for each in scripts if each.program.path in among])


def _timelines(survey: Survey, running: list[Result]) -> list[Timeline]:
    if sum(each.steps for each in running) > budget.FIX_STEPS:
        raise Withheld(f"{len(running)} programs run this code, too many to prove an edit for")
    return [survey.analysis(each.program).timeline for each in running]


def _planned_fix(
    survey: Survey, pins: Pins, kind: FixKind, found: list[Merged], plan: Plan
) -> PlannedFix:
    workspace = survey.index.workspace
    outside = sorted(
        {each.unit.path.name for each in plan.splices if each.unit.path not in workspace.targets}
    )
    if outside:
        plan.withheld = f"it needs an edit in {outside[0]}, which is not under the paths given"
    elif not plan.withheld and (not plan.splices or conflict([plan])):
        plan.withheld = "the programs that reach this line need different edits"
    if plan.withheld:
        return PlannedFix(kind, found, plan, None, plan.withheld)
    for timeline, _ in (each for request in plan.requests for each in request.occurrences):
        if timeline.cut_short:
            plan.doubt(f"the analysis of {timeline.entry.path.name} was cut short")
    for need in (each for each in plan.needs if may_load_torch_early(each, survey.index)):
        plan.doubt(f"{need.unit.path.name} would import torch before the environment is set up")
    optional_torch.check(plan)
    for need in (each for each in plan.needs if each.module == RUNTIME):
        plan.doubt(pins.reason_against_runtime(need.unit.path))
    fix = Fix(
        plan.message,
        Applicability.UNSAFE if plan.unsafe else Applicability.SAFE,
        tuple(edits([plan], survey.index)),
        any(need.module == RUNTIME for need in plan.needs),
    )
    return PlannedFix(kind, found, plan, fix, plan.unsafe)


def _splices(plans: Iterable[Plan]) -> list[Splice]:
    """Fixes that make the same edit, such as guarding one script, make it once."""
    return list(dict.fromkeys(splice for plan in plans for splice in plan.splices))


def conflict(plans: Iterable[Plan]) -> bool:
    ordered = sorted(_splices(plans), key=lambda each: (each.unit.path, each.start, each.end))
    return any(a.unit is b.unit and b.start < a.end for a, b in pairwise(ordered))


def edits(plans: list[Plan], index: Index) -> list[Edit]:
    needs = [need for plan in plans for need in plan.needs]
    splices = _splices(plans)
    splices[:0] = import_splices(needs, splices, index)
    splices.sort(key=lambda each: (each.unit.path, each.start, each.end))
    return [Edit(each.unit.source.location(each.start, each.end), each.text) for each in splices]


def attach(fixes: list[PlannedFix]) -> None:
    for planned in fixes:
        for merged in planned.found:
            merged.finding = replace(merged.finding, fix=planned.fix, fix_note=planned.note)
