"""One program's result, which is plain data."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..diagnostics.finding import Finding, Location
from ..diagnostics.outcome import ProgramTrace, UnreadFile
from ..index.entry_points import Program
from ..index.modules import CodeId
from ..source.errors import UnreadableError
from .coverage import Coverage

_NO_COVERAGE = Coverage(frozenset(), frozenset())


class Unreadable(NamedTuple):
    reason: str
    location: Location

    @classmethod
    def of(cls, error: UnreadableError) -> Unreadable:
        return cls(error.reason, error.location)


@dataclass(frozen=True)
class Result:
    """It depends on nothing but the program, its `inputs`, its `unresolved` and the settings."""

    program: Program
    findings: tuple[Finding, ...] = ()
    """Without fixes. One place may have several, by different paths."""
    launches: frozenset[tuple[Path, int]] = frozenset()
    reached: frozenset[CodeId] = frozenset()
    cut_short: bool = False
    trace: ProgramTrace | None = None
    """Set if it was asked for, and the program starts a process."""
    inputs: frozenset[Path] = frozenset()
    """The files that it read, or tried to."""
    unresolved: frozenset[str] = frozenset()
    """The imports that it did not find."""
    coverage: Coverage = _NO_COVERAGE
    unread_configuration: tuple[UnreadFile, ...] = ()
    unreadable: tuple[Unreadable, ...] = ()
    deferred: frozenset[CodeId] = frozenset()
    """The functions that it ran without following their launches."""
    steps: int = 0
    start_method: str = ""
    """Spawn or forkserver, if the program makes that the default."""

    @property
    def covered(self) -> frozenset[CodeId]:
        """The functions that need not be run as programs of their own."""
        return self.reached - self.deferred
