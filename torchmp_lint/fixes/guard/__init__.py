"""The guard fix: a script's work goes under `if __name__ == "__main__":`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ...analysis.events import FileWrite
from ...analysis.timeline import Timeline
from ...lowering import nodes as ir
from ..repair import Problem, Repair, Scene, Withheld, attempt, where
from . import dependents, hazards, wrapping
from .script import Script


def plan(scene: Scene, problems: list[Problem]) -> Iterator[Repair]:
    by_script: dict[Timeline, list[Problem]] = {}
    for problem in problems:
        timeline, fault = problem.occurrences[0]
        if fault.launch or (fault.event and timeline.runs_on_reimport(fault.event)):
            by_script.setdefault(timeline, []).append(problem)
        else:
            yield Repair([problem], withheld="only a call at the script's own top level is moved")
    for timeline, own in by_script.items():
        yield attempt(own, partial(_fill, scene, timeline))


def _fill(scene: Scene, timeline: Timeline, repair: Repair) -> None:
    repair.message = "put the script's work under a main guard"
    faults = [problem.occurrences[0][1] for problem in repair.problems]
    if not any(fault.launch for fault in faults):
        calls = (dependents.top_of(fault.event) for fault in faults if fault.event)
        wrapping.guard(repair, timeline.entry, set(filter(None, calls)))
        return
    for problem in scene.suppressed:
        if problem.code == "TMP201" and problem.occurrences[0][0] is timeline:
            raise Withheld("another launch of this script is suppressed")
    guard_all_work(scene, repair, Script(timeline, timeline.main.children))


def guard_all_work(scene: Scene, repair: Repair, script: Script) -> set[ir.Stmt]:
    """Returns the statements that it has guarded."""
    if reason := hazards.lost_connection(script) or hazards.changes_between_launches(script):
        raise Withheld(reason)
    repair.doubt(hazards.unrepeatable(script))
    script.keep_changers(dependents.names_for_importers(scene, script.unit), script.statements)
    inert = script.keep_definitions_and_set_up()
    if reason := hazards.launch_is_needed(script):
        raise Withheld(reason)
    for write in script.kept_events(FileWrite):
        repair.doubt(f"each worker would write the file of {where(write.site)} again")
    work = set(script.statements) - script.kept - inert - script.guards
    return wrapping.guard(repair, script.unit, work, inert)
