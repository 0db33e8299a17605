"""A forked worker runs at once. A spawned one takes seconds, which the program has to outlast."""

from __future__ import annotations

import math

from ...models.processes.launching import seconds
from ...syntax import nodes as ir
from ...timeline.effects import Effect
from ...timeline.events import (
    Clock,
    Event,
    Join,
    Launch,
    LibraryCall,
    Peek,
    Process,
    Signal,
    Sleep,
    Wait,
    WaitFor,
)
from ...timeline.frames import Loop
from ...timeline.values import known
from ..plan import Plan, where

_TIME_TO_START = 5.0
_FEW_BATCHES = 100
_MANY_PASSES = 10
_FROM_A_WORKER = (
    WaitFor.MESSAGE,
    WaitFor.SIGNAL,
    WaitFor.RESULT,
    WaitFor.EXIT,
    WaitFor.COMPLETION,
    WaitFor.BATCH,
)
_STOP = ("terminate", "kill")


def check(plan: Plan, launch: Launch, workers: list[Process]) -> None:
    parent = launch.process
    for call in parent.all(LibraryCall):
        if call.effect is Effect.SYNCHRONISE:
            plan.doubt(f"{where(call.site)} could signal before a worker has started")
    if 0 < (seconds(launch.handle.attrs.get("timeout")) or 0) < _TIME_TO_START:
        plan.doubt(
            f"the timeout of {where(launch.handle.site)} could end before a worker has started"
        )
    later = [each for each in parent.events if each.index > launch.index]
    end = next((n for n, each in enumerate(later) if _outlasts_start(each)), len(later))
    for position, event in enumerate(later[:end]):
        if _is_short(event):
            _check_timeout(plan, event, later)
        elif isinstance(event, Sleep):
            is_stagger = not set(event.own_loops).isdisjoint(launch.own_loops) or any(
                isinstance(each, Launch) for each in later[position:end]
            )
            if not is_stagger and not _is_patient(event, later):
                plan.doubt(
                    f"the sleep of {where(event.site)} could end before a worker has started"
                )
        elif isinstance(event, Clock) and isinstance(event.site.statement, ir.While):
            plan.doubt(
                f"the deadline of {where(event.site)} could pass before a worker has started"
            )
        elif (_stops(event) or _ends_loop(event, workers)) and not event.path - launch.path:
            plan.doubt(f"{where(event.site)} could stop a worker before it has started")
    if len(parent.children) > 1 or launch.own_loops:
        # One worker may be waiting for another, which starts later.
        for worker in workers:
            for event in filter(_is_short, worker.events):
                _check_timeout(plan, event, worker.events)


def check_restarts(plan: Plan, launch: Launch) -> None:
    """A loader starts its workers for each pass, which may then take longer than the pass."""
    passes = math.prod(loop.count or 1 for loop in launch.own_loops)
    is_brief = launch.batches is not None and launch.batches <= _FEW_BATCHES
    persists = known(launch.handle.attrs.get("persistent_workers")) is True
    if is_brief and passes >= _MANY_PASSES and not persists:
        plan.doubt(
            f"{where(launch.handle.site)} would spawn its workers for each of {passes} short passes"
        )


def _method(event: Event) -> str:
    return ir.method_name(event.site.node)


def _stops(event: Event) -> bool:
    return isinstance(event, Join) and _method(event) in _STOP


def _ends_loop(event: Event, workers: list[Process]) -> bool:
    """As `stop.set()` ends `while not stop.is_set():`, perhaps before its first pass."""
    return isinstance(event, Signal) and any(
        each.channel is event.channel
        and each.until is WaitFor.STATUS
        and isinstance(each.site.statement, ir.While)
        for worker in workers
        for each in worker.all(Wait)
    )


def _is_short(event: Event) -> bool:
    return isinstance(event, Wait) and 0 < (event.seconds or 0) < _TIME_TO_START


def _outlasts_start(event: Event) -> bool:
    if not isinstance(event, Wait) or event.thread is not None or _stops(event) or _is_short(event):
        return False
    return event.until in _FROM_A_WORKER and (not event.timed or event.seconds is not None)


def _check_timeout(plan: Plan, wait: Event, events: list[Event]) -> None:
    if not (_is_patient(wait, events) and _goes_on_after(wait)):
        plan.doubt(f"the timeout of {where(wait.site)} could end before a worker has started")


def _is_patient(event: Event, events: list[Event]) -> bool:
    """Whether it is in a loop that asks after the workers for as long as it takes."""
    loop = next((each for each in reversed(event.own_loops) if each.is_while), None)
    if loop is None:
        return False
    inside = [each for each in events if loop in each.loops]
    has_deadline = _can_be_left(loop) and any(isinstance(each, Clock) for each in inside)
    return any(isinstance(each, Wait | Peek) for each in inside) and not (
        has_deadline or any(map(_stops, inside))
    )


def _can_be_left(loop: Loop) -> bool:
    return loop.site.statement is not None and _leaves(loop.site.statement)


def _leaves(node: ir.Node) -> bool:
    return any(
        (isinstance(each, ir.Jump) and each.kind != "continue")
        or (isinstance(each, ir.Attribute) and each.name == "exit")
        for each in ir.walk(node)
    )


def _goes_on_after(wait: Event) -> bool:
    """Whether the loop tries again when the time is up. `get` raises then, and others return."""
    statement = wait.site.statement
    if _method(wait) not in ("get", "result", "next", "put"):
        is_test = isinstance(statement, ir.While) and statement.test is wait.site.node
        return not is_test and not (isinstance(statement, ir.If) and _leaves(statement))
    while statement is not None and not isinstance(statement, ir.Try | ir.While):
        statement = statement.block.owner
    return isinstance(statement, ir.Try) and not any(map(_leaves, statement.handlers))
