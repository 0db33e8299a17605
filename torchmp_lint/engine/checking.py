"""Checks a workspace."""

from __future__ import annotations

from ..analysis.project import Project
from ..outcome import Outcome
from ..settings import Settings
from ..source.workspace import Workspace
from . import deep_stack, findings, planning
from .findings import Case, Wanted
from .stories import story
from .surveying import Progress, Survey, survey


def everything(*_: object) -> bool:
    return True


def check(
    workspace: Workspace,
    settings: Settings,
    *,
    wanted: Wanted = everything,
    plan_fixes: bool = True,
    stories: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    def work() -> Outcome:
        surveyed = survey(Project(workspace, settings), progress)
        cases = findings.cases(surveyed, wanted)
        if plan_fixes:
            planning.attach(planning.proposals(surveyed, cases))
        return outcome(surveyed, cases, stories=stories)

    return deep_stack.run(work)


def outcome(surveyed: Survey, cases: list[Case], *, stories: bool) -> Outcome:
    analyses = surveyed.analyses
    timelines = [each.timeline for each in analyses if each.timeline and each.launches]
    return Outcome(
        findings=tuple(case.finding for case in cases if case.wanted),
        launches=len(set().union(*(each.launches for each in analyses))),
        cut_short=tuple(dict.fromkeys(each.path for each in analyses if each.cut_short)),
        stories=tuple(map(story, timelines)) if stories else (),
    )
