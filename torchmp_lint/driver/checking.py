"""Checks a workspace."""

from __future__ import annotations

from dataclasses import replace

from ..diagnostics.outcome import Outcome
from ..settings.schema import Settings
from ..source.workspace import Workspace
from . import findings
from .cache.texts import recalling
from .coverage import launches_in
from .findings import Merged, Wanted
from .indexing import index_of
from .resources import Resources
from .scheduling import Progress, Survey, survey


def check(
    workspace: Workspace,
    settings: Settings,
    wanted: Wanted,
    plan_fixes: bool,
    traces: bool,
    progress: Progress | None,
    resources: Resources,
) -> Outcome:
    index = index_of(workspace, settings)
    with recalling(index, resources):
        surveyed = survey(
            index, traces=traces, for_fixes=plan_fixes, progress=progress, resources=resources
        )
        found = findings.merged(surveyed, wanted)
        if plan_fixes and any(each.is_wanted and each.rule.fix for each in found):
            from . import planning

            planning.attach(planning.planned_fixes(surveyed, found))
        return outcome(surveyed, found)


def outcome(surveyed: Survey, found: list[Merged]) -> Outcome:
    workspace = surveyed.index.workspace
    given = workspace.targets | workspace.configuration
    # A program that imports by configuration has to be run to learn that it reads none of them.
    results = [each for each in surveyed.results if not given.isdisjoint(each.inputs)]
    again = {replace(each.program, guesses=()): each for each in surveyed.guessed}
    fullest = [again.get(each.program, each) for each in results]
    reruns = [again[each.program] for each in results if each.program in again]
    coverage = [each.coverage for each in (*results, *reruns)]
    launches, unfollowed, guessed = launches_in(
        surveyed.index, surveyed.sites, coverage, surveyed.unreadable
    )
    return Outcome(
        findings=tuple(each.finding for each in found if each.is_wanted),
        launches=launches,
        unfollowed=unfollowed,
        guessed=guessed,
        unread_configuration=tuple(file for each in results for file in each.unread_configuration),
        cut_short=tuple(dict.fromkeys(each.program.path for each in results if each.cut_short)),
        traces=tuple(each.trace for each in fullest if each.trace),
    )
