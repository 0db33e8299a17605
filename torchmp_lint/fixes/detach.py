"""The detach fix: a tensor leaves its graph behind before it is sent."""

from __future__ import annotations

from ..rules.catalogue import Violation
from ..syntax import nodes as ir
from ..timeline.escape import may_outlast_sender
from ..timeline.events import Autograd, Choose, Route, Send
from ..timeline.facts import Tag
from ..timeline.frames import Site
from ..timeline.timeline import Timeline
from ..timeline.values import (
    Class,
    Const,
    External,
    Flag,
    Kind,
    Method,
    Value,
    alternatives,
    objects,
)
from .callers import unseen_use
from .evidence import Evidence
from .leaves import may_be_leaf
from .lookup import Lookup
from .plan import Need, Plan, Withheld, one_by_one, position, where
from .scoping import free_names, stores_into

_CATCHING = frozenset({"RuntimeError", "Exception", "BaseException"})


@one_by_one
def planner(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    send, at = violation.event, where(violation.at)
    if not isinstance(send, Send):
        raise Withheld("the model would no longer be trained through it; decide that by hand")
    plan.message = "detach the tensor"
    carriers = [(node, value) for node, value, load in send.cargo if load.non_leaves]
    if not carriers or any(_may_hold_tensor(value) for _, value in carriers):
        raise Withheld(f"the tensor of {at} is inside another value; detach it where it goes in")
    runs = evidence.runs_of(violation.at.frame)
    if send.route is Route.RESULT and (call := next((r.call for r in runs if r.call), None)):
        raise Withheld(f"{where(call)} also calls the function directly, and may need the graph")
    if backward := _receivers_backward(timeline, send):
        raise Withheld(f"{where(backward.site)} needs the graph; compute the tensor there")
    plan.doubt(_why_it_may_succeed(evidence, timeline, send))
    for node, _ in carriers:
        if may_be_leaf(runs, node):
            plan.doubt(f"the tensor at {at} may also be a leaf, which arrives with `requires_grad`")
    for choice in timeline.all(Choose)[:1]:
        plan.doubt(f"what {at} sends may be no tensor if {where(choice.site)} chooses otherwise")
    if may_outlast_sender(send):
        plan.doubt(f"{at} would then send, and `get()` raise if its sender has exited")
    for node, _ in carriers:
        _detach(evidence, plan, violation.at, node)


def _detach(evidence: Evidence, plan: Plan, site: Site, node: ir.Expr) -> None:
    unit = site.unit
    tensor = _only_variable_arm(node)
    if _is_always_tensor(evidence, site, tensor):
        plan.call_on(unit, tensor, "detach")
    elif any(isinstance(each, ir.Call | ir.Walrus) for each in ir.walk(node)):
        at = where(site)
        raise Withheld(f"the value at {at} is not always a tensor; detach it where it is one")
    else:
        text = unit.text(node)
        whole = text if isinstance(node, ir.Name | ir.Attribute | ir.Subscript) else f"({text})"
        plan.replace(unit, node, f"{whole}.detach() if torch.is_tensor({text}) else {text}")
        plan.needs.append(Need(unit, node.start, "torch"))


def _only_variable_arm(node: ir.Expr) -> ir.Expr:
    """The `loss` of `loss if done else None`. Any other expression is returned whole."""
    match node:
        case (
            ir.Conditional(body=arm, orelse=ir.Constant())
            | ir.Conditional(body=ir.Constant(), orelse=arm)
        ):
            return arm
    return node


def _receivers_backward(timeline: Timeline, send: Send) -> Autograd | None:
    graph = {read for tensor in send.payload.non_leaves for read in tensor.graph}
    passes = (each for each in timeline.all(Autograd) if each.process is not send.process)
    return next((each for each in passes if not graph.isdisjoint(each.graph)), None)


def _why_it_may_succeed(evidence: Evidence, timeline: Timeline, send: Send) -> str:
    """Only a send that always fails can be changed without changing a working program."""
    site, at = send.call, where(send.call)
    launch = send.launch if send.route is Route.ARGUMENTS else None
    if launch and (timeline.forks(launch.starts) or launch.from_flag):
        return f"a worker that {at} forks gets the tensor with its graph, and may need that"
    for each in send.site.stack():
        if handler := _handler_around(each.statement):
            return f"{position(each.unit, handler)} may catch the failure, and do something else"
    for run in evidence.runs_of(site.frame):
        callees = (callee for call, callee, _ in run.calls if call is site.node)
        if not all(_pickles(each) for callee in callees for each in alternatives(callee)):
            return f"{at} is also run with a receiver that may keep the graph"
    function = site.frame.function
    if function and (use := unseen_use(evidence, site.frame, function.code.name)):
        return f"{use} also uses `{function.code.name}`, and may need the graph"
    return ""


def _handler_around(statement: ir.Stmt | None) -> ir.Case | None:
    while statement is not None and not isinstance(statement, ir.FunctionDef):
        owner = statement.block.owner
        if isinstance(owner, ir.Try) and statement.block is owner.body:
            for handler in owner.handlers:
                if handler.test is None or not _CATCHING.isdisjoint(free_names(handler.test)):
                    return handler
        statement = owner
    return None


def _pickles(callee: Value) -> bool:
    if isinstance(callee, Method):
        return bool(objects(callee.receiver, Kind.QUEUE, Kind.PIPE, Kind.POOL))
    if isinstance(callee, External):
        return not callee.name.startswith("threading.")
    return isinstance(callee, Class)


def _may_hold_tensor(value: Value) -> bool:
    others = (each for each in alternatives(value) if not isinstance(each, Const | Flag))
    return not all(map(_is_tensor, others))


def _is_tensor(value: Value) -> bool:
    return len(objects(value, Kind.TENSOR)) == len(alternatives(value))


def _is_sure_tensor(value: Value) -> bool:
    return _is_tensor(value) and all(each.tag is not Tag.OF_PAIR for each in objects(value))


def _is_always_tensor(evidence: Evidence, site: Site, node: ir.Expr) -> bool:
    """A sum that starts from zero is a number if there was nothing to add."""
    if isinstance(node, ir.Operation):
        return any(_is_always_tensor(evidence, site, each) for each in node.operands)
    if isinstance(node, ir.Conditional):
        return all(_is_always_tensor(evidence, site, each) for each in (node.body, node.orelse))
    if isinstance(node, ir.Call):
        results = Lookup(evidence.runs_of(site.frame)).values(node)
        return all(map(_is_sure_tensor, results)) and not _may_be_number(site, node)
    seen = evidence.values_at(site.frame, node)
    if not isinstance(node, ir.Name) or not seen or not all(map(_is_sure_tensor, seen)):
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
    return isinstance(node, ir.Constant) or site.frame.library_name(node) == "builtins.sum"
