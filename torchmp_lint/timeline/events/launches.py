"""Starting processes, and choosing how."""

from __future__ import annotations

from enum import Enum, auto

from ...diagnostics.finding import Excerpt
from ...diagnostics.outcome import Obstacle
from ...settings.launchers import Form, Launcher, Start
from ..effects import Effect
from ..path_conditions import ALWAYS, Condition
from ..values import Obj
from .base import Event

Starts = list[tuple[Condition, Start]]
"""The start methods that may apply, each with the condition under which it does."""


class Workers(Enum):
    """Whether a launcher that can do without workers has any."""

    NONE = auto()
    NONE_BY_DEFAULT = auto()
    """A flag turns them on."""
    UNSET = auto()
    """So does one whose default is None."""
    UNKNOWN = auto()
    SOME = auto()


class PossibleLaunch(Event):
    """It is listed as not followed, unless some program has a `Launch` for its site."""

    EFFECT = Effect.NONE

    obstacle: Obstacle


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
    tasks_per_worker: int | None = None
    """After so many tasks, a pool's worker exits."""
    is_left_to_loky: bool = False
    """Whether it has no context of its own, in a worker of joblib's, whose default is `loky`."""
    minds_daemon: bool = False
    """Whether the launching process has looked at its own daemon flag, or cleared it."""
    batches: int | None = None
    """How many a pass over the loader has."""
    command: str = ""
    """The file and line of the command that starts a server."""
    workers: Workers = Workers.SOME
    several: Condition = ALWAYS
    """What holds of its count if it has more than one worker."""
    configured: tuple[Excerpt, ...] = ()
    """The lines of configuration files that give its workers, start method and target."""
    is_assumed: bool = False
    """Whether a library is taken to start it, at some time after it was handed the loader."""
    guess: str = ""
    """The class that is tried as a loader's dataset, in place of one that is not known."""
    obstacle: Obstacle | None = None
    """One that neither its `starts` nor its children show."""

    @property
    def form(self) -> Form:
        return self.launcher.form


class SetStartMethod(Event):
    EFFECT = Effect.CONFIGURE

    tolerated: bool
    """Whether it is forced, caught or checked first."""
    fixed_by: Event | None
    is_forced: bool


class FixStartMethod(Event):
    EFFECT = Effect.CONFIGURE


class WorkerInfo(Event):
    EFFECT = Effect.CONFIGURE
