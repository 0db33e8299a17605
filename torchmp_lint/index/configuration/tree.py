"""What a configuration file holds, whatever its format."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...diagnostics.finding import Excerpt, Location, Position
from ...source.errors import UnreadableError

MAX_VALUES = 10_000
MAX_DEPTH = 40

OPAQUE = object()
"""A value that only the program can make, such as that of a YAML tag."""

Span = tuple[int, int]
Keys = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Node:
    value: dict[Hashable, Node] | list[Node] | object
    line: Excerpt


@dataclass(frozen=True, eq=False)
class Document:
    root: Node
    text: str


class Builder:
    """Makes the nodes of one file, and holds it to the limits."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text = path, text
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._count = 0

    def enter(self, depth: int, offset: int) -> None:
        """Count one more value. An alias counts as all that it stands for."""
        self._count += 1
        if self._count > MAX_VALUES:
            raise self.error(f"it expands to more than the limit of {MAX_VALUES:,} values", offset)
        if depth > MAX_DEPTH:
            raise self.error(f"it nests deeper than the limit of {MAX_DEPTH} levels", offset)

    def node(self, value: object, span: Span) -> Node:
        start, end = span
        text = self.text[start : min(end, start + 200)].partition("\n")[0].rstrip()
        place = Location(self.path, None, self._position(start), self._position(start + len(text)))
        return Node(value, Excerpt.of(place, text))

    def from_data(
        self, data: object, spans: Mapping[Keys, Span], keys: Keys = (), around: Span = (0, 0)
    ) -> Node:
        """The tree of parsed data. A value that has no span takes that of what holds it."""
        span = spans.get(keys, around)
        self.enter(len(keys), span[0])
        if isinstance(data, dict):
            data = {k: self.from_data(v, spans, (*keys, k), span) for k, v in data.items()}
        elif isinstance(data, list):
            data = [self.from_data(v, spans, (*keys, n), span) for n, v in enumerate(data)]
        elif not isinstance(data, str | int | float | None):
            data = OPAQUE
        return self.node(data, span)

    def error(self, reason: str, offset: int = 0) -> UnreadableError:
        position = self._position(offset)
        return UnreadableError.at(self.path, reason, position.row, position.column)

    def _position(self, offset: int) -> Position:
        row = bisect_right(self._line_starts, offset)
        return Position(row, offset - self._line_starts[row - 1] + 1)
