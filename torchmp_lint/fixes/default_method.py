"""Using the default context settles the start method. An edit can take that use away."""

from __future__ import annotations

from ..timeline.events import SetStartMethod
from ..timeline.frames import Site
from .evidence import Evidence
from .plan import Plan, where


def check(evidence: Evidence, plan: Plan, edited: Site) -> None:
    """Before a call is given a context of its own."""
    timelines = evidence.timelines_running(edited.frame.code_id)
    for each in (event for timeline in timelines for event in timeline.all(SetStartMethod)):
        is_too_late = each.fixed_by is not None and each.fixed_by.site.node is edited.node
        if is_too_late and not each.is_forced:
            plan.doubt(f"{where(each.site)} would then change the start method of other launches")
