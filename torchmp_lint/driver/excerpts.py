"""Pieces of a program, as reports quote them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ..diagnostics.finding import Excerpt
from ..source.file import SourceFile
from ..syntax import nodes as ir

if TYPE_CHECKING:
    from ..timeline.frames import Site

_CLASS_HEADER = re.compile(r"class\s+\w+(\([^()]*\))?")
_DEF_HEADER = re.compile(r"\bdef\s+\w+(\([^()]*\))?")


def excerpt(site: Site) -> Excerpt:
    node = site.node
    end = ir.header_end(node) if isinstance(node, ir.Stmt) else node.end
    if header := _CLASS_HEADER.match(site.unit.source.code, node.start):
        end = max(end, header.end())
    elif isinstance(node, ir.FunctionDef) and (
        header := _DEF_HEADER.search(site.unit.source.code, node.start)
    ):
        end = header.end()
    return excerpt_between(site.unit.source, node.start, end)


def excerpt_between(source: SourceFile, start: int, end: int) -> Excerpt:
    return Excerpt.of(source.location(start, end), source.code[start : min(end, start + 1000)])
