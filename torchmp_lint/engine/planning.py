"""Asks the fixes about the findings, and turns their splices into edits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

from ..finding import Applicability, Edit, Fix
from ..fixes import PLANNERS
from ..fixes.imports import import_splices, may_load_torch_early
from ..fixes.repair import Problem, Repair, Scene, Splice
from ..knowledge.names import RUNTIME
from ..rules.catalogue import FixKind
from ..settings import Settings
from .findings import Case
from .surveying import Survey, blaming


@dataclass(eq=False)
class Proposal:
    kind: FixKind
    cases: list[Case]
    repair: Repair
    fix: Fix | None
    note: str


def proposals(survey: Survey, cases: list[Case]) -> list[Proposal]:
    strict = survey.project.settings.strict
    faults = [case for case in cases if case.occurrences and (strict or not case.finding.near_miss)]
    problems = {Problem(case.rule.code, case.occurrences): case for case in faults}
    timelines = [each.timeline for each in survey.analyses if each.timeline is not None]
    suppressed = [problem for problem, case in problems.items() if not case.wanted]
    scene = Scene(survey.project, survey.graph, timelines, suppressed)
    found = []
    for kind, plan in PLANNERS.items():
        own = [
            problem for problem, case in problems.items() if case.wanted and case.rule.fix == kind
        ]
        if own:
            with blaming(problems[own[0]].finding.location.path):
                found += [
                    _proposal(survey, kind, [problems[each] for each in repair.problems], repair)
                    for repair in plan(scene, own)
                ]
    return found


def _proposal(survey: Survey, kind: FixKind, cases: list[Case], repair: Repair) -> Proposal:
    workspace = survey.project.workspace
    outside = sorted(
        {each.unit.path.name for each in repair.splices if each.unit.path not in workspace.targets}
    )
    if outside:
        repair.withheld = f"it needs an edit in {outside[0]}, which is not under the paths given"
    elif not repair.withheld and (not repair.splices or conflict([repair])):
        repair.withheld = "the programs that reach this line need different edits"
    if repair.withheld:
        return Proposal(kind, cases, repair, None, repair.withheld)
    for timeline, _ in (each for case in cases for each in case.occurrences):
        if timeline.cut_short:
            repair.doubt(f"the analysis of {timeline.entry.path.name} was cut short")
    for need in filter(may_load_torch_early, repair.needs):
        repair.doubt(f"{need.unit.path.name} would import torch before it sets up the environment")
    fix = Fix(
        repair.message,
        Applicability.UNSAFE if repair.unsafe else Applicability.SAFE,
        tuple(edits([repair], survey.project.settings)),
        any(need.module == RUNTIME for need in repair.needs),
    )
    return Proposal(kind, cases, repair, fix, repair.unsafe)


def _splices(repairs: Iterable[Repair]) -> list[Splice]:
    """Fixes that make the same edit, such as guarding one script, make it once."""
    return list(dict.fromkeys(splice for repair in repairs for splice in repair.splices))


def conflict(repairs: Iterable[Repair]) -> bool:
    ordered = sorted(_splices(repairs), key=lambda each: (each.unit.path, each.start, each.end))
    return any(a.unit is b.unit and b.start < a.end for a, b in pairwise(ordered))


def edits(repairs: list[Repair], settings: Settings) -> list[Edit]:
    needs = [need for repair in repairs for need in repair.needs]
    splices = [*import_splices(needs, settings), *_splices(repairs)]
    splices.sort(key=lambda each: (each.unit.path, each.start, each.end))
    return [Edit(each.unit.source.location(each.start, each.end), each.text) for each in splices]


def attach(found: list[Proposal]) -> None:
    for proposal in found:
        for case in proposal.cases:
            case.finding = replace(case.finding, fix=proposal.fix, fix_note=proposal.note)
