"""Sending to other processes, and waiting for them."""

from __future__ import annotations

from enum import Enum, auto

from ...settings.launchers import Pickler
from ...syntax import nodes as ir
from ..effects import Effect
from ..frames import Site
from ..values import Obj, Value
from .base import Event
from .launches import Launch, Starts
from .payload import Payload


class Route(Enum):
    """How values get to another process."""

    ARGUMENTS = auto()
    TASK = auto()
    RESULT = auto()
    CHANNEL = auto()


class WaitFor(Enum):
    MESSAGE = "a message"
    SIGNAL = "a signal"
    LOCK = "a lock"
    SEMAPHORE = "a semaphore"
    STATUS = "a poll"
    ROOM = "room in a queue"
    """`full()`, which says nothing of what has been received."""
    SHARED_VALUE = "a shared value"
    SPIN = "a spin"
    BATCH = "a batch"
    THREAD_START = "a thread's start"
    RESULT = "a result"
    """Of a task or a coroutine."""
    EXIT = "a process's exit"
    """A `join()` that blocks until then."""
    LIVENESS = "is_alive"
    COMPLETION = "the end of the work"
    """Any other way of knowing that workers are done: a blocking map, a pool's shutdown."""
    OTHER = "something else"


class Send(Event):
    """Values go to another process: as its arguments, in a task, or through a channel."""

    EFFECT = Effect.SYNCHRONISE

    route: Route
    payload: Payload
    cargo: list[tuple[ir.Expr, Value, Payload]]
    """The value and payload of each expression of the call at `call`."""
    call: Site
    launch: Launch | None = None
    channel: Obj | None = None
    bad_call: str = ""
    """For a task, why its function cannot be called as the pool would call it."""
    by_file_name: bool = False
    """Whether the sharing strategy is `file_system`."""
    pickler: Pickler = Pickler.MULTIPROCESSING

    @property
    def is_task(self) -> bool:
        return self.route is Route.TASK


class Export(Event):
    """Values leave the process by a file or by a collective operation."""

    EFFECT = Effect.SYNCHRONISE

    payload: Payload
    to_file: bool = False


class ShareByName(Event):
    """Chooses the `file_system` sharing strategy."""

    EFFECT = Effect.CONFIGURE


class MakePrimitive(Event):
    EFFECT = Effect.SYNCHRONISE

    primitive: Obj
    starts: Starts


class Wait(Event):
    """Blocks on, or polls, another process."""

    EFFECT = Effect.SYNCHRONISE

    until: WaitFor
    channel: Obj | None = None
    timed: bool = False
    seconds: float | None = None
    """The timeout, if it is known."""


class Join(Wait):
    pass


class Signal(Event):
    """Lets a `Wait` on the channel go on."""

    EFFECT = Effect.SYNCHRONISE

    channel: Obj


class Close(Event):
    """Closes its own end of a queue or a pipe, which then does not pickle."""

    EFFECT = Effect.NONE

    channel: Obj


class Peek(Event):
    """Gets or sets a `Value` or an `Array`, which takes its lock for a moment."""

    EFFECT = Effect.SYNCHRONISE

    value: Obj


class Sleep(Event):
    EFFECT = Effect.SYNCHRONISE

    seconds: float | None
