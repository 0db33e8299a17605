"""Where isort would put a new `import`, among the imports that a file has."""

from __future__ import annotations

import os
import re
import sys
from enum import IntEnum, auto
from itertools import groupby

from ..index.modules import Unit
from ..index.resolver import Resolver
from ..models.tables.call_effects import is_known_library
from ..models.tables.names import BRINGS_TORCH
from ..syntax import nodes as ir
from . import layout
from .plan import Splice

_Import = ir.Import | ir.ImportFrom
_LATE_IMPORT_NOQA = re.compile(r"# noqa(?!:)|# noqa:.*E402")


class _Section(IntEnum):
    FUTURE = auto()
    STANDARD = auto()
    THIRD_PARTY = auto()
    FIRST_PARTY = auto()
    RELATIVE = auto()


def imports_torch(statement: ir.Node) -> bool:
    if isinstance(statement, ir.ImportFrom):
        return _package(statement) in BRINGS_TORCH
    aliases = statement.aliases if isinstance(statement, ir.Import) else []
    return any(each.name.partition(".")[0] in BRINGS_TORCH for each in aliases)


class ImportOrder:
    def __init__(self, resolver: Resolver, unit: Unit, before: list[ir.Stmt]) -> None:
        """The import has to stand among or right after `before`, the file's first statements."""
        self._resolver, self._unit, self._before = resolver, unit, before
        self._code = unit.source.code

    def splice(self, module: str, line: str, *, loads_torch: bool) -> Splice:
        section = self._section(module.partition(".")[0])
        block = self._block(section, loads_torch=loads_torch)
        if not block:
            following = self._unit.module.body.statements[len(self._before)]
            at = layout.with_comments(self._unit, following)
            gap = "\n" * (1 + isinstance(following, ir.FunctionDef | ir.ClassDef))
            return Splice(self._unit, at, at, f"{line}\n{gap}")
        group = self._group(block, section)
        if group:
            position = block.index(group[0]) + _position(group, module)
        else:
            lower = (n for n, each in enumerate(block, 1) if self._section_of(each) < section)
            position = max(lower, default=0)
        if loads_torch and (safe := self._after_what_torch_needs(block, position)) != position:
            position, group = safe, block
        neighbour = block[max(position - 1, 0)]
        if _LATE_IMPORT_NOQA.search(self._code[neighbour.start : self._end(neighbour)]):
            line += "  # noqa: E402"
        if position and (not group or block[position - 1] in group):
            at, text = self._end(neighbour), f"{line}\n" if group else f"\n{line}\n"
        else:
            at, text = self._start(block[position]), f"{line}\n" if group else f"{line}\n\n"
        return Splice(self._unit, at, at, text)

    def _block(self, section: _Section, *, loads_torch: bool) -> list[_Import]:
        """A run of imports. What loads torch goes after whatever the file does before torch."""
        runs = groupby(self._before, key=lambda each: isinstance(each, _Import))
        blocks = [[each for each in run if isinstance(each, _Import)] for _, run in runs]
        blocks = list(filter(None, blocks))
        if loads_torch:
            # A copy in the project may be found only once the path has been set up.
            is_installed = section is _Section.THIRD_PARTY
            blocks = [b for b in blocks if is_installed and any(map(imports_torch, b))] or blocks[
                -1:
            ]
        return blocks[0] if blocks else []

    def _group(self, block: list[_Import], section: _Section) -> list[_Import]:
        """The imports of that section that stand together, with no blank line among them."""
        groups = [[block[0]]]
        for each in block[1:]:
            if re.search(r"\n[ \t]*\n", self._code[groups[-1][-1].end : each.start]):
                groups.append([])
            groups[-1].append(each)
        fitting = [g for g in groups if any(self._section_of(each) is section for each in g)]
        with_torch = [each for each in fitting if any(map(imports_torch, each))]
        return (with_torch or fitting or [[]])[0]

    def _after_what_torch_needs(self, block: list[_Import], position: int) -> int:
        """Some modules have to be imported before torch is."""
        earlier = (each for each in self._before if each.start < block[0].start)
        if any(map(imports_torch, (*earlier, *block[:position]))):
            return position
        end = next((n for n, each in enumerate(block) if imports_torch(each)), len(block))
        for n in range(end, position, -1):
            package = _package(block[n - 1])
            if package not in sys.stdlib_module_names and not is_known_library(package):
                return n
        return position

    def _section_of(self, statement: _Import) -> _Section:
        return self._section(_package(statement))

    def _section(self, package: str) -> _Section:
        if package in ("", "__future__"):
            return _Section.FUTURE if package else _Section.RELATIVE
        if package in sys.stdlib_module_names:
            return _Section.STANDARD
        roots = self._resolver.roots(self._unit.path)
        is_own = any(
            os.path.isdir(os.path.join(root, package)) or self._resolver.member(root, package)
            for root in roots
        )
        return _Section.FIRST_PARTY if is_own else _Section.THIRD_PARTY

    def _start(self, statement: ir.Stmt) -> int:
        """Comments at the very top are about the file, and not about its first import."""
        start = layout.with_comments(self._unit, statement)
        is_first = statement is self._before[0]
        return layout.line_start(self._code, statement.start) if is_first else start

    def _end(self, statement: ir.Stmt) -> int:
        body = self._unit.module.body
        _, last = layout.whole_lines(self._unit, body, *[body.statements.index(statement)] * 2)
        return layout.line_end(self._code, body.statements[last].end)


def _module(statement: _Import) -> str:
    if isinstance(statement, ir.Import):
        return statement.aliases[0].name
    return "." * statement.level + statement.module


def _package(statement: _Import) -> str:
    return _module(statement).partition(".")[0]


def _position(group: list[_Import], module: str) -> int:
    """`import` lines come before `from` lines, unless the file sorts the two kinds together."""
    names = [_module(each).lower() for each in group]
    kinds = [isinstance(each, ir.ImportFrom) for each in group]
    is_mixed = kinds != sorted(kinds) and names == sorted(names)
    earlier = [
        n
        for n, (name, is_from) in enumerate(zip(names, kinds, strict=True), 1)
        if name < module.lower() and (is_mixed or not is_from)
    ]
    return max(earlier, default=0)
