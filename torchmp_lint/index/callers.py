"""A call graph by names: the functions that lead to some calls, such as those that launch.

A name spreads only along imports, and a method's name only to files that mention its class. So
what is found about a function depends on nothing but its file and what that imports.

In a large library nearly every function calls some `close` or `step` that leads there, by names
alone. So each call of a method whose class the caller does not name counts as a guess.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path
from typing import NamedTuple

from ..syntax.outline import Definition, Outline, calls_in, has_word
from .import_graph import ImportGraph
from .modules import Modules

LARGE_PACKAGE = 1_000_000
"""A package is large to code that imports this many characters of it. Guesses then do not count."""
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
    is_guess: bool = False
    """Whether every way from it goes through a guess."""


class Callers:
    def __init__(
        self, modules: Modules, graph: ImportGraph, seeds: Callable[[Path], Set[str]]
    ) -> None:
        """`seeds` gives the last names of the calls, for each file."""
        self._modules, self._graph, self._seeds = modules, graph, seeds
        self._known: dict[Path, set[_Callee]] = {}
        self._offered: dict[Path, set[_Callee]] = defaultdict(set)
        self._round = 0
        self.found: dict[Caller, int] = {}
        """Each with when it was last found, which is later for a caller than for its callee."""
        self.likely: set[Caller] = set()
        """Those that are found with no guess."""

    def cover(self, paths: Iterable[Path]) -> None:
        """Search these files, and all that they import."""
        if not (new := [path for path in paths if path not in self._known]):
            return
        pending: dict[Path, set[_Callee]] = {}
        for path in self._graph.imported_by(new) - self._known.keys():
            inherited = (self._known.get(each, ()) for each in self._graph.imports(path))
            pending[path] = {_Callee(name, name) for name in self._seeds(path)}.union(*inherited)
        self._known.update({path: set() for path in pending})
        # In rounds, so that a file takes what all its imports offer at once.
        while pending:
            offers, pending = pending, defaultdict(set)
            for path, offered in offers.items():
                exported = self._take(path, offered) if offered else set()
                for importer in self._graph.importers(path) if exported else ():
                    if importer in self._known:
                        pending[importer] |= exported
            self._round += _DEEPEST

    def includes(self, path: Path, function: Definition, *, if_likely: bool = False) -> bool:
        self.cover([path])
        return Caller(path, function) in (self.likely if if_likely else self.found)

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
        fresh = _gains(offered, known)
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
            reached = {*_other_names(outline, fresh), *self._callers(path, fresh, depth)}
            fresh = _gains(reached, known)
        return known - before

    def _callers(self, path: Path, callees: set[_Callee], depth: int) -> Iterator[_Callee]:
        outline, names = self._modules.outline(path), {each.name for each in callees}
        for function in outline.functions:
            outermost = function.parent or function
            if outermost.indent == 0 and outline.calls_any(function, names):
                caller = Caller(path, function)
                calls, text = outline.calls(function), outline.text[function.start : function.end]
                is_guess = all(
                    each.is_guess or (each.holder != outermost.name and each.holder not in text)
                    for each in callees
                    if each.name in calls
                )
                self.found[caller] = depth
                if not is_guess:
                    self.likely.add(caller)
                if not caller.called_as.startswith("__"):
                    yield _Callee(outermost.name, caller.called_as, is_guess)


def _gains(offered: set[_Callee], known: set[_Callee]) -> set[_Callee]:
    """Those that are new, or are no longer a guess."""
    sure = {(each.holder, each.name) for each in offered | known if not each.is_guess}
    return {each for each in offered - known if not (each.is_guess and each[:2] in sure)}


def _other_names(outline: Outline, callees: set[_Callee]) -> Iterator[_Callee]:
    """What the file calls them by: its import aliases, and its subclasses of them."""
    pairs = [alias for statement in outline.imports for alias in statement.aliases]
    for each in outline.definitions:
        if each.is_class:
            header = outline.text[each.start + len(each.name) : each.body]
            pairs += [(base, each.name) for base in re.findall(r"\w+", header)]
    for old, new in pairs:
        for holder, name, is_guess in callees:
            if holder == old:
                yield _Callee(new, new if name == old else name, is_guess)
