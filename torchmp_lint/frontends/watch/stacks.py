"""Stacks of the watched processes, and which of their frames are the user's."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...diagnostics.finding import Excerpt, Location, Position
from ...settings.schema import RUNTIME
from ...source.file import UnreadableError, is_notebook
from ...source.workspace import Workspace

_THREAD = re.compile(r"(?:Current thread|Thread) 0x([0-9a-f]+)")
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_INSTALLED = {"site-packages", "dist-packages", RUNTIME}
_MOST_CALLS = 6


class Frame(NamedTuple):
    file: str
    row: int
    function: str


Stack = tuple[Frame, ...]
"""Outermost first."""


def stack_of(frames: Iterable[tuple[str, int, str]]) -> Stack:
    return tuple(Frame(*frame) for frame in frames)


def parse_dump(text: str) -> dict[int, Stack]:
    """The stack of each thread, from what `faulthandler` wrote."""
    threads: dict[int, list[Frame]] = {}
    frames: list[Frame] = []
    for line in text.splitlines():
        if thread := _THREAD.match(line):
            frames = threads[int(thread[1], 16)] = []
        elif frame := _FRAME.fullmatch(line):
            frames.insert(0, Frame(_unescaped(frame[1]), int(frame[2]), _unescaped(frame[3])))
    return {thread: tuple(frames) for thread, frames in threads.items()}


def _unescaped(text: str) -> str:
    escape = r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})"
    return re.sub(escape, lambda found: chr(int(found[0][2:], 16)), text)


def passes_through(stack: Stack, file: str, *functions: str) -> bool:
    """Whether a frame has `file` in its path, and runs one of `functions` if any is given."""
    return any(file in f.file and (not functions or f.function in functions) for f in stack)


@dataclass
class Sources:
    """Turns stacks into excerpts of the user's files."""

    workspace: Workspace
    libraries: set[str] = field(default_factory=set)
    """The folders of the standard libraries and of the observer."""
    cells: dict[str, str] = field(default_factory=dict)
    """The text of notebook cells, by the file name that their kernel gave them."""

    def own(self, stack: Stack) -> Stack:
        return tuple(frame for frame in stack if self._is_own(frame.file))

    def _is_own(self, file: str) -> bool:
        path = Path(file)
        # A launcher's script, such as torchrun, lies beside its interpreter.
        is_launcher = path.parent.name == "bin" and not path.suffix
        return not (
            file.startswith("<")
            or is_launcher
            or _INSTALLED.intersection(path.parts)
            or any(path.is_relative_to(folder) for folder in self.libraries)
        )

    def calls(self, stack: Stack) -> tuple[Excerpt, ...]:
        """The user's frames; failing those, the innermost that is not torch's or Python's."""
        shown = self.own(stack) or [f for f in stack if self._is_third_party(f.file)][-1:]
        return tuple(dict.fromkeys(map(self.excerpt, (shown or stack[-1:])[-_MOST_CALLS:])))

    def _is_third_party(self, file: str) -> bool:
        return file in ("<string>", "<stdin>") or ("-packages/" in file and "/torch/" not in file)

    def excerpt(self, frame: Frame) -> Excerpt:
        path = Path(os.path.abspath(frame.file))
        line = "".join(self._lines(path)[frame.row - 1 : frame.row])
        cell, row = None, frame.row
        if frame.file in self.cells and (home := self._in_notebook(self.cells[frame.file])):
            path, cell, row = home.path, home.cell, home.start.row + row - 1
        start, end = len(line) - len(line.lstrip()), len(line.rstrip())
        span = Position(row, start + 1), Position(row, max(start, end) + 1)
        return Excerpt.of(Location(path, cell, *span), line.strip() or f"in {frame.function}")

    def _in_notebook(self, cell: str) -> Location | None:
        for path in filter(is_notebook, self.workspace.files):
            with suppress(UnreadableError):
                source = self.workspace.load(path)
                if (start := source.code.find(cell.rstrip())) >= 0:
                    return source.location(start, start)
        return None

    def tree(self, file: str) -> ast.Module:
        """Empty if the file cannot be parsed, as when it is for a later Python."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse("\n".join(self._lines(Path(os.path.abspath(file)))))
        except (SyntaxError, ValueError, RecursionError):
            return ast.Module([], [])

    def _lines(self, path: Path) -> list[str]:
        if str(path) in self.cells:
            return self.cells[str(path)].split("\n")
        try:
            return self.workspace.load(path).lines(None)
        except UnreadableError:
            return []
