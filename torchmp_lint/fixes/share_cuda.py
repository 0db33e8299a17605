"""The share_cuda fix: what holds CUDA tensors is wrapped where it is handed over."""

from __future__ import annotations

from collections.abc import Iterator

from ..settings.launchers import Form
from ..settings.schema import RUNTIME
from ..syntax import nodes as ir
from ..timeline.events import Send, Write
from ..timeline.frames import Site
from ..timeline.happens_before import is_running, may_precede
from ..timeline.timeline import Timeline
from ..timeline.values import Bound, Obj, objects, storages_of
from .evidence import Evidence, FixRequest
from .plan import Need, Plan, Withheld, attempt


def planner(evidence: Evidence, requests: list[FixRequest]) -> Iterator[Plan]:
    for request in requests:
        yield attempt([request], _fill)


def _fill(plan: Plan) -> None:
    plan.message = "hand the CUDA tensors over with share_cuda"
    sends = {
        violation.event: timeline
        for timeline, violation in plan.requests[0].occurrences
        if isinstance(violation.event, Send)
    }
    first = next(iter(sends))
    if all(map(_is_all_in_arguments, sends)):
        carriers = {node for send in sends for node in _carriers(send)}
        site, nodes = first.call, sorted(carriers, key=lambda node: node.start)
    else:
        site, nodes = first.site, [_process_itself(first)]
    written = any(_is_written(timeline, send) for send, timeline in sends.items())
    _wrap(plan, site, nodes, ", writable=True)" if written else ")")


def _is_all_in_arguments(send: Send) -> bool:
    carried = {storage for _, _, load in send.cargo for storage in load.on_cuda}
    return carried >= send.payload.on_cuda.keys()


def _wrap(plan: Plan, site: Site, nodes: list[ir.Expr], closing: str) -> None:
    unit, opening = site.unit, f"{RUNTIME}.share_cuda("
    plan.needs.append(Need(unit, nodes[0].start, RUNTIME))
    parent = _common_parent(site.node, nodes) if len(nodes) > 1 else None
    if isinstance(parent, ir.Display) and [nodes[0], nodes[-1]] == [
        parent.items[0],
        parent.items[-1],
    ]:
        nodes = [parent]
    elif parent is not None and "\n" not in unit.source.code[nodes[0].end : nodes[-1].start]:
        plan.surround(unit, nodes[0], nodes[-1], "*" + opening, closing)
        return
    for node in nodes:
        plan.surround(unit, node, node, opening, closing)


def _carriers(send: Send) -> Iterator[ir.Expr]:
    for node, value, load in send.cargo:
        if not load.on_cuda:
            continue
        if isinstance(value, Bound) and isinstance(node, ir.Attribute):
            yield node.value
        elif not any(each.is_used_up for each in objects(value)):
            yield node
        else:
            # An iterator cannot be looked into without using it up, so what feeds it is wrapped.
            inner = [
                each
                for each, seen in send.call.frame.seen
                if node.start <= each.start
                and each.end <= node.end
                and each is not node
                and not storages_of(seen).isdisjoint(load.on_cuda)
            ]
            if not inner:
                raise Withheld("the tensors come out of an iterator; wrap them where they are made")
            yield from (
                each for each in inner if not any(_encloses(other, each) for other in inner)
            )


def _encloses(outer: ir.Node, inner: ir.Node) -> bool:
    return outer is not inner and outer.start <= inner.start and inner.end <= outer.end


def _process_itself(send: Send) -> ir.Expr:
    """A subclass that makes CUDA tensors of its own is wrapped where it is started."""
    start = send.site.node
    is_process = send.launch is not None and send.launch.form is Form.PROCESS
    if is_process and isinstance(start, ir.Call) and isinstance(start.func, ir.Attribute):
        return start.func.value
    raise Withheld("no argument of this call is seen to hold all the tensors")


def _common_parent(call: ir.Node, nodes: list[ir.Expr]) -> ir.Node | None:
    """The tuple or list of which they are all items, or the call that takes them by position."""
    for parent in ir.walk(call):
        items: list[ir.Expr] = []
        if isinstance(parent, ir.Display):
            items = parent.items
        elif isinstance(parent, ir.Call):
            items = [each.value for each in parent.args if each.keyword is None and not each.stars]
        if all(node in items for node in nodes):
            return parent
    return None


def _is_written(timeline: Timeline, send: Send) -> bool:
    """Whether a receiver writes to the tensors, or the sender does while a receiver has them."""
    return any(
        _receiver_sees(send, write, storage)
        if write.process is send.process
        else write.index > send.index or bool(send.channel)
        for write in timeline.all(Write)
        for storage in write.storages.intersection(send.payload.on_cuda)
    )


def _receiver_sees(send: Send, write: Write, storage: Obj) -> bool:
    if not may_precede(send, write, beyond=storage.loops):
        return False
    receivers = [each for each in send.process.children if each.launch is send.launch]
    # Who takes a message from a channel, and how long they keep it, is not known.
    if send.launch is None or not receivers:
        return True
    # A pool's workers keep their initializer's arguments for the tasks that come later.
    keeps = send.launch.form.takes_tasks and not send.is_task
    return any(
        is_running(each, write)
        or (keeps and each.begin is not None and may_precede(write, each.begin, send.launch.loops))
        for each in receivers
    )
