"""Starting processes, and choosing how."""

from __future__ import annotations

from dataclasses import dataclass

from ...settings.launchers import Form, Launcher, Start
from ..effects import Effect
from ..path_conditions import Condition
from ..values import Obj
from .base import Event

Starts = list[tuple[Condition, Start]]
"""The start methods that may apply, each with the condition under which it does."""


@dataclass(eq=False, repr=False)
class Launch(Event):
    EFFECT = Effect.LAUNCH

    launcher: Launcher
    handle: Obj
    """The Process, pool or loader. Its site is the line that findings call the launch."""
    starts: Starts
    from_flag: bool = False
    daemon: bool = False
    count: int | None = 1
    bad_call: str = ""
    """Why the target cannot be called as the launch would call it."""
    lacks_comma: bool = False
    command: str = ""
    """The file and line of the command that starts a server."""

    @property
    def form(self) -> Form:
        return self.launcher.form


@dataclass(eq=False, repr=False)
class SetStartMethod(Event):
    EFFECT = Effect.CONFIGURE

    tolerated: bool
    """Whether it is forced, caught or checked first."""
    fixed_by: Event | None


@dataclass(eq=False, repr=False)
class FixStartMethod(Event):
    EFFECT = Effect.CONFIGURE


@dataclass(eq=False, repr=False)
class WorkerInfo(Event):
    EFFECT = Effect.CONFIGURE
