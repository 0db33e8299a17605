"""A call graph by names: the functions that lead to some calls, such as those that launch.

A name spreads only along imports, and a method's name only to files that mention its class. So
what is found about a function depends on nothing but its file and what that imports.

In a large library nearly every function calls some `close` or `step` that leads there, by names
alone. So each call of a method whose class the caller does not name counts as a guess.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..syntax.outline import Definition, Outline, calls_in, words_in
from .import_graph import ImportGraph
from .modules import Modules
from .resolver import Resolver

LARGE_PACKAGE = 1_000_000
"""A package is large to code that imports this many characters of it. Guesses then do not count."""
_FEW = 8
"""Up to this many names, a search for each is quicker than listing a file's words."""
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


_Callees = dict[str, dict[str, bool]]
"""By holder and name, whether each is a guess."""
_Offer = tuple[Path, _Callees]
"""From one file. It is handed to all importers as it is, since it may be very large."""


class PackageSizes:
    def __init__(self, modules: Modules, resolver: Resolver, graph: ImportGraph) -> None:
        self._modules, self._resolver, self._graph = modules, resolver, graph
        self._large: set[Path] = set()
        self.imports_large = cache(self._imports_large)

    def _imports_large(self, path: Path) -> bool:
        sizes: Counter[Path] = Counter()
        found, seen = [path], {path}
        for each in found:
            top = self._resolver.top(each)
            sizes[top] += len(self._modules.outline(each).code)
            if sizes[top] > LARGE_PACKAGE or each in self._large:
                self._large.add(path)
                return True
            found += self._graph.imports(each) - seen
            seen |= self._graph.imports(each)
        return False


class Callers:
    def __init__(
        self,
        modules: Modules,
        graph: ImportGraph,
        sizes: PackageSizes,
        seeds: Callable[[Path], Set[str]],
    ) -> None:
        """`seeds` gives the last names of the calls, for each file."""
        self._modules, self._graph, self._sizes, self._seeds = modules, graph, sizes, seeds
        self._known: dict[Path, _Callees] = {}
        self._words: dict[Path, frozenset[str]] = {}
        self._round = 0
        self.found: dict[Caller, int] = {}
        """Each with when it was last found, which is later for a caller than for its callee."""
        self.likely: set[Caller] = set()
        """Those that are found with no guess."""

    def cover(self, paths: Iterable[Path]) -> None:
        """Search these files, and all that they import."""
        if not (new := [path for path in paths if path not in self._known]):
            return
        pending: dict[Path, list[_Offer]] = {}
        for path in self._graph.imported_by(new) - self._known.keys():
            searched = filter(self._known.get, self._graph.imports(path))
            pending[path] = [(each, self._known[each]) for each in searched]
            if seeds := self._seeds(path):
                pending[path].append((path, {name: {name: False} for name in seeds}))
        self._known.update({path: {} for path in pending})
        # In rounds, so that a file takes what all its imports offer at once.
        while pending:
            offers, pending = pending, defaultdict(list)
            for path, offered in offers.items():
                exported = self._take(path, offered) if offered else {}
                for importer in self._graph.importers(path) if exported else ():
                    if importer in self._known:
                        pending[importer].append((path, exported))
            self._round += _DEEPEST
        self._words.clear()

    def includes(self, path: Path, function: Definition, *, if_likely: bool = False) -> bool:
        self.cover([path])
        return Caller(path, function) in (self.likely if if_likely else self.found)

    def is_reached_on_import(self, path: Path) -> bool:
        names = {name for each in self._known.get(path, {}).values() for name in each}
        outline = self._modules.outline(path)
        return any(name in outline.code for name in names) and not names.isdisjoint(
            calls_in(outline.top_level)
        )

    def _take(self, path: Path, offers: list[_Offer]) -> _Callees:
        """Spread callees through a file, and return those that its importers gain."""
        known, outline = self._known[path], self._modules.outline(path)
        gained: _Callees = {}
        reached = [
            _Callee(holder, *each)
            for source, offer in offers
            for holder in self._taken_of(path, source, offer)
            for each in offer[holder].items()
        ]
        depth = self._round
        while fresh := _learn(reached, known, gained):
            if not any(each.holder in outline.code or each.name in outline.code for each in fresh):
                break
            depth += 1
            # A large package has thousands of subclasses, each of which would add every method.
            is_large = self._sizes.imports_large(path)
            renamed = [each for each in fresh if each.name == each.holder or not is_large]
            reached = [*_other_names(outline, renamed), *self._callers(path, fresh, depth)]
        return gained

    def _taken_of(self, path: Path, source: Path, offer: _Callees) -> Iterable[str]:
        """The holders that the file mentions, or all if it may hand them on unnamed."""
        outline = self._modules.outline(path)
        if path.name == "__init__.py" or outline.has_star_import:
            is_above = source.name == "__init__.py" and source.parent in path.parents
            if source == path or not is_above:
                return offer
        if len(offer) <= _FEW:
            return filter(outline.mentions, offer)
        if path not in self._words:
            self._words[path] = outline.recall(
                "words", frozenset[str], lambda: words_in(outline.text)
            )
        return sorted(offer.keys() & self._words[path])

    def _callers(self, path: Path, callees: list[_Callee], depth: int) -> Iterator[_Callee]:
        outline = self._modules.outline(path)
        by_name: dict[str, list[_Callee]] = defaultdict(list)
        for each in callees:
            by_name[each.name].append(each)
        for function in outline.functions:
            outermost = function.parent or function
            if outermost.indent == 0 and outline.calls_any(function, by_name.keys()):
                caller, text = Caller(path, function), outline.text[function.start : function.end]
                is_guess = all(
                    each.is_guess or (each.holder != outermost.name and each.holder not in text)
                    for name in by_name.keys() & outline.calls(function)
                    for each in by_name[name]
                )
                self.found[caller] = depth
                if not is_guess:
                    self.likely.add(caller)
                if not caller.called_as.startswith("__") and not (
                    is_guess and self._sizes.imports_large(path)
                ):
                    yield _Callee(outermost.name, caller.called_as, is_guess)


def _learn(callees: list[_Callee], known: _Callees, gained: _Callees) -> list[_Callee]:
    """Record and return those that are new, or are no longer a guess."""
    fresh = []
    for each in callees:
        names = known.setdefault(each.holder, {})
        if each.name not in names or (names[each.name] and not each.is_guess):
            names[each.name] = gained.setdefault(each.holder, {})[each.name] = each.is_guess
            fresh.append(each)
    return fresh


def _other_names(outline: Outline, callees: list[_Callee]) -> Iterator[_Callee]:
    """What the file calls them by: its import aliases, and its subclasses of them."""
    others: dict[str, list[str]] = defaultdict(list)
    for old, new in (alias for statement in outline.imports for alias in statement.aliases):
        others[old].append(new)
    for base, name in outline.bases:
        others[base].append(name)
    for holder, name, is_guess in callees:
        for new in others.get(holder, ()):
            yield _Callee(new, new if name == holder else name, is_guess)
