"""Lines up text in columns."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence

from .escaping import printable
from .terminal import Line


def table(rows: Sequence[Sequence[tuple[str, str]]], indent: str = "") -> Iterator[Line]:
    """Rows of equal length, whose cells pair a text with its style."""
    widths = [max(width(text) for text, _ in column) for column in zip(*rows, strict=True)]
    for row in rows:
        filled = max(number for number, (text, _) in enumerate(row) if text)
        padded = [
            (text + " " * (wanted - width(text) + 2), style)
            for (text, style), wanted in zip(row[:filled], widths, strict=False)
        ]
        yield [indent, *padded, row[filled]]


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def width(text: str) -> int:
    """How many columns of a terminal the text takes."""
    shown = [character for character in printable(text) if not unicodedata.combining(character)]
    return len(shown) + sum(unicodedata.east_asian_width(c) in ("W", "F") for c in shown)
