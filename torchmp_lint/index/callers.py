"""A call graph by names: the functions that lead to some calls, such as those that launch.

A name spreads only along imports, and a method's name only to files that mention its class. So
what is found about a function depends on nothing but its file and what that imports.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import NamedTuple

from ..syntax.outline import Definition, Outline, calls_in, has_word
from .project import Index

_DEEPEST = 1_000_000
"""More steps than a name can take within one file."""


class Caller(NamedTuple):
    path: Path
    function: Definition

    @property
    def called_as(self) -> str:
        owner, name = self.function.parent, self.function.name
        return owner.name if owner and name == "__init__" else name


class _Callee(NamedTuple):
    """Calling `name` leads there, in a file that mentions `holder`: its class, or itself."""

    holder: str
    name: str


class Callers:
    def __init__(self, index: Index, seeds: Mapping[Path, Set[str]], within: Set[Path]) -> None:
        """`seeds` has the names of the calls in each file. Only files `within` are read."""
        self._modules = index.modules
        self._known: dict[Path, set[_Callee]] = defaultdict(set)
        self._offered: dict[Path, set[_Callee]] = defaultdict(set)
        self.found: dict[Caller, int] = {}
        """Each with the round in which it was last found, which is later for a callee's callers."""
        pending = {path: {_Callee(name, name) for name in names} for path, names in seeds.items()}
        self._round = 0
        # In rounds, so that a file takes what all its imports offer at once.
        while pending:
            offers, pending = pending, defaultdict(set)
            for path in offers.keys() & within:
                exported = self._take(path, offers[path])
                for importer in index.graph.importers(path) if exported else ():
                    pending[importer] |= exported
            self._round += _DEEPEST

    def is_reached_on_import(self, path: Path) -> bool:
        names = {callee.name for callee in self._known.get(path, ())}
        outline = self._modules.outline(path)
        return any(name in outline.code for name in names) and not names.isdisjoint(
            calls_in(outline.top_level)
        )

    def _take(self, path: Path, offered: set[_Callee]) -> set[_Callee]:
        """Spread callees through a file, and return those that its importers gain."""
        offered = offered - self._offered[path]
        self._offered[path] |= offered
        known, outline = self._known[path], self._modules.outline(path)
        before, code = set(known), outline.code
        fresh = offered - known
        if path.name != "__init__.py" and "import *" not in code:
            holders = {each.holder for each in fresh}
            holders = {name for name in holders if has_word(code, name) and outline.mentions(name)}
            fresh = {each for each in fresh if each.holder in holders}
        depth = self._round
        while fresh:
            known |= fresh
            if not any(each.holder in code or each.name in code for each in fresh):
                break
            depth += 1
            fresh = {*_other_names(outline, fresh), *self._callers(path, fresh, depth)} - known
        return known - before

    def _callers(self, path: Path, callees: set[_Callee], depth: int) -> Iterator[_Callee]:
        outline, names = self._modules.outline(path), {each.name for each in callees}
        for function in outline.functions:
            outermost = function.parent or function
            if outermost.indent == 0 and outline.calls_any(function, names):
                caller = Caller(path, function)
                self.found[caller] = depth
                if not caller.called_as.startswith("__"):
                    yield _Callee(outermost.name, caller.called_as)


def _other_names(outline: Outline, callees: set[_Callee]) -> Iterator[_Callee]:
    """What the file calls them by: its import aliases, and its subclasses of them."""
    pairs = [alias for statement in outline.imports for alias in statement.aliases]
    for each in outline.definitions:
        if each.is_class:
            header = outline.text[each.start + len(each.name) : each.body]
            pairs += [(base, each.name) for base in re.findall(r"\w+", header)]
    for old, new in pairs:
        for holder, name in callees:
            if holder == old:
                yield _Callee(new, new if name == old else name)
