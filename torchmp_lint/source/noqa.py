"""Reads and rewrites `noqa` comments. They cover the lines that flake8 takes them to cover."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ..diagnostics.finding import Edit, Location
from .file import SourceFile
from .tokens import tokens

_CODE = re.compile(r"[A-Za-z]+[0-9]+")
_DIRECTIVE = re.compile(
    r"(?i)#[ \t]*(?P<file>torchmp-lint[ \t]*:[ \t]*)?noqa\b"
    rf"(?:[ \t]*:[ \t]*(?P<codes>{_CODE.pattern}\b(?:[, \t]+{_CODE.pattern}\b)*))?"
)


@dataclass(frozen=True)
class Directive:
    """One `noqa`. Offsets are into the file's code."""

    start: int
    end: int
    codes: tuple[str, ...]
    """Codes or prefixes of codes; none means every rule."""
    codes_start: int
    whole_file: bool

    def covers(self, code: str) -> bool:
        return not self.codes or code.startswith(self.codes)


class Suppressions:
    """The directives of one file."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.directives: list[Directive] = []
        # A backslash or a string joins lines into one, which has one place for a comment.
        self._line_ends: list[int] = []
        self._by_line: dict[int, list[Directive]] = {}
        for token in tokens(source.code):
            if token[0] == "\n":
                self._line_ends.append(token.end())
            elif token[0].startswith("#"):
                self._read_comment(*token.span())
        self._whole_file = [directive for directive in self.directives if directive.whole_file]

    def _read_comment(self, start: int, end: int) -> None:
        code = self.source.code
        alone = not code[code.rfind("\n", 0, start) + 1 : start].strip()
        for found in _DIRECTIVE.finditer(code, start, end):
            codes = tuple(_CODE.findall(found["codes"] or ""))
            whole_file = alone and bool(found["file"])
            directive = Directive(*found.span(), codes, found.start("codes"), whole_file)
            self.directives.append(directive)
            if not whole_file:
                self._by_line.setdefault(len(self._line_ends), []).append(directive)

    def _line_of(self, location: Location) -> int:
        return bisect_right(self._line_ends, self.source.offset(location.cell, location.start))

    def covering(self, code: str, location: Location) -> list[Directive]:
        candidates = self._whole_file + self._by_line.get(self._line_of(location), [])
        return [directive for directive in candidates if directive.covers(code)]

    def removal(self, directive: Directive, codes: Collection[str]) -> Edit:
        """Take codes out of a directive; with the last of them goes the directive itself."""
        if kept := [code for code in directive.codes if code not in codes]:
            return self._edit(directive.codes_start, directive.end, ", ".join(kept))
        text = self.source.code
        line_start = text.rfind("\n", 0, directive.start) + 1
        line_end = text.index("\n", directive.end)
        before = text[line_start : directive.start].rstrip()
        # What follows is the reason for the directive, up to another tool's comment.
        if (following := text.find("#", directive.end, line_end)) >= 0:
            return self._edit(directive.start, following, "")
        if before:
            return self._edit(line_start + len(before), line_end, "")
        return self._edit(line_start, line_end + 1, "")

    def additions(self, raised: Iterable[tuple[str, Location]]) -> list[Edit]:
        """Edits that suppress each code at its location, one edit a line."""
        by_line: dict[int, set[str]] = {}
        for code, location in raised:
            by_line.setdefault(self._line_of(location), set()).add(code)
        edits = []
        for line, codes in by_line.items():
            listed = ", ".join(sorted(codes))
            if existing := self._by_line.get(line):
                edits.append(self._edit(existing[0].end, existing[0].end, f", {listed}"))
            else:
                end = self._line_ends[line] - 1
                start = len(self.source.code[:end].rstrip(" \t"))
                edits.append(self._edit(start, end, f"  # noqa: {listed}"))
        return edits

    def _edit(self, start: int, end: int, content: str) -> Edit:
        return Edit(self.source.location(start, end), content)
