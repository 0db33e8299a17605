"""Processes, and what all of their events have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from msgspec import Struct

from ...settings.launchers import Form
from ..effects import Effect
from ..frames import Loop, Site, Thread
from ..path_conditions import Condition
from ..values import NOTHING, Function, Obj, Value
from .payload import Payload

if TYPE_CHECKING:
    from ..ranks import Group
    from .launches import Launch

_UNSET: Any = None


@dataclass(slots=True, eq=False)
class Process:
    """A process, several alike, or the work of one pool task."""

    number: int
    launch: Launch | None = None
    begin: Event | None = None
    """When its work begins: the launch, or the submission of the task."""
    loops: tuple[Loop, ...] = ()
    """The loops, of any ancestor, in which it is started."""
    worker_loop: Loop | None = None
    """Stands for the several workers that one call starts."""
    target: Value | None = None
    resolved: bool = True
    reads_foreign_stream: bool = False
    payload: Payload = field(default_factory=Payload)
    copies: dict[Obj, Event | None] = field(default_factory=dict)
    """The storages that it got by value, each with what had shared the original, if anything."""
    joins: list[Event] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    children: list[Process] = field(default_factory=list)
    group: Group | None = None
    """Set if it is one of several ranks."""
    is_shared: bool = False
    """Whether it only ran a module's top level, whose objects all programs then share."""
    _by_kind: dict[type, list[Any]] = field(default_factory=dict)
    _types: set[type] | None = None

    @property
    def form(self) -> Form | None:
        return self.launch.form if self.launch else None

    @property
    def parent(self) -> Process | None:
        return self.begin.process if self.begin else None

    def all(self, kind: type[E]) -> list[E]:
        """Its events of one kind, in order. For use once the process has been run."""
        if kind not in self._by_kind:
            if self._types is None:
                self._types = set(map(type, self.events))
            is_there = any(issubclass(each, kind) for each in self._types)
            self._by_kind[kind] = (
                [e for e in self.events if isinstance(e, kind)] if is_there else []
            )
        return self._by_kind[kind]

    def family(self) -> Iterator[Process]:
        yield self
        for child in self.children:
            yield from child.family()


class Event(Struct, eq=False, kw_only=True):
    """These fields are set when it is emitted."""

    EFFECT: ClassVar[Effect]

    process: Process = _UNSET
    index: int = _UNSET
    site: Site = _UNSET
    path: Condition = _UNSET
    loops: tuple[Loop, ...] = _UNSET
    locks: frozenset[Obj] = _UNSET
    thread: Thread | None = _UNSET
    at_import: bool = _UNSET
    """Whether it also happens when a spawned worker imports the program."""

    __repr__ = object.__repr__

    @property
    def effect(self) -> Effect:
        return self.EFFECT

    @property
    def own_loops(self) -> tuple[Loop, ...]:
        return self.loops[len(self.process.loops) :]


E = TypeVar("E", bound=Event)


class Opaque(Event):
    """A call into code that the analysis cannot see."""

    EFFECT = Effect.UNKNOWN

    given: frozenset[Obj] = NOTHING
    """The storages that it was handed."""
    callbacks: frozenset[Function] = NOTHING
    """The project's functions that it was handed."""


class Unfollowed(Opaque, kw_only=True):
    """A call of the project's own code that the analysis summarised or skipped."""

    function: Value
    values: Sequence[Value]


class Crash(Event):
    """What ends every run on its path: a bug that has nothing to do with processes, or a check.

    The abstract run goes on past it.
    """

    EFFECT = Effect.NONE

    reason: str
    needs_ranks: bool = False
    """Whether it spares a run with one rank."""
    is_check: bool = False
    """Whether its site is an `if` or an `assert`, which only its path fails."""


def effect_of(events: Iterable[Event]) -> Effect:
    return reduce(or_, {each.effect for each in events}, Effect.NONE)
