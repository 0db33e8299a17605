"""The guard fix: a script's work goes under `if __name__ == "__main__":`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ...timeline.events import FileWrite
from ...timeline.timeline import Timeline
from ..evidence import Evidence, FixRequest
from ..plan import Plan, Withheld, attempt, where
from . import dependents, differences, hazards, importers, ordering, wrapping
from .top_level import TopLevel


def planner(evidence: Evidence, requests: list[FixRequest]) -> Iterator[Plan]:
    by_script: dict[Timeline, list[FixRequest]] = {}
    for request in requests:
        timeline, violation = request.occurrences[0]
        if violation.launch or (violation.event and timeline.runs_on_reimport(violation.event)):
            by_script.setdefault(timeline, []).append(request)
        else:
            yield Plan([request], withheld="only a call at the script's own top level is moved")
    for timeline, own in by_script.items():
        yield attempt(own, partial(_fill, evidence, timeline))


def _fill(evidence: Evidence, timeline: Timeline, plan: Plan) -> None:
    plan.message = "put the script's work under a main guard"
    violations = [request.occurrences[0][1] for request in plan.requests]
    if not any(violation.launch for violation in violations):
        calls = (dependents.top_of(violation.event) for violation in violations if violation.event)
        script = TopLevel(timeline, [])
        runs = ordering.in_place(script, set(filter(None, calls)))
        importers.check_dependence(plan, importers.find(evidence, plan, script.unit), script, runs)
        wrapping.guard(plan, script.unit, runs)
        return
    for request in evidence.suppressed:
        if request.code == "TMP201" and request.occurrences[0][0] is timeline:
            place = where(request.occurrences[0][1].at)
            raise Withheld(f"another launch of this script is suppressed ({place})")
    script = TopLevel(timeline, timeline.main.children)
    runs = all_work(evidence, plan, script)
    guarded = ordering.guarded_by(runs)
    plan.doubt(hazards.changed_under_guard(script, guarded))
    plan.doubt(hazards.configured_by_helper(script, guarded))
    plan.doubt(hazards.globals_looked_up(script))
    plan.doubt(differences.under_spawn(timeline, script.workers, guarded))
    wrapping.guard(plan, script.unit, runs)


def all_work(evidence: Evidence, plan: Plan, script: TopLevel) -> list[wrapping.Run]:
    """The guards that the script needs, so that importing it does no work."""
    if reason := hazards.lost_connection(script) or hazards.changes_between_launches(script):
        raise Withheld(reason)
    plan.doubt(hazards.unrepeatable(script))
    users = importers.find(evidence, plan, script.unit)
    script.keep_changers(script.definitions.follow(importers.names(users, script.unit), set()))
    inert = script.keep_definitions_and_set_up()
    if reason := hazards.launch_is_needed(script) or hazards.needs_a_guard(script):
        raise Withheld(reason)
    for write in script.kept_events(FileWrite):
        plan.doubt(f"each worker would write the file of {where(write.site)} again")
    work = set(script.statements) - script.kept - inert - script.guards
    runs = ordering.arranged(script, work, inert)
    importers.check_dependence(plan, users, script, runs)
    guarded = ordering.guarded_by(runs) | script.guards
    plan.doubt(hazards.set_up_under_guard(script, guarded))
    plan.doubt(hazards.registered_under_guard(script, guarded))
    return runs
