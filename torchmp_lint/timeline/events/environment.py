"""Random numbers, clocks, files, and the settings of the process."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path

from ...diagnostics.outcome import UnreadFile
from ..effects import Effect
from ..facts import GlobalGenerator, Reach, Spread
from ..frames import Loop
from ..values import NOTHING, Flag, Obj, Value
from .base import Event
from .tensors import Read


class Draw(Event):
    EFFECT = Effect.DRAW

    source: GlobalGenerator | Obj
    indirect: bool = False
    """Whether it is a side effect, as of building a layer."""
    permutes: bool = False
    """Whether it only puts things in a random order."""
    population: frozenset[Read | Loop] = NOTHING
    """If it orders or picks among things, the origin of those."""


class Seed(Event):
    EFFECT = Effect.SEED

    source: GlobalGenerator | Obj
    is_constant: bool
    is_drawn: bool = False
    """Whether the seed comes from the generator itself, and so sets no copy of it apart."""
    spread: Spread = Spread.VARYING
    """That of what is drawn after it."""
    varies_in: frozenset[Loop] = NOTHING
    """The loops in each pass of which it gives the generator another state."""


class Clock(Event):
    """Gets a value that differs from one run or process to the next."""

    EFFECT = Effect.VARY


class Hashing(Clock):
    """Depends on the seed of string hashes."""

    is_order: bool = False
    """Whether it only goes through a set."""


class Setting(Event):
    """Sets up the interpreter or a library, for this process and those that it forks."""

    EFFECT = Effect.CONFIGURE

    name: str
    reach: Reach = Reach.IMPORT


class LibraryCall(Event):
    """A call that does more than compute, or that is not known to do no more."""

    EFFECT = Effect.UNKNOWN

    name: str
    does: Effect = Effect.UNKNOWN
    file: str | None = None
    """The path that it is given, if that is known."""

    @property
    def effect(self) -> Effect:
        return self.does


class Import(Event):
    """An import in a function or under the main guard, which a spawned worker may never make."""

    EFFECT = Effect.READ_FILE

    name: str
    files: frozenset[Path] = frozenset()
    """The project's modules that it is the first to load."""


class FileWrite(Event):
    EFFECT = Effect.WRITE_FILE


class FileRead(Event):
    EFFECT = Effect.READ_FILE

    handle: Obj


class ConfigurationRead(Event):
    EFFECT = Effect.READ_FILE

    failure: UnreadFile | None = None
    may_ask_hydra: bool = False
    """Whether it may use one of Hydra's resolvers, perhaps by a group's other option."""


class Choose(Event):
    """A setting names this module, class, function or object. A user may name another."""

    EFFECT = Effect.NONE

    code: Value
    by: Flag


class LeftBehind(Event):
    """A pass of the innermost loop ends with a lock, a file or the like where there was none."""

    EFFECT = Effect.NONE

    owner: Obj
    key: Hashable
    old: Value | None
    left: Obj


class ThreadWork(Event):
    """A library object starts threads of its own, leaves work to them, or ends them."""

    EFFECT = Effect.NONE

    threads: Obj | str
    """The object that has them, or the name of a library that has one set for all its objects."""
    what: str
    starts: bool = False
    waits: bool = False
    ends: bool = False
