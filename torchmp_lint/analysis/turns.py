"""Whether messages, events or barriers keep two processes' accesses apart."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from functools import lru_cache

from ..lowering import nodes as ir
from .conditions import compatible
from .events import Access, E, Event, Loop, Peek, Process, Read, Share, Signal, Wait, Write
from .order import (
    common_loops,
    may_precede,
)
from .values import Kind, Obj

_SPIN = "a spin"
_BETWEEN_THREADS = (Kind.THREAD_LOCK, Kind.THREAD_QUEUE)


def take_turns(first: Event, second: Event) -> bool:
    if _in_different_phases(first, second):
        return True
    if first.process is second.process:
        return False
    return (
        hands_over(first, second)
        or hands_over(second, first)
        or (_waits_its_turn(first, second.process) and _waits_its_turn(second, first.process))
    )


@lru_cache(maxsize=16)
def _waits(process: Process) -> list[Wait]:
    """Where it goes no further until another process has used a channel."""
    waits = process.all(Wait)
    direct = [each for each in waits if _is_remote(each) and (not each.timed or _is_retried(each))]
    relayed = dict.fromkeys(each.channel for each in direct if each.thread is not None)
    # A thread that reads a channel passes the message on, to whatever awaits it.
    local = [each for each in waits if each.thread is None and _is_local(each)]
    return [
        *direct,
        *_looks_at_values(process),
        *(_recast(each, Wait(each.what, channel)) for each in local for channel in relayed),
    ]


def _looks_at_values(process: Process) -> Iterator[Wait]:
    """Spinning on a shared value is a wait, and so is acting only if it has some value."""
    looks = [(peek, peek.value) for peek in process.all(Peek)] + _flags(process, Read)
    flags = {event for event, _ in (*looks, *_flags(process, Write))}
    working = {loop for each in process.all(Access) if each not in flags for loop in each.own_loops}
    for look, value in looks:
        is_spin = any(loop.is_while and loop not in working for loop in look.own_loops[-1:])
        if is_spin or any(isinstance(site.statement, ir.If) for site in look.site.stack()):
            yield _recast(look, Wait(_SPIN if is_spin else "a shared value", value))


def _flags(process: Process, kind: type[Access]) -> list[tuple[Event, Obj]]:
    """Its uses of shared tensors that belong to no model, and so may serve as a `Value` does."""
    return [
        (access, storage)
        for access in process.all(kind)
        for storage, share in access.shared.items()
        if isinstance(share, Share) and storage.root.kind is Kind.TENSOR and not storage.trainable
    ]


@lru_cache(maxsize=16)
def _signals(process: Process) -> list[Signal]:
    written = (_recast(write, Signal(storage)) for write, storage in _flags(process, Write))
    return [*process.all(Signal), *written]


def _is_remote(wait: Wait) -> bool:
    return wait.channel is not None and wait.channel.kind not in (
        *_BETWEEN_THREADS,
        Kind.SHARED_VALUE,
    )


def _is_local(wait: Wait) -> bool:
    if wait.channel is None:
        return wait.what in ("await", "result")
    return wait.channel.kind in _BETWEEN_THREADS and wait.what != "a lock" and not wait.timed


def _is_retried(wait: Wait) -> bool:
    """Whether an inner loop tries again and again, rather than take only what is there."""
    return wait.what in ("get", "get_nowait") and any(
        loop.is_while and not loop.polls and not _signals_in(wait.process, loop)
        for loop in wait.own_loops[1:]
    )


def _signals_in(process: Process, loop: Loop) -> bool:
    return any(loop in signal.loops for signal in process.all(Signal))


def _recast(event: Event, other: E) -> E:
    """The other event, at the place of the first."""
    for each in fields(Event):
        setattr(other, each.name, getattr(event, each.name))
    return other


def hands_over(first: Event, second: Event) -> bool:
    """The first is over for good before its process sends what the second has waited for."""
    begin = first.process.begin
    # What comes before the start can meet the process only in the next pass of a loop.
    next_pass = begin is not None and begin.process is second.process and second.index < begin.index
    for wait in _waits(second.process):
        if may_precede(wait, second) if next_pass else _comes_before(wait, second):
            signals = [each for each in _signals(first.process) if each.channel is wait.channel]
            if signals and not any(may_precede(signal, first) for signal in signals):
                return True
    return False


def _comes_before(first: Event, second: Event) -> bool:
    return first.index < second.index and compatible(first.path, second.path)


def _waits_its_turn(event: Event, peer: Process) -> bool:
    """Whether, in its loop, the last thing it did with the peer was to wait for it."""
    if not event.own_loops:
        return False
    heard = {signal.channel for signal in _signals(peer)}
    told = {wait.channel for wait in _waits(peer)}
    exchanges: list[Wait | Signal] = [
        *(wait for wait in _waits(event.process) if wait.channel in heard),
        *(signal for signal in _signals(event.process) if signal.channel in told),
    ]
    exchanges = [each for each in exchanges if common_loops(each.own_loops, event.own_loops)]
    before = [each for each in exchanges if _comes_before(each, event)]
    # An answer may come in parts. The turn lasts until the peer has all of them.
    owed = {e.channel for e in exchanges if isinstance(e, Signal) and _comes_before(event, e)}
    before = [e for e in before if isinstance(e, Wait) or not owed - {e.channel}]
    # A note that is sent now and then, and that waits for no answer, ends no turn.
    asking = [e for e in exchanges if isinstance(e, Wait) or not _is_aside(e, event, exchanges)]
    last = max(before or asking, key=lambda each: each.index, default=None)
    if not isinstance(last, Wait):
        return False
    # One value can say whose turn it is. Any other channel that works both ways is a barrier.
    is_barrier = last.channel in heard and last.channel in told and last.what != _SPIN
    return not is_barrier and any(isinstance(each, Signal) for each in exchanges)


def _is_aside(signal: Signal, event: Event, exchanges: list[Wait | Signal]) -> bool:
    is_answered = any(isinstance(e, Wait) and _comes_before(signal, e) for e in exchanges)
    return not is_answered and not signal.path <= event.path


def _in_different_phases(first: Event, second: Event) -> bool:
    barriers = {
        wait.channel
        for wait in _waits(first.process)
        if wait.channel and wait.channel.name.endswith("Barrier")
    }
    for barrier in barriers:
        phases = [_phase(event, barrier) for event in (first, second)]
        if None not in phases and phases[0] != phases[1]:
            return True
    return False


def _phase(event: Event, barrier: Obj | None) -> int | None:
    """How many times the barrier has been passed, counted round the event's loop."""
    waits = [
        w for w in _waits(event.process) if w.channel is barrier and compatible(w.path, event.path)
    ]
    looped = [wait for wait in waits if common_loops(wait.own_loops, event.own_loops)]
    passed = sum(wait.index < event.index for wait in looped or waits)
    return (passed % len(looped) if looped else passed) if waits else None
