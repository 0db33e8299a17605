"""Shows that a script is idle: no code that it could run names a launch.

A function or class can run only if running code holds its name, or holds its module as a value.
A bare name that a file does not import is its own. Otherwise names are compared without regard to
scope, which errs towards more.
"""

from __future__ import annotations

import os
from collections import defaultdict, deque
from functools import cache
from pathlib import Path

from .fragments import Fragment, Fragments
from .project import Index


class Liveness:
    def __init__(self, index: Index) -> None:
        self.index = index
        self._fragments: dict[str, Fragments] = {}
        self.library_calls = cache(lambda location: index.library_calls(Path(location)))
        self.loaded = cache(self._loaded)

    def proof_of_idleness(self, script: Path) -> frozenset[Path] | None:
        """The files that show it. None if the script may not be idle."""
        search = _Search(self, script)
        if search.finds_launch():
            return None
        files = frozenset(map(Path, search.files))
        # The outline of a broken file cannot be trusted, and its error is to be reported.
        return files if all(map(self.index.modules.is_surely_valid, files)) else None

    def _loaded(self, location: str, fragment: Fragment, roots: tuple[str, ...]) -> list[str]:
        path, graph = Path(location), self.index.graph
        return [each for one in fragment.imports for each in graph.loaded(one, path, roots)]

    def fragments(self, location: str) -> Fragments:
        if location not in self._fragments:
            index, path = self.index, Path(location)
            namesakes = index.namesakes(path, index.gate.names | self.library_calls(location))
            outline = index.modules.outline(path)
            self._fragments[location] = Fragments(outline, index.graph.may_be_local, namesakes)
        return self._fragments[location]


class _Trigger:
    """Holds fragments back until a word turns up in live code."""

    def __init__(self, live: list[tuple[str, Fragment]]) -> None:
        self.seen: set[str] = set()
        self._live = live
        self._waiting: dict[str, list[tuple[str, Fragment]]] = defaultdict(list)

    def hold(self, word: str, location: str, fragment: Fragment) -> None:
        (self._live if word in self.seen else self._waiting[word]).append((location, fragment))

    def see(self, words: frozenset[str]) -> None:
        self.seen |= words
        for word in sorted(self._waiting.keys() & words):
            self._live += self._waiting.pop(word)


class _Search:
    def __init__(self, liveness: Liveness, script: Path) -> None:
        self._liveness, self._index, self._script = liveness, liveness.index, script
        self._roots = tuple(self._index.resolver.roots(script))
        self.files: set[str] = set()
        self._unread: deque[str] = deque()
        self._packages: set[str] = set()
        self._members: dict[str, list[str]] = defaultdict(list)
        """For each word not yet seen, the packages that have a module of that name."""
        self._live: list[tuple[str, Fragment]] = []
        self._launches = {*self._index.gate.calls, "set_start_method"}
        self._words: set[str] = set()
        self._names, self._values = _Trigger(self._live), _Trigger(self._live)
        self._own_names: dict[str, _Trigger] = {}

    def finds_launch(self) -> bool:
        self._add_file(str(self._script))
        while self._live or self._unread:
            # Most searches that find a launch end early, so a file is read as late as can be.
            if not self._live:
                self._read(self._unread.popleft())
            location, fragment = self._live.pop()
            if fragment.hides_imports or not self._launches.isdisjoint(fragment.words):
                return True
            self._values.see(fragment.values)
            self._names.see(fragment.outward)
            self._own_names[location].see(fragment.names)
            self._words |= fragment.words
            for word in sorted(self._members.keys() & fragment.words):
                for package in self._members.pop(word):
                    self._load_member(package, word)
            for each in self._liveness.loaded(location, fragment, self._roots):
                self._load(each)
        if not self._launches.isdisjoint(self._words):
            return True  # The file that shows a name to be a library's was read after its use.
        # A package as a value gives away modules that nothing names.
        return not self._values.seen.isdisjoint(map(os.path.basename, self._packages))

    def _load(self, location: str) -> None:
        if location.endswith(".py"):
            self._add_file(location)
        package = location.removesuffix(f"{os.sep}__init__.py")
        if not package.endswith(".py") and package not in self._packages:
            self._packages.add(package)
            # The analysis finds `package.module` even if no statement imports it.
            for word in sorted(self._index.graph.members(package)):
                if word in self._words:
                    self._load_member(package, word)
                else:
                    self._members[word].append(package)

    def _load_member(self, package: str, word: str) -> None:
        if location := self._index.resolver.member(package, word):
            self._load(location)

    def _add_file(self, location: str) -> None:
        if location not in self.files:
            self.files.add(location)
            self._unread.append(location)

    def _read(self, location: str) -> None:
        fragments = self._liveness.fragments(location)
        self._launches |= self._liveness.library_calls(location)
        stem = Path(location).stem
        is_main = location == str(self._script) or stem == "__main__"
        self._live.append((location, fragments.as_script if is_main else fragments.on_import))
        self._values.hold(stem, location, fragments.whole)
        own = self._own_names[location] = _Trigger(self._live)
        own.hold("globals", location, fragments.whole)
        for name, fragment in fragments.named:
            self._names.hold(name, location, fragment)
            own.hold(name, location, fragment)
        for old, new in fragments.aliases:
            self._values.hold(new, location, Fragment(old, None))
