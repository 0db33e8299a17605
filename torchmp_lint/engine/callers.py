"""Finds the functions that lead to a launch, judging by the names that they call."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..analysis.import_graph import ImportGraph
from ..analysis.project import Project
from ..knowledge.launch_words import launch_calls
from ..lowering.outline import Definition, Outline, calls_in, has_word

_ALIAS = re.compile(r" as (\w+)")
_LAST_WORD = re.compile(r"\w*$")


@dataclass(frozen=True)
class LibraryEntry:
    path: Path
    function: Definition

    @property
    def owner(self) -> str | None:
        return self.function.parent.name if self.function.parent else None

    @property
    def called_as(self) -> str:
        return self.owner if self.owner and self.function.name == "__init__" else self.function.name


class _Launcher(NamedTuple):
    """Calling `name` may launch, in a file that mentions `holder`: its class, or itself."""

    holder: str
    name: str


class Callers:
    """Starts from the launches that `files` may hold, and reads only the files `within`."""

    def __init__(
        self, project: Project, graph: ImportGraph, files: set[Path], *, within: set[Path]
    ) -> None:
        self._project = project
        self._launchers: dict[Path, set[_Launcher]] = defaultdict(set)
        self._offered: dict[Path, set[_Launcher]] = defaultdict(set)
        self._found: dict[LibraryEntry, None] = {}
        pending = {
            path: {_Launcher(name, name) for name in launch_calls(project.code(path))}
            for path in files & within
        }
        # In rounds, so that a file takes what all its imports offer at once.
        while pending:
            offers, pending = pending, defaultdict(set)
            for path in sorted(offers, key=str):
                exported = self._take(path, offers[path])
                for importer in graph.importers(path) & within if exported else ():
                    pending[importer] |= exported

    def entries(self) -> list[LibraryEntry]:
        """With callers before callees."""
        found = list(reversed(self._found))
        called = {
            name
            for entry in found
            for name in self._project.outline(entry.path).calls(entry.function) - {entry.called_as}
        }
        return sorted(found, key=lambda entry: entry.called_as in called)

    def launches_on_import(self, path: Path) -> bool:
        names = {launcher.name for launcher in self._launchers.get(path, ())}
        code = self._project.code(path) if names else ""
        return any(name in code for name in names) and not names.isdisjoint(
            calls_in(self._project.outline(path).top_level)
        )

    def _take(self, path: Path, offered: set[_Launcher]) -> set[_Launcher]:
        """Spread launchers through a file, and return those that its importers gain."""
        offered = offered - self._offered[path]
        self._offered[path] |= offered
        known, code = self._launchers[path], self._project.code(path)
        before = set(known)
        fresh = offered - known
        if path.name != "__init__.py" and "import *" not in code:
            holders = {each.holder for each in fresh}
            holders = {name for name in holders if has_word(code, name)}
            holders = {name for name in holders if self._project.outline(path).mentions(name)}
            fresh = {each for each in fresh if each.holder in holders}
        while fresh:
            known |= fresh
            if not any(each.holder in code or each.name in code for each in fresh):
                break
            outline = self._project.outline(path)
            fresh = {*_other_names(outline, fresh), *self._callers(path, fresh)} - known
        return known - before

    def _callers(self, path: Path, launchers: set[_Launcher]) -> Iterator[_Launcher]:
        outline, names = self._project.outline(path), {each.name for each in launchers}
        for function in outline.functions:
            outermost = function.parent or function
            if outermost.indent == 0 and outline.calls_any(function, names):
                entry = LibraryEntry(path, function)
                self._found[entry] = None
                if not entry.called_as.startswith("__"):
                    yield _Launcher(outermost.name, entry.called_as)


def _other_names(outline: Outline, launchers: set[_Launcher]) -> Iterator[_Launcher]:
    """What the file calls launchers by: its import aliases, and its subclasses of them."""
    text = outline.text
    renamed = [
        (_LAST_WORD.search(text[max(alias.start() - 80, 0) : alias.start()]), alias[1])
        for alias in _ALIAS.finditer(text)
    ]
    pairs = [(old[0], new) for old, new in renamed if old]
    for each in outline.definitions:
        if each.is_class:
            header = text[each.start + len(each.name) : each.body]
            pairs += [(base, each.name) for base in re.findall(r"\w+", header)]
    for old, new in pairs:
        for holder, name in launchers:
            if holder == old:
                yield _Launcher(new, new if name == old else name)
