"""The detach fix: a tensor leaves its graph behind before it is sent."""

from __future__ import annotations

from ..rules.catalogue import Violation
from ..syntax import nodes as ir
from ..timeline.escape import may_outlast_sender
from ..timeline.events import Route, Send
from ..timeline.frames import Site
from ..timeline.timeline import Timeline
from ..timeline.values import Kind, Value, alternatives, objects
from .evidence import Evidence
from .plan import Need, Plan, Withheld, one_by_one
from .scoping import stores_into


@one_by_one
def planner(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    assert isinstance(violation.event, Send)
    plan.message = "detach the tensor"
    carriers = [(node, value) for node, value, load in violation.event.cargo if load.non_leaves]
    if not carriers or not all(_is_tensor(value) for _, value in carriers):
        raise Withheld("the tensor is inside another value; detach it where that is filled")
    if violation.event.route is Route.RESULT and len(evidence.runs_of(violation.at.frame)) > sum(
        frame.call is None for frame in evidence.runs_of(violation.at.frame)
    ):
        raise Withheld("the function is also called directly, where the graph may be needed")
    if may_outlast_sender(violation.event):
        plan.doubt("the tensor would then arrive, and `get()` raise if its sender has exited")
    for node, _ in carriers:
        if _is_always_tensor(evidence, violation.at, node):
            plan.call_on(violation.at.unit, node, "detach")
        elif any(isinstance(each, ir.Call | ir.Walrus) for each in ir.walk(node)):
            raise Withheld("the value is not always a tensor; detach it where it is one")
        else:
            text = violation.at.unit.text(node)
            whole = text if isinstance(node, ir.Name | ir.Attribute | ir.Subscript) else f"({text})"
            either = f"{whole}.detach() if torch.is_tensor({text}) else {text}"
            plan.replace(violation.at.unit, node, either)
            plan.needs.append(Need(violation.at.unit, node.start, "torch"))


def _is_tensor(value: Value) -> bool:
    return len(objects(value, Kind.TENSOR)) == len(alternatives(value))


def _is_always_tensor(evidence: Evidence, site: Site, node: ir.Expr) -> bool:
    """A sum that starts from zero is a number if there was nothing to add."""
    if isinstance(node, ir.Operation):
        return any(_is_always_tensor(evidence, site, each) for each in node.operands)
    if isinstance(node, ir.Call):
        return not _may_be_number(site, node)
    seen = evidence.values_at(site.frame, node)
    if not isinstance(node, ir.Name) or not seen or not all(map(_is_tensor, seen)):
        return False
    body = site.frame.function.code if site.frame.function else site.unit.module.body
    stores = (
        each
        for each in ir.walk(body)
        if isinstance(each, ir.Assign | ir.AugAssign) and stores_into(each, {node.id})
    )
    return all(
        isinstance(each, ir.Assign) and not _may_be_number(site, each.value) for each in stores
    )


def _may_be_number(site: Site, node: ir.Expr) -> bool:
    if isinstance(node, ir.Display):
        return any(_may_be_number(site, each) for each in node.items)
    if isinstance(node, ir.Operation):
        parts = node.operands
        return any(isinstance(each, ir.Call) and _may_be_number(site, each) for each in parts)
    if isinstance(node, ir.Call):
        return site.frame.library_calls.get(node) == "builtins.sum"
    return isinstance(node, ir.Constant)
