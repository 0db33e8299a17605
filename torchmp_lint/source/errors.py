"""How reading a file fails."""

from __future__ import annotations

from pathlib import Path

from ..diagnostics.finding import Location, Position


class UnreadableError(Exception):
    """A file cannot be read or decoded, or cannot hold an edit."""

    def __init__(self, reason: str, location: Location) -> None:
        super().__init__(reason, location)
        self.reason = reason
        self.location = location

    def __str__(self) -> str:
        return self.reason

    @classmethod
    def at(cls, path: Path, reason: str, row: int = 1, column: int = 1) -> UnreadableError:
        position = Position(row, column)
        return cls(reason, Location(path, None, position, position))
