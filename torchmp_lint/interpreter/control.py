"""Where the code that is being run has got to, and what holds there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

from ..syntax import nodes as ir
from ..timeline.events import Process, Read
from ..timeline.frames import Frame, Loop, Site, Thread
from ..timeline.path_conditions import ALWAYS, Condition
from ..timeline.values import NOTHING, Obj, Value
from .store import Written


class Exit(IntEnum):
    """Why the current path has stopped, from the nearest resumption to the farthest."""

    LOOP = 1
    RETURN = 2
    RAISE = 3
    PROCESS = 4


@dataclass(slots=True, eq=False)
class Control:
    """Each run of a child process has one of its own."""

    process: Process
    frame: Frame
    node: ir.Node
    path: Condition = ALWAYS
    exit: Exit | None = None
    loops: tuple[Loop, ...] = ()
    locks: frozenset[Obj] = NOTHING
    thread: Thread | None = None
    active: list[tuple[ir.Code, Value | None]] = field(default_factory=list)
    """The functions on the call stack, each with its receiver."""
    last_return: Site | None = None
    begun: int | None = None
    """In a worker, the program's steps when it began."""
    importing: bool = False
    catching: bool = False
    """Whether a handler would catch a RuntimeError."""
    in_try: bool = False
    """Whether there is a handler for any exception."""
    cleans_up_since: int | None = None
    """In a `finally` or the like, the time at which the block that it ends was entered."""
    replaced: list[Written] | None = None
    """In a loop or a `try`, the entries that it has changed, with their old values."""
    grad_enabled: bool = True
    forwards: tuple[Read, ...] = ()
    """The forward passes that are under way."""
    stepping: Callable[[], None] | None = None
    """Inside an optimizer's own `step`, records a write as the step of its caller."""
