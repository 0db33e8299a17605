"""One script or notebook: its code as a parser wants it, and the way back to its bytes."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..diagnostics.finding import Edit, Location, Position
from .errors import UnreadableError
from .script import PythonFile
from .text import normalised, splices

if TYPE_CHECKING:
    from .notebook import Notebook

__all__ = ["MAX_CODE_SIZE", "SourceFile", "UnreadableError", "is_notebook"]

MAX_CODE_SIZE = 4 * 2**20
_DATABRICKS = "# Databricks notebook source\n"
"""How a notebook begins that Databricks stores as a `.py` file. It may be run as one too."""


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


class _Cell(NamedTuple):
    """A cell, or a whole script. Offsets are into the file's code."""

    number: int | None
    text: str
    start: int
    body: int
    end: int
    masks: tuple[tuple[int, int], ...] = ()
    indented: bool = False


class SourceFile:
    """Decodes `data`, or raises UnreadableError."""

    code: str
    """Python text whose lines all end in a line feed. A blank line follows each notebook cell."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.data = data
        self.is_notebook = is_notebook(path)
        self._stored: PythonFile | Notebook
        if self.is_notebook:
            from .notebook import Notebook

            self._stored = Notebook(path, data)
            self._check_size(sum(map(len, self._stored.cells.values())))
            self.code, self._cells = _joined(self._stored.cells)
        else:
            self._check_size(len(data))
            self._stored = PythonFile(path, data)
            self.code = normalised(self._stored.text)
            self._cells = [_Cell(None, self._stored.text, 0, 0, len(self.code))]
            if self.code.startswith(_DATABRICKS):
                self._mask_magics()

    def _mask_magics(self) -> None:
        from .magics import mask

        if masked := mask(self.code):
            self.code = masked.code
            self._cells = [self._cells[0]._replace(masks=masked.masks)]

    def _check_size(self, size: int) -> None:
        if size > MAX_CODE_SIZE:
            reason = f"it holds more than the limit of {MAX_CODE_SIZE >> 20} MiB of code"
            raise UnreadableError.at(self.path, reason)

    def location(self, start: int, end: int) -> Location:
        """Where `code[start:end]` is. It is cut off at the end of the cell that it starts in."""
        cell = self._cell_at(start)
        first_row = bisect_right(self._line_starts, cell.start)

        def position(offset: int) -> Position:
            offset = min(offset, cell.end)
            row = bisect_right(self._line_starts, offset)
            return Position(row - first_row + 1, offset - self._line_starts[row - 1] + 1)

        return Location(self.path, cell.number, position(start), position(end))

    def offset(self, cell: int | None, position: Position) -> int:
        """The offset into `code` of a position: the inverse of `location`."""
        home = self._numbered[cell]
        row = bisect_right(self._line_starts, home.start) + position.row - 2
        if row >= len(self._line_starts):
            return home.end
        return min(self._line_starts[row] + position.column - 1, home.end)

    def cell_start(self, offset: int) -> int:
        """The first offset in this offset's cell at which a statement may be inserted."""
        return self._cell_at(offset).body

    def lines(self, cell: int | None) -> list[str]:
        """The lines of a script or cell as their author sees them, magics included."""
        home = self._numbered.get(cell)
        return normalised(home.text).split("\n")[:-1] if home else []

    def edited(self, edits: Iterable[Edit]) -> SourceFile:
        """This file with the edits made, and no other byte changed.

        Raises UnreadableError if an edit would spoil an IPython cell, or does not fit the encoding.
        """
        by_cell: dict[int | None, list[Edit]] = defaultdict(list)
        for edit in edits:
            self._spare_masks(edit)
            by_cell[edit.location.cell].append(edit)
        if not by_cell:
            return self
        changes = {n: splices(self._numbered[n].text, found) for n, found in by_cell.items()}
        if isinstance(self._stored, PythonFile):
            data = self._stored.spliced(changes[None])
        else:
            data = self._stored.spliced({n: found for n, found in changes.items() if n})
        return SourceFile(self.path, data)

    def has_magic(self, start: int, end: int) -> bool:
        """Whether a stretch of the code stands in, somewhere, for a command of IPython's."""
        return any(start <= at < end for cell in self._cells for at, _ in cell.masks)

    def _spare_masks(self, edit: Edit) -> None:
        location, cell = edit.location, self._numbered[edit.location.cell]
        if cell.indented and ("\n" in edit.content or "\f" in edit.content):
            raise UnreadableError("lines cannot be added to a cell that is indented", location)
        for mask_start, mask_end in cell.masks:
            start = self.offset(location.cell, location.start)
            end = self.offset(location.cell, location.end)
            # What follows `%time` has to stay on its line.
            timed = self.code[mask_end] != "\n"
            if start < mask_end + 2 * timed and end > mask_start:
                raise UnreadableError("the edit would rewrite an IPython magic", location)

    def _cell_at(self, offset: int) -> _Cell:
        return self._cells[bisect_right(self._cells, offset, key=lambda cell: cell.start) - 1]

    @cached_property
    def _numbered(self) -> dict[int | None, _Cell]:
        return {cell.number: cell for cell in self._cells}

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.code))]


def _joined(texts: Mapping[int, str]) -> tuple[str, list[_Cell]]:
    from .magics import mask

    pieces, cells, at = [], [], 0
    for number, text in texts.items():
        if masked := mask(normalised(text)):
            masks = tuple((at + start, at + end) for start, end in masked.masks)
            body, end = at + masked.body, at + len(masked.code)
            cells.append(_Cell(number, text, at, body, end, masks, masked.indented))
            # The blank line keeps the end of a cell apart from the start of the next.
            pieces.append(masked.code + "\n")
            at += len(pieces[-1])
    return ("".join(pieces), cells) if cells else ("\n", [_Cell(None, "", 0, 0, 1)])
