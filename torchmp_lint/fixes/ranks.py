"""The fixes for the rules about ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..index.modules import Unit
from ..rules.catalogue import Violation
from ..syntax import nodes as ir
from ..timeline.events import Collective, Epoch, Forward, PathUse, Wrap
from ..timeline.frames import Frame, Site
from ..timeline.timeline import Timeline
from ..timeline.values import Kind, Obj, Value, alternatives, objects
from . import layout
from .evidence import Evidence
from .plan import Need, Plan, Withheld, one_by_one


def _insert_before(plan: Plan, unit: Unit, statement: ir.Stmt | None, *lines: str) -> None:
    if statement is None:
        raise Withheld("there is no statement before which to put the call")
    if statement in plan.examined:
        return
    plan.examined.add(statement)
    code = unit.source.code
    if code[layout.line_start(code, statement.start) : statement.start].strip():
        raise Withheld("the statement does not begin its line")
    indent = layout.indentation(code, statement.start)
    text = "".join(f"{indent}{line}\n" for line in lines)
    plan.insert(unit, layout.with_comments(unit, statement), text)


def _is_dotted(node: ir.Expr) -> bool:
    return _is_dotted(node.value) if isinstance(node, ir.Attribute) else isinstance(node, ir.Name)


def _is_always(values: list[Value], test: Callable[[Obj], bool]) -> bool:
    found = [each for value in values for each in alternatives(value)]
    return bool(found) and all(isinstance(each, Obj) and test(each) for each in found)


@one_by_one
def inner_module(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    forward = violation.event
    assert isinstance(forward, Forward)
    plan.message = "use the wrapper's `.module`"
    plan.doubt("the buffers would no longer be broadcast there")
    job = next(each for each in timeline.jobs if each.process is forward.process)
    site = job.blamed(forward)
    call = site.node
    given = [call.func, *(each.value for each in call.args)] if isinstance(call, ir.Call) else []
    for node in given:
        values = evidence.values_at(site.frame, node)
        if any(forward.replica in objects(each) for each in values):
            if _is_always(values, lambda each: each.kind is Kind.REPLICA):
                plan.insert(site.unit, node.end, ".module")
            else:
                plan.surround(
                    site.unit, node, node, "getattr(", f', "module", {site.unit.text(node)})'
                )
            return
    raise Withheld("the code under the test of the rank does not name the wrapper")


@one_by_one
def in_sorted_order(
    evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation
) -> None:
    if violation.event is None:
        raise Withheld("which of the two orders is meant is not known")
    plan.message = "go through the items in sorted order"
    plan.doubt("the items may not all be comparable")
    node = violation.at.node
    if (
        isinstance(node, ir.Call)
        and isinstance(node.func, ir.Attribute)
        and node.func.name == "values"
    ):
        raise Withheld("the values have to be taken in the order of their keys")
    plan.surround(violation.at.unit, node, node, "sorted(", ")")


@one_by_one
def keep_result(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    collective, (_, statement, call) = violation.event, violation.at
    assert isinstance(collective, Collective)
    unit = violation.at.unit
    if not isinstance(call, ir.Call) or not collective.is_explicit:
        raise Withheld("where the result is meant to go is not known")
    if not collective.may_block:
        plan.message = "wait for the collective"
        plan.doubt("the program would compute with the reduced values, which it may not have done")
        for before, argument in zip(call.args, call.args[1:], strict=False):
            if argument.keyword == "async_op":
                plan.delete(unit, before.end, argument.end)
                return
    elif isinstance(statement, ir.Assign) and statement.value is call:
        targets = [unit.text(each) for each in statement.targets]
        if call.args and targets == [unit.text(call.args[0].value)]:
            plan.message = "drop the assignment"
            plan.doubt("the variable would keep its tensor, where it has been None")
            plan.delete(unit, statement.start, call.start)
            return
    raise Withheld("where the result is meant to go is not known")


@one_by_one
def call_wrapper(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    wrap, (frame, _, call) = violation.event, violation.at
    assert isinstance(wrap, Wrap)
    plan.message = "call the wrapper"
    plan.doubt("gradients would be averaged, so the numbers of a run change")
    callee = call.func if isinstance(call, ir.Call) else None
    if isinstance(callee, ir.Attribute) and callee.name == "module":
        plan.delete(frame.unit, callee.value.end, callee.end)
        return
    values = evidence.values_at(frame, callee) if isinstance(callee, ir.Name) else []
    if callee is not None and _is_always(values, lambda each: each in wrap.storages):
        for name, value in frame.scope.attrs.items():
            if value is wrap.replica and values == [value.attrs["module"]] * len(values):
                plan.replace(frame.unit, callee, str(name))
                return
    raise Withheld("only a plain call of the model can be turned into one of its wrapper")


@one_by_one
def set_epoch(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    epoch = violation.event
    assert isinstance(epoch, Epoch)
    plan.message = "call `set_epoch` before each pass"
    plan.doubt("the order of the batches, and so the numbers of a run, would change")
    for site in epoch.site.stack():
        counter = next(_counters(site.frame, epoch), None)
        for node, value in site.frame.seen if counter and site.statement else ():
            assert site.statement is not None
            is_here = site.statement.start <= node.start < ir.header_end(site.statement)
            if is_here and _is_dotted(node) and epoch.loader in objects(value):
                _advance(evidence, plan, site, node, str(counter))
                return
    raise Withheld("no statement in the loop has both the loader and the number of the epoch")


def _counters(frame: Frame, epoch: Epoch) -> Iterator[object]:
    """The frame's variables that count the passes of the innermost loop around the epoch."""
    loop = [each for each in epoch.own_loops if each.count != 1][-1]
    statement = loop.site.statement
    if loop.site.frame is frame and isinstance(statement, ir.For):
        is_range = frame.library_name(statement.iterable) in ("builtins.range", "tqdm.trange")
        if is_range and isinstance(statement.target, ir.Name):
            yield statement.target.id
    for name, value in frame.arguments.items():
        if isinstance(value, Obj) and value.index_of is loop:
            yield name


def _advance(evidence: Evidence, plan: Plan, site: Site, loader: ir.Expr, counter: str) -> None:
    loaders = [each for v in evidence.values_at(site.frame, loader) for each in objects(v)]
    if any("sampler" not in each.attrs for each in loaders if "batch_sampler" in each.attrs):
        raise Withheld("the sampler is inside a batch sampler")
    sampler = f"{site.unit.text(loader)}.sampler"
    given = [each.attrs.get("sampler", each) for each in loaders]
    lines = [f"{sampler}.set_epoch({counter})"]
    if not _is_always(given, lambda each: each.kind is Kind.SAMPLER):
        lines = [f'if hasattr({sampler}, "set_epoch"):', layout.indent_step(site.unit) + lines[0]]
    _insert_before(plan, site.unit, site.statement, *lines)


@one_by_one
def order_files(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    made, (frame, _, call) = violation.event, violation.at
    if not isinstance(made, PathUse):
        raise Withheld("whether one file is meant, or one for each rank, is not known")
    if made.site == violation.at:
        plan.message = "pass `exist_ok=True`"
        plan.doubt("the program may rely on the error to keep an earlier run's folder as it is")
        name = evidence.library_name(violation.at)
        if not isinstance(call, ir.Call) or name == "os.mkdir" or _names(call, "exist_ok"):
            raise Withheld("this call cannot be given `exist_ok`")
        offset = call.args[-1].end if call.args else call.close
        plan.insert(frame.unit, offset, ", " * bool(call.args) + "exist_ok=True")
        return
    job = next(each for each in timeline.jobs if each.process is made.process)
    parted = job.parting_of(made)
    sites = [each for each in violation.at.stack() if parted and each.frame is parted[0].site.frame]
    test = parted[0].site.statement if parted else None
    if not sites or test is None or sites[0].statement not in test.block.statements:
        raise Withheld("no one place that all ranks pass lies between the two")
    plan.message = "wait at a barrier"
    plan.doubt("every rank has to get here each time, and rank 0 within the group's timeout")
    unit = sites[0].unit
    lines = (
        "if torch.distributed.is_initialized():",
        f"{layout.indent_step(unit)}torch.distributed.barrier()",
    )
    _insert_before(plan, unit, sites[0].statement, *lines)
    plan.needs.append(Need(unit, test.start, "torch"))


def _names(call: ir.Call, keyword: str) -> bool:
    return any(each.keyword == keyword or each.stars for each in call.args)
