"""What the linter tells its callers: findings, with their traces and fixes."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

_EXCERPT_WIDTH = 60


@dataclass(frozen=True, order=True)
class Position:
    """A 1-based row and a 1-based column, counted in characters."""

    row: int
    column: int


@dataclass(frozen=True)
class Location:
    """A stretch of one file. `end` is exclusive; in a notebook, rows count within `cell`."""

    path: Path
    cell: int | None
    start: Position
    end: Position


@dataclass(frozen=True)
class Excerpt:
    """A piece of the program, with its text on one line."""

    location: Location
    text: str

    @classmethod
    def of(cls, location: Location, code: str) -> Excerpt:
        text = " ".join(code.split())
        is_long = len(text) > _EXCERPT_WIDTH
        return cls(location, text[: _EXCERPT_WIDTH - 3] + "..." if is_long else text)


@dataclass(frozen=True)
class TraceStep:
    """One thing that one process does on the way to a fault."""

    process: int
    """Equal for the steps of one process; the main process is 0."""
    role: str
    """A word for who acts: `parent`, `child`, `fork`, ..."""
    calls: tuple[Excerpt, ...]
    """The calls that lead to the step, outermost first. The last is the step itself."""
    note: str


@dataclass(frozen=True)
class Edit:
    """Replaces the text at `location` with `content`."""

    location: Location
    content: str


class Applicability(Enum):
    SAFE = "safe"
    UNSAFE = "unsafe"


@dataclass(frozen=True)
class Fix:
    """Edits, perhaps in several files, that apply whole or not at all."""

    message: str
    applicability: Applicability
    edits: tuple[Edit, ...]
    needs_runtime: bool
    """Whether the edited program imports the runtime."""


class Severity(Enum):
    ERROR = "error"
    """It bites where the program runs: on Linux with Python 3.13, unless the settings say where."""
    WARNING = "warning"
    """It bites only on another platform or a later Python, or it is a near miss."""


class Evidence(Enum):
    STATIC = "static"
    """Found in the code, which was not run."""
    OBSERVED = "observed"
    """Seen under `--run`, and not found in the code."""
    CONFIRMED = "confirmed"
    """Found in the code, and seen under `--run`."""


@dataclass(frozen=True)
class Finding:
    code: str
    name: str
    message: str
    location: Location
    trace: tuple[TraceStep, ...] = ()
    bites: str = ""
    """Where the fault shows: platforms, versions, hardware."""
    help: str = ""
    fix: Fix | None = None
    fix_note: str = ""
    """Why the rule's fix is withheld or unsafe here."""
    near_miss: bool = False
    """The program is not seen to fail as it stands, and is one edit from this fault."""
    severity: Severity = Severity.ERROR
    evidence: Evidence = Evidence.STATIC


def file_order(finding: Finding) -> tuple[object, ...]:
    where = finding.location
    return where.path, where.cell or 0, where.start, finding.code
