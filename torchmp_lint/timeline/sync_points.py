"""The points at which a process waits for another, or lets one go on."""

from __future__ import annotations

from functools import cached_property

from ..syntax import nodes as ir
from .caches import cached_for_run
from .events import Access, E, Event, Peek, Process, Read, Share, Signal, Wait, WaitFor, Write
from .frames import Loop
from .values import Kind, Obj

_BETWEEN_THREADS = (Kind.THREAD_LOCK, Kind.THREAD_QUEUE)


class SyncPoints:
    def __init__(self, process: Process) -> None:
        self._process = process

    @cached_property
    def signals(self) -> list[Signal]:
        written = (_recast(write, Signal(flag)) for write, flag in self._flags(Write))
        return [*self._process.all(Signal), *written]

    @cached_property
    def waits(self) -> list[Wait]:
        """Where it goes no further until another process has used a channel."""
        waits = self._process.all(Wait)
        direct = [each for each in waits if _is_remote(each) and not each.timed]
        # A thread that reads a channel passes the message on, to whatever awaits it.
        relayed = dict.fromkeys(each.channel for each in direct if each.thread is not None)
        local = (each for each in waits if each.thread is None and _is_local(each))
        passed_on = (
            _recast(each, Wait(each.until, channel)) for each in local for channel in relayed
        )
        return [*direct, *passed_on, *self._spins()]

    @cached_property
    def retries(self) -> list[Wait]:
        """Where an inner loop polls a channel. It may also give up."""
        return [
            wait
            for wait in self._process.all(Wait)
            if _is_remote(wait) and wait.timed and wait.until is WaitFor.MESSAGE
            if any(map(self._only_listens, wait.own_loops[1:]))
        ]

    @cached_property
    def tests(self) -> list[Wait]:
        """Where it tests a shared value, and goes on either way."""
        return [
            _recast(look, Wait(WaitFor.SHARED_VALUE, value))
            for look, value in self._looks
            if any(isinstance(site.statement, ir.If) for site in look.site.stack())
        ]

    def _only_listens(self, loop: Loop) -> bool:
        return loop.is_while and not loop.polls and self._is_silent(loop)

    def _is_silent(self, loop: Loop) -> bool:
        return all(loop not in signal.loops for signal in self.signals)

    def _spins(self) -> list[Wait]:
        flags = {event for event, _ in (*self._looks, *self._flags(Write))}
        work = (each for each in self._process.all(Access) if each not in flags)
        working = {loop for each in work for loop in each.own_loops}
        return [
            _recast(look, Wait(WaitFor.SPIN, value))
            for look, value in self._looks
            for loop in look.own_loops[-1:]
            if loop.is_while and loop not in working and self._is_silent(loop)
        ]

    @cached_property
    def _looks(self) -> list[tuple[Event, Obj]]:
        return [*((peek, peek.value) for peek in self._process.all(Peek)), *self._flags(Read)]

    def _flags(self, kind: type[Access]) -> list[tuple[Event, Obj]]:
        """Uses of shared tensors that belong to no model, and so may serve as a `Value` does."""
        return [
            (access, each)
            for access in self._process.all(kind)
            for each, share in access.shared.items()
            if isinstance(share, Share) and each.root.kind is Kind.TENSOR and not each.trainable
        ]


@cached_for_run(maxsize=16)
def sync_points_of(process: Process) -> SyncPoints:
    return SyncPoints(process)


def _is_remote(wait: Wait) -> bool:
    elsewhere = (*_BETWEEN_THREADS, Kind.SHARED_VALUE)
    return wait.channel is not None and wait.channel.kind not in elsewhere


def _is_local(wait: Wait) -> bool:
    if wait.channel is None:
        return wait.until is WaitFor.RESULT
    return (
        wait.channel.kind in _BETWEEN_THREADS and wait.until is not WaitFor.LOCK and not wait.timed
    )


def _recast(event: Event, other: E) -> E:
    """The other event, at the place of the first."""
    for name in Event.__struct_fields__:
        setattr(other, name, getattr(event, name))
    return other
