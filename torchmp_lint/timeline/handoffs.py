"""Whether messages, events or barriers keep two processes' accesses apart."""

from __future__ import annotations

from .events import Event, Signal, Wait, WaitFor
from .facts import Tag
from .happens_before import common_loops, may_precede
from .path_conditions import compatible
from .sync_points import SyncPoints, sync_points_of
from .values import Obj


def alternate(first: Event, second: Event) -> bool:
    """Whether the two processes take turns, so that one event is over before the other."""
    if _in_different_phases(first, second):
        return True
    if first.process is second.process:
        return False
    if hands_over(first, second) or hands_over(second, first):
        return True
    if _turn(first, second) and _turn(second, first):
        return True
    # A mere test of a value is enough, if the peer stands still until it is answered.
    turns = _turn(first, second, by_tests=True), _turn(second, first, by_tests=True)
    return all(turns) and any(each and each.until is WaitFor.SPIN for each in turns)


def hands_over(first: Event, second: Event) -> bool:
    """The first is over for good before its process sends what the second has waited for."""
    begin = first.process.begin
    # What comes before the start can meet the process only in the next pass of a loop.
    next_pass = begin is not None and begin.process is second.process and second.index < begin.index
    for wait in sync_points_of(second.process).waits:
        if may_precede(wait, second) if next_pass else _comes_before(wait, second):
            signals = [
                each
                for each in sync_points_of(first.process).signals
                if each.channel is wait.channel
            ]
            if signals and not any(may_precede(signal, first) for signal in signals):
                return True
    return False


def _comes_before(first: Event, second: Event) -> bool:
    return first.index < second.index and compatible(first.path, second.path)


def _turn(event: Event, other: Event, *, by_tests: bool = False) -> Wait | None:
    """Its wait for the other's process, if in its loop that was the last thing between them."""
    if not event.own_loops:
        return None

    def waits(of: SyncPoints) -> list[Wait]:
        return [*of.waits, *of.retries, *(of.tests if by_tests else ())]

    own, peer = sync_points_of(event.process), sync_points_of(other.process)
    heard = {signal.channel for signal in peer.signals}
    told = {wait.channel for wait in waits(peer)}
    points: list[Wait | Signal] = [
        *(wait for wait in waits(own) if wait.channel in heard),
        *(signal for signal in own.signals if signal.channel in told),
    ]
    points = [each for each in points if common_loops(each.own_loops, event.own_loops)]
    before = [each for each in points if _comes_before(each, event)]
    # A sender that answers on several queues keeps its turn until it has put on the last one.
    owed = {e.channel for e in points if isinstance(e, Signal) and _comes_before(event, e)}
    before = [e for e in before if isinstance(e, Wait) or not owed - {e.channel}]
    # A conditional `put` for which the sender awaits no reply, as of a log line, ends no turn.
    asking = [e for e in points if isinstance(e, Wait) or not _is_unanswered(e, event, points)]
    last = max(before or asking, key=lambda each: each.index, default=None)
    if not isinstance(last, Wait) or not any(isinstance(each, Signal) for each in points):
        return None
    # One value can say whose turn it is. Any other channel that works both ways is a barrier.
    is_barrier = last.channel in heard and last.channel in told and last.until is not WaitFor.SPIN
    return None if is_barrier else last


def _is_unanswered(signal: Signal, event: Event, points: list[Wait | Signal]) -> bool:
    is_answered = any(isinstance(e, Wait) and _comes_before(signal, e) for e in points)
    return not is_answered and not signal.path <= event.path


def _in_different_phases(first: Event, second: Event) -> bool:
    barriers = {
        wait.channel
        for wait in sync_points_of(first.process).waits
        if wait.channel and wait.channel.tag is Tag.BARRIER
    }
    for barrier in barriers:
        phases = [_phase(event, barrier) for event in (first, second)]
        if None not in phases and phases[0] != phases[1]:
            return True
    return False


def _phase(event: Event, barrier: Obj | None) -> int | None:
    """How many times the barrier has been passed, counted round the event's loop."""
    waits = [
        w
        for w in sync_points_of(event.process).waits
        if w.channel is barrier and compatible(w.path, event.path)
    ]
    looped = [wait for wait in waits if common_loops(wait.own_loops, event.own_loops)]
    passed = sum(wait.index < event.index for wait in looped or waits)
    return (passed % len(looped) if looped else passed) if waits else None
