"""Which files may import which. It errs towards more."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ..syntax.outline import Import
from .modules import Modules
from .resolver import Resolver, package_folder

COMPUTED_IMPORT = r"""(?:import_module|__import__)\((?!['"][\w.]+['"][,)])"""
"""The pattern of an import that the graph cannot show."""


class ImportGraph:
    def __init__(self, modules: Modules, resolver: Resolver) -> None:
        self._modules, self._resolver = modules, resolver
        self._files = modules.workspace.files
        self._imports: dict[Path, frozenset[Path]] = {}
        self._paths = {str(path): path for path in self._files}
        """One object for each file, since comparing two equal paths is slow."""

    def importers(self, path: Path) -> set[Path]:
        return self._importers.get(str(path), set())

    def imports(self, path: Path) -> frozenset[Path]:
        if path not in self._imports:
            locations = self._imported.get(path, ())
            self._imports[path] = frozenset(
                self._paths.get(each) or Path(each) for each in locations
            )
        return self._imports[path]

    def reaching(self, paths: Iterable[Path]) -> set[Path]:
        """These files, and all that may import one of them by any number of steps."""
        return _closure(paths, self.importers)

    def imported_by(self, paths: Iterable[Path]) -> set[Path]:
        """These files, and all that they may import by any number of steps."""
        return _closure(paths, self.imports)

    def may_be_local(self, module: str) -> bool:
        """Whether some `sys.path` makes this one of the project's modules."""
        top = module.partition(".")[0]
        return not top or (top in self._homes and top not in self._resolver.described)

    def members(self, folder: str) -> set[str]:
        """The names of the modules and packages in a folder."""
        return self._members.get(folder, set())

    def loaded(self, statement: Import, importer: Path, roots: Sequence[str]) -> list[str]:
        """The locations that one import loads, given these roots."""
        module, resolver = statement.module, self._resolver
        if not self.may_be_local(module):
            return []
        found = resolver.resolve(module, importer, roots)
        folder = package_folder(found[-1]) if found else None
        if dots := module[: len(module) - len(module.lstrip("."))]:
            found = [*resolver.resolve(dots, importer, roots), *found]
        names = statement.names if folder else ()
        return [*found, *filter(None, (resolver.member(folder or "", name) for name in names))]

    @cached_property
    def _imported(self) -> dict[Path, set[str]]:
        return {
            path: {
                location
                for statement in self._modules.outline(path).imports
                for location in self._under_any_path(statement, path)
            }
            for path in self._files
        }

    def _under_any_path(self, statement: Import, importer: Path) -> list[str]:
        top = statement.module.partition(".")[0]
        if not self.may_be_local(statement.module):
            return []
        found = self.loaded(statement, importer, self._resolver.roots(importer))
        if found or not top or top in sys.stdlib_module_names:
            return found
        return [
            each for home in self._homes[top] for each in self.loaded(statement, importer, [home])
        ]

    @cached_property
    def _importers(self) -> dict[str, set[Path]]:
        found: dict[str, set[Path]] = defaultdict(set)
        for path, locations in self._imported.items():
            for location in locations:
                found[location].add(path)
        return found

    @cached_property
    def _members(self) -> dict[str, set[str]]:
        members: dict[str, set[str]] = defaultdict(set)
        for path in self._files:
            folder, name = os.path.split(os.path.splitext(path)[0])
            while name and name not in members[folder]:
                members[folder].add(name)
                folder, name = os.path.split(folder)
        return members

    @cached_property
    def _homes(self) -> dict[str, list[str]]:
        """Every folder that a top-level name could be found in, given the right `sys.path`."""
        places: dict[str, list[str]] = defaultdict(list)
        for folder, names in self._members.items():
            for name in names:
                places[name].append(folder)
        return places


def _closure(paths: Iterable[Path], neighbours: Callable[[Path], Iterable[Path]]) -> set[Path]:
    found = set(paths)
    pending = list(found)
    while pending:
        fresh = set(neighbours(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found
