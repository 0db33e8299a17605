"""What one pass over a project yields, before any of it is printed or written."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from .finding import Excerpt, Finding, Location


@dataclass(frozen=True)
class Activity:
    """One line of a process's trace."""

    at: Excerpt
    what: str
    starts: tuple[int, ...] = ()
    """The numbers of the processes that it starts."""


@dataclass(frozen=True)
class ProcessTrace:
    number: int
    parent: int | None
    title: str
    activities: tuple[Activity, ...]


@dataclass(frozen=True)
class ProgramTrace:
    """The processes of one script, or of one library function that nothing calls."""

    path: Path
    function: str | None
    processes: tuple[ProcessTrace, ...]


class Obstacle(Enum):
    """Why a launch is not followed. With an earlier one, the analysis got further."""

    GUESSED = "its dataset is not known, so each of the project's dataset classes was tried"
    TOO_LATE = "it is inside a very large package, and comes late in each program"
    UNKNOWN_TARGET = "what its workers run is not known"
    UNKNOWN_START_METHOD = "its start method is not known"
    UNKNOWN_COUNT = "whether it has workers is not known"
    NOT_STARTED = "no code is seen to start it, or to iterate over it"
    UNREACHED = "no program is seen to reach it"
    UNREADABLE = "its file is not checked"
    NO_MODEL = "the linter has no model of this call"


@dataclass(frozen=True)
class UnfollowedLaunch:
    """A call that may start processes, and whose faults can be missed."""

    location: Location
    text: str
    reason: str


@dataclass(frozen=True)
class UnreadFile:
    """A configuration file that is broken or past a limit, so that its values are unknown."""

    location: Location
    reason: str


@dataclass(frozen=True)
class Change:
    path: Path
    before: bytes
    after: bytes


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...] = ()
    """What remains, in file order. Near misses are here too, marked as such."""
    launches: int = 0
    cut_short: tuple[Path, ...] = ()
    """Programs whose analysis ran out of budget."""
    traces: tuple[ProgramTrace, ...] = ()
    fixed: tuple[Finding, ...] = ()
    changes: tuple[Change, ...] = ()
    unfollowed: tuple[UnfollowedLaunch, ...] = ()
    unread_configuration: tuple[UnreadFile, ...] = ()
    guessed: tuple[UnfollowedLaunch, ...] = ()


class InternalError(Exception):
    """A fault in the linter, met while it worked on `path`. The cause is chained."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path
