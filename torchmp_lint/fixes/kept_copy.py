"""Keeps a copy of a worker's tensor in place of the tensor."""

from __future__ import annotations

from ..rules.catalogue import Violation
from ..syntax import nodes as ir
from ..timeline.events import Keep
from ..timeline.facts import Tag
from ..timeline.timeline import Timeline
from ..timeline.values import Obj
from .evidence import Evidence
from .plan import Need, Plan, Withheld, one_by_one


@one_by_one
def planner(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    keep, unit = violation.event, violation.at.unit
    assert isinstance(keep, Keep)
    plan.message = "keep a copy"
    plan.doubt("a later change in place would no longer reach what is kept")
    if keep.is_whole_pass:
        raise Withheld("each batch has to be copied as it arrives, which takes a loop")
    match node := violation.at.node:
        case ir.Call(func=ir.Attribute(name="append" | "extend" | "appendleft"), args=[argument]):
            node = argument.value
        case ir.Call(func=ir.Attribute(name="insert" | "add" | "setdefault" | "update")):
            raise Withheld("only what is appended or assigned is copied")
        case ir.Assign(value=value) | ir.AugAssign(value=value):
            node = value
    if not isinstance(node, ir.Expr):
        raise Withheld("no one expression is seen to give the tensor")
    kept = keep.value
    if isinstance(kept, Obj) and kept.batch is not None and kept.batch.is_tensor:
        plan.call_on(unit, node, "copy" if kept.tag is Tag.ARRAY else "clone")
    else:
        plan.surround(unit, node, node, "copy.deepcopy(", ")")
        plan.needs.append(Need(unit, node.start, "copy"))
