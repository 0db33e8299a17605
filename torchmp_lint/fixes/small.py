"""The fixes that change one expression."""

from __future__ import annotations

from ..rules.catalogue import Violation
from ..syntax import nodes as ir
from ..timeline.events import Process, Send, Unshare
from ..timeline.frames import Frame
from ..timeline.timeline import Timeline
from ..timeline.values import (
    Bound,
    Const,
    Flag,
    Function,
    Kind,
    Obj,
    Value,
    known,
    objects,
    storages_of,
)
from . import layout
from .evidence import Evidence
from .plan import Need, Plan, Splice, Withheld, one_by_one


@one_by_one
def comma(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    assert violation.launch is not None
    plan.message = "make `args` a tuple"
    unit, call = violation.at.unit, violation.at.node
    arguments = call.args if isinstance(call, ir.Call) and violation.launch.lacks_comma else []
    for position, argument in enumerate(arguments):
        text = unit.text(argument.value)
        is_args = argument.keyword == "args" or (argument.keyword is None and position > 0)
        if is_args and ir.is_parenthesised(argument.value, text) and "#" not in text:
            workers = (child for child, launch in timeline.workers if launch is violation.launch)
            values = evidence.values_at(violation.at.frame, argument.value)
            if isinstance(argument.value, ir.Constant):
                values = [Const(argument.value.value)]
            is_dict = isinstance(argument.value, ir.DictDisplay)
            is_dict |= any(objects(each, Kind.DICT) for each in values)
            if is_dict or any(_takes_several(each, values) for each in workers):
                plan.doubt("the target may be meant to get the value's elements")
            plan.insert(unit, argument.value.start + len(text[:-1].rstrip()), ",")
            return
    raise Withheld("only a missing comma can be added; what else is meant is not known")


def _takes_several(worker: Process, given: list[Value]) -> bool:
    target = worker.target.function if isinstance(worker.target, Bound) else worker.target
    parameters = target.code.parameters if isinstance(target, Function) else []
    kinds = [each.kind for each in parameters[isinstance(worker.target, Bound) :]]
    room = kinds.count("positional")
    has_elements = any(e.kind in (Kind.TENSOR, Kind.MODEL) for e in worker.payload.objects)
    return "*" in kinds or (room > 1 and (has_elements or any(_may_fit(e, room) for e in given)))


def _may_fit(value: Value, room: int) -> bool:
    """A string is spread letter by letter, and fire makes a tuple of a flag such as `a,b`."""
    text = known(value)
    return isinstance(text, str) and (isinstance(value, Flag) or len(text) <= room)


@one_by_one
def share_memory(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    plan.message = "move the model to shared memory"
    assert violation.launch is not None
    launcher = violation.launch.launcher
    if launcher.ranks or (launcher.form.takes_tasks and not launcher.pickler.shares_tensors):
        raise Withheld(f"the workers of `{launcher.call}` cannot train one shared model")
    plan.doubt("the parent and all workers would then train one model, and may need a lock")
    for send in timeline.all(Send):
        for node, value, _ in send.cargo if send.launch is violation.launch else ():
            if objects(value, Kind.MODEL) and all(
                each.root in violation.about for each in objects(value)
            ):
                plan.call_on(send.call.unit, node, "share_memory")
                return
    raise Withheld("the model is not itself an argument of the launch")


@one_by_one
def keep_sharing(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    assert isinstance(violation.event, Unshare)
    plan.message = "keep the model in shared memory"
    plan.doubt("other processes would then see the updates, and may need a lock")
    unit, node = violation.at.unit, violation.at.node
    sharers = {share.process for share in violation.event.lost.values()}
    if isinstance(node, ir.Assign) and len(node.targets) == 1:
        plan.splices.append(Splice(unit, node.targets[0].end, node.value.start, ".copy_("))
        plan.insert(unit, node.value.end, ")")
    elif (
        isinstance(node, ir.Call)
        and not violation.event.sets_values
        and sharers == {violation.event.process}
    ):
        plan.call_on(violation.at.unit, node, "share_memory")
    else:
        raise Withheld("the model has to be converted in the parent, before it is shared")


@one_by_one
def clone(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    send, write = violation.event, violation.races[0].write
    assert isinstance(send, Send)
    plan.message = "work on a deep copy"
    plan.doubt("a program that relies on the sharing would lose it")
    storages = {each for each in write.storages if each.root in violation.about}
    if send.process is write.process:
        for node, _, load in send.cargo:
            if not storages.isdisjoint(load.objects):
                plan.surround(send.call.unit, node, node, "copy.deepcopy(", ")")
                plan.needs.append(Need(send.call.unit, node.start, "copy"))
    else:
        _copy_arguments(plan, write.site.stack()[0].frame, storages)
    if not plan.splices:
        raise Withheld("no one expression is seen to hold the tensor")


def _copy_arguments(plan: Plan, frame: Frame, storages: set[Obj]) -> None:
    body = frame.function.code.body if frame.function else None
    held = [
        str(name)
        for name, value in frame.arguments.items()
        if not storages.isdisjoint(storages_of(value))
    ]
    if not isinstance(body, ir.Block) or body.inline or not held:
        return
    first = next(
        s
        for s in body.statements
        if not (isinstance(s, ir.Evaluate) and isinstance(s.value, ir.Constant))
    )
    # One call keeps a model and its optimizer connected.
    names = ", ".join(held)
    copied = names if len(held) == 1 else f"({names})"
    indent = layout.indentation(frame.unit.source.code, first.start)
    plan.insert(
        frame.unit,
        layout.with_comments(frame.unit, first),
        f"{indent}{names} = copy.deepcopy({copied})\n",
    )
    plan.needs.append(Need(frame.unit, first.start, "copy"))
