"""How parsing fails."""

from __future__ import annotations


class ParseError(Exception):
    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(reason)
        self.reason = reason
        self.offset = offset


class LateParseError(Exception):
    """A function body that was put off does not parse, so its file should have been read whole."""
