"""Checks a workspace."""

from __future__ import annotations

from ..analysis.project import Project
from ..outcome import Outcome
from ..settings import Settings
from ..source.workspace import Workspace
from . import findings
from .findings import Case, Wanted
from .stories import story
from .surveying import Progress, Survey, survey


def check(
    workspace: Workspace,
    settings: Settings,
    wanted: Wanted,
    plan_fixes: bool,
    stories: bool,
    progress: Progress | None,
) -> Outcome:
    surveyed = survey(Project(workspace, settings), progress)
    cases = findings.cases(surveyed, wanted)
    if plan_fixes and any(case.wanted and case.rule.fix for case in cases):
        from . import planning

        planning.attach(planning.proposals(surveyed, cases))
    return outcome(surveyed, cases, stories=stories)


def outcome(surveyed: Survey, cases: list[Case], *, stories: bool) -> Outcome:
    analyses = surveyed.analyses
    timelines = [each.timeline for each in analyses if each.timeline and each.launches]
    return Outcome(
        findings=tuple(case.finding for case in cases if case.wanted),
        launches=len(set().union(*(each.launches for each in analyses))),
        cut_short=tuple(dict.fromkeys(each.path for each in analyses if each.cut_short)),
        stories=tuple(map(story, timelines)) if stories else (),
    )
