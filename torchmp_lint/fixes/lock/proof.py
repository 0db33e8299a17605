"""Shows that holding a lock over a span can neither hang a program nor make its workers queue."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...index.modules import Unit
from ...syntax import nodes as ir
from ...timeline.effects import Effect
from ...timeline.events import (
    Event,
    Export,
    LibraryCall,
    Peek,
    Process,
    Read,
    Signal,
    Sleep,
    Wait,
    WaitFor,
)
from ...timeline.frames import Frame
from ...timeline.timeline import Timeline
from ...timeline.values import Kind, objects
from ..choices import choice_of, choice_of_calls
from ..evidence import Evidence
from ..plan import place_in, where
from .callbacks import Callback, in_place
from .inspection import HARMLESS, Inspection, Unproven
from .pauses import is_part_of_access
from .spans import Span, is_in_model

_STOPS = re.compile(r"\.SIG(?:STOP|TSTP)\b|\.suspend\(\)")


@dataclass
class Proof:
    gap: str = ""
    """Why the span is not known to be harmless, with the line that stopped the proof."""
    skipped: dict[ir.Node, Unit] = field(default_factory=dict)
    """Code that the span may run, though the analysis did not see it do so."""
    writes: bool = False


def prove(evidence: Evidence, span: Span, *, may_sleep: bool = False) -> Proof:
    runs = evidence.runs_of_code(span.code_id)
    callees = evidence.calls_during(span.code_id, span.nested)
    events = span.events(evidence)
    nodes = {node for statement in span.statements for node in ir.walk(statement)}
    called = [callee for run in runs for call, callee, _ in run.calls if call in nodes]
    called += [callee for frame in callees for _, callee, _ in frame.calls]
    inspection = Inspection(span, callees)
    try:
        _check_rollouts(span, events, callees)
        for event in events:
            if not (may_sleep and isinstance(event, Sleep)):
                _check_event(span, event, events)
        for timeline in evidence.timelines_running(span.code_id):
            if choice := choice_of_calls(timeline, callees) or choice_of(timeline, called):
                raise Unproven(f"a function runs that a setting chooses ({where(choice.site)})")
            if place := evidence.once(_place_of_stop, timeline):
                raise Unproven(f"{place} may have stopped the process that has it")
        inspection.check_span(runs)
        processes = {each for run in runs for each in _ancestry(run.scope.process)}
        # A hook may print, so what handles output is judged last.
        callbacks = in_place(evidence, span.code_id, processes)
        for callback in sorted(callbacks, key=lambda each: each.is_for_output):
            if inspection.prints or not callback.is_for_output:
                _check_callback(inspection, callback)
    except Unproven as gap:
        return Proof(f"the lock would be held while {gap}", inspection.skipped, inspection.writes)
    return Proof("", inspection.skipped, inspection.writes)


def _place_of_stop(timeline: Timeline) -> str:
    for unit in dict.fromkeys(each.unit for each in timeline.frames):
        if found := _STOPS.search(unit.outline.text):
            return place_in(unit.path, unit.source.code, found.start())
    return ""


def _check_event(span: Span, event: Event, events: list[Event]) -> None:
    at = where(event.site)
    if isinstance(event, LibraryCall):
        return  # The inspection judges the call itself.
    if isinstance(event, Sleep):
        if not is_part_of_access(span, event, events):
            raise Unproven(f"{at} sleeps, so that the workers would take turns")
    elif isinstance(event, Peek):
        if (holder := _work_under_lock_of(event)) is not None:
            raise Unproven(f"{at} takes a value's lock, which is held over {where(holder.site)}")
    elif Effect.UNKNOWN in event.effect:
        raise Unproven(f"{at} runs code that is not known")
    elif event.effect & ~HARMLESS and not _never_waits(event):
        raise Unproven(f"{at} may wait for a file or for another process")


def _never_waits(event: Event) -> bool:
    """A checkpoint, or the setting of a shared value. The inspection judges the call itself."""
    return isinstance(event, Export) or (
        isinstance(event, Signal) and event.channel.kind is Kind.SHARED_VALUE
    )


def _check_rollouts(span: Span, events: list[Event], callees: list[Frame]) -> None:
    """Between the forward passes of a loop, a function outside the graph is an environment."""
    forwards = [e for e in events if isinstance(e, Read) and e.is_forward and e.shared]
    rollouts = {loop for event in forwards for loop in span.repeating(event)}
    leading = {site.frame for event in forwards for site in event.site.stack()}
    for frame in callees:
        assert frame.call is not None
        is_between = frame.call.frame in leading and frame not in leading
        if not is_between or rollouts.isdisjoint(frame.scope.loops) or is_in_model(frame.call):
            continue
        given = (each for value in frame.arguments.values() for each in objects(value))
        if not any(each.kind is Kind.MODEL or each.graph for each in given):
            raise Unproven(
                f"{where(frame.call)} steps an environment, so that the workers would take turns"
            )


def _work_under_lock_of(peek: Peek) -> Event | None:
    """What any process does under the value's lock that could wait for the runtime's."""
    locks = {peek.value, *(each for held in peek.value.held for each in objects(held))}
    *_, main = _ancestry(peek.process)
    for event in (each for process in main.family() for each in process.events):
        is_own = isinstance(event, Peek) or (
            isinstance(event, Wait) and event.until is WaitFor.LOCK and event.channel in locks
        )
        is_brief = not event.effect & ~(HARMLESS & ~Effect.SHARE) or _never_waits(event)
        if not (locks.isdisjoint(event.locks) or is_own or is_brief):
            return event
    return None


def _ancestry(process: Process | None) -> Iterator[Process]:
    while process is not None:
        yield process
        process = process.parent


def _check_callback(inspection: Inspection, callback: Callback) -> None:
    if callback.value is None:
        raise Unproven(f"the callback of {callback.at} may run, which is not known")
    try:
        inspection.check_callback(callback.value, callback.at)
    except Unproven as gap:
        raise Unproven(f"the callback of {callback.at} may run, and {gap}") from None
