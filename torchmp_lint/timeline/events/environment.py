"""Random numbers, clocks, files, and the settings of the process."""

from __future__ import annotations

from dataclasses import dataclass

from ...diagnostics.outcome import UnreadFile
from ..effects import Effect
from ..facts import GlobalGenerator, Spread
from ..values import Obj
from .base import Event


@dataclass(eq=False, repr=False)
class Draw(Event):
    EFFECT = Effect.DRAW

    source: GlobalGenerator | Obj
    indirect: bool = False
    """Whether it is a side effect, as of building a layer."""


@dataclass(eq=False, repr=False)
class Seed(Event):
    EFFECT = Effect.SEED

    source: GlobalGenerator | Obj
    is_constant: bool
    is_drawn: bool = False
    """Whether the seed comes from the generator itself, and so sets no copy of it apart."""
    spread: Spread = Spread.VARYING
    """That of what is drawn after it."""


@dataclass(eq=False, repr=False)
class Clock(Event):
    """Gets a value that differs from one run or process to the next."""

    EFFECT = Effect.VARY


@dataclass(eq=False, repr=False)
class Hashing(Clock):
    """Depends on the seed of string hashes."""

    is_order: bool = False
    """Whether it only goes through a set."""


@dataclass(eq=False, repr=False)
class Setting(Event):
    """Sets up the interpreter or a library, for this process and those that it forks."""

    EFFECT = Effect.CONFIGURE

    name: str
    is_repeatable: bool = True
    """Whether a worker that does the same on import gets the same."""


@dataclass(eq=False, repr=False)
class FileWrite(Event):
    EFFECT = Effect.WRITE_FILE


@dataclass(eq=False, repr=False)
class FileRead(Event):
    EFFECT = Effect.READ_FILE

    handle: Obj


@dataclass(eq=False, repr=False)
class ConfigurationRead(Event):
    EFFECT = Effect.READ_FILE

    failure: UnreadFile | None = None
