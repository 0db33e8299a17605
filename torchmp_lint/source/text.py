"""Rows, columns and line ends of one run of text: a script, or a notebook's cell."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..diagnostics.finding import Edit, Position

# Not `str.splitlines`, which also splits at form feeds and Unicode separators.
_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|\Z)")


class Splice(NamedTuple):
    """Replaces the characters from `start` to `end` of the text as it is stored."""

    start: int
    end: int
    content: str


class _Line(NamedTuple):
    offset: int
    body: str
    end: str


def normalised(text: str) -> str:
    """The text with every line, the last too, ending in a line feed."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else text + "\n"


def splices(text: str, edits: Iterable[Edit]) -> list[Splice]:
    """The least changes to `text` that make the edits, in order and with its own line ends."""
    lines = [_Line(m.start(), m[1], m[2]) for m in _LINE.finditer(text) if m[0] or not text]
    usual_end = next((line.end for line in reversed(lines) if line.end), "\n")
    # Edits speak of text that ends in a line end, so lend it one and take it back afterwards.
    lent = "" if lines[-1].end else usual_end
    whole = text + lent

    def offset(position: Position) -> int:
        if position.row > len(lines):
            return len(whole)
        line = lines[position.row - 1]
        return line.offset + min(position.column - 1, len(line.body))

    found: list[Splice] = []
    done = 0
    for edit in sorted(edits, key=lambda e: (e.location.start, e.location.end)):
        start, end = offset(edit.location.start), offset(edit.location.end)
        if start < done:
            raise ValueError(f"edits overlap at {edit.location}")
        done = end
        local_end = lines[min(edit.location.start.row, len(lines)) - 1].end or usual_end
        found.append(_narrowed(whole, Splice(start, end, edit.content), local_end))
    return _without_loan(found, len(text), lent) if lent else found


def spliced(text: str, changes: Iterable[Splice]) -> str:
    pieces, done = [], 0
    for start, end, content in changes:
        pieces += [text[done:start], content]
        done = end
    return "".join(pieces) + text[done:]


def _narrowed(text: str, splice: Splice, line_end: str) -> Splice:
    """Leave alone what the content repeats at either end, whatever bytes it is stored as."""
    old = re.findall(r"\r\n|.", text[splice.start : splice.end], re.DOTALL)
    plain, new = ["\n" if unit[0] == "\r" else unit for unit in old], splice.content
    most = min(len(plain), len(new))
    head = next((i for i in range(most) if plain[i] != new[i]), most)
    tail = next((i for i in range(most - head) if plain[~i] != new[~i]), most - head)
    return Splice(
        splice.start + len("".join(old[:head])),
        splice.end - len("".join(old[len(old) - tail :])),
        new[head : len(new) - tail].replace("\n", line_end),
    )


def _without_loan(found: list[Splice], length: int, lent: str) -> list[Splice]:
    inside = [splice for splice in found if splice.end <= length]
    beyond = found[len(inside) :]
    if not beyond:
        return inside
    start = min(beyond[0].start, length)
    kept = lent if beyond[0].start > length else ""
    content = kept + "".join(splice.content for splice in beyond)
    return [*inside, Splice(start, length, content.removesuffix(lent))]
