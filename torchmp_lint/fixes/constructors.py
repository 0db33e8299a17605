"""A call of a library's class, which a fix is about to give a context of its own."""

from __future__ import annotations

from ..syntax import nodes as ir
from ..timeline.events import SetStartMethod
from ..timeline.frames import Site
from ..timeline.values import Obj
from .choices import choice_of_name
from .evidence import Evidence
from .plan import Plan, where


def plain_call(evidence: Evidence, plan: Plan, site: Site, made: Obj) -> tuple[ir.Call, str] | None:
    """The call and the name of the object's class, if the call there is always of just that."""
    name = evidence.library_name(site)
    if name is None or not isinstance(site.node, ir.Call):
        return None
    if (member := name.rpartition(".")[2]) != made.maker.rpartition(".")[2]:
        return None  # It is given the class, as `defaultdict(Queue)` is.
    timelines = evidence.timelines_running(site.frame.code_id)
    if any(choice_of_name(each, name) for each in timelines):
        return None
    # Using the default context settles the start method, and the edit takes that use away.
    for each in (event for timeline in timelines for event in timeline.all(SetStartMethod)):
        is_too_late = each.fixed_by is not None and each.fixed_by.site.node is site.node
        if is_too_late and not each.is_forced:
            plan.doubt(f"{where(each.site)} would then change the start method of other launches")
    return site.node, member
