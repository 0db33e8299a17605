"""Which files may import which, from a search of their bytes. It errs towards more."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import cast

from ..knowledge.names import DESCRIBED
from ..source.file import UnreadableError
from .import_scan import Imports, imports_in
from .project import Project


class ImportGraph:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._workspace = project.workspace
        self._scans = cast(
            "dict[bytes, Imports]", self._workspace.cache.setdefault(ImportGraph, {})
        )

    def reaching(self, paths: Iterable[Path]) -> set[Path]:
        """These files, and all that may import one of them by any number of steps."""
        found = set(paths)
        pending = list(found)
        while pending:
            fresh = self.importers(pending.pop()) - found
            found |= fresh
            pending += fresh
        return found

    def imported_by(self, paths: set[Path]) -> set[Path]:
        """These files, and all that they may import by any number of steps."""
        edges: dict[Path, list[str]] = defaultdict(list)
        for location, importers in self._importers.items():
            for importer in importers:
                edges[importer].append(location)
        found, seen = list(paths), set(map(str, paths))
        for path in found:
            fresh = set(edges[path]) - seen
            seen |= fresh
            found += map(Path, fresh)
        return set(found)

    def importers(self, path: Path) -> set[Path]:
        return self._importers.get(str(path), set())

    def has_relative_import(self, path: Path) -> bool:
        return any(module.startswith(".") for module in self._imports(path))

    def may_be_local(self, name: str) -> bool:
        """Whether some `sys.path` makes this top-level name one of the project's modules."""
        return name in self._by_name and name not in DESCRIBED

    def members(self, folder: str) -> set[str]:
        """The names of the modules and packages in a folder."""
        return self._by_folder.get(folder, set())

    def imported(self, script: Path, importer: str, imports: Imports) -> Iterator[str]:
        """The files and folders that these imports load in a script that leaves `sys.path` be."""
        roots = self._project.roots(script), [os.path.dirname(importer)]
        for module, names in imports.items():
            first = module.partition(".")[0]
            homes = _relative_home(importer, module) or [
                home for each in roots for home in self._home(first, each)
            ]
            yield from self._located(homes, module, names)

    @cached_property
    def _importers(self) -> dict[str, set[Path]]:
        found: dict[str, set[Path]] = defaultdict(set)
        homes: dict[tuple[str, str], list[str]] = {}
        for path in self._workspace.files:
            folder = os.path.dirname(path)
            for module, names in self._imports(path).items():
                first = module.partition(".")[0]
                if first and first not in self._by_name:
                    continue
                key = (folder, first or module)
                if key not in homes:
                    homes[key] = _relative_home(path, module) or self._likely_homes(path, first)
                for location in self._located(homes[key], module, names):
                    found[location].add(path)
        return found

    @cached_property
    def _by_folder(self) -> dict[str, set[str]]:
        members: dict[str, set[str]] = defaultdict(set)
        for path in self._workspace.files:
            folder, name = os.path.split(os.path.splitext(path)[0])
            while name and name not in members[folder]:
                members[folder].add(name)
                folder, name = os.path.split(folder)
        return members

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """Every folder that a top-level name could be found in, given the right `sys.path`."""
        places: dict[str, list[str]] = defaultdict(list)
        for folder, names in self._by_folder.items():
            for name in names:
                places[name].append(folder)
        return places

    def _likely_homes(self, importer: Path, name: str) -> list[str]:
        found = self._home(name, self._project.roots(importer))
        return found or ([] if name in sys.stdlib_module_names else self._by_name[name])

    def _home(self, name: str, roots: list[str]) -> list[str]:
        """The folder in which a top-level name is found, if it is."""
        found = self._project.find(name, roots)
        return [os.path.dirname(found.removesuffix(os.sep + "__init__.py"))] if found else []

    def _located(self, homes: list[str], module: str, names: Iterable[str]) -> Iterator[str]:
        """What importing these names from a module runs, given the folders that it starts in."""
        find_in = self._project.find_in
        for folder in homes:
            if module.startswith("."):
                is_package = self._project.is_package(folder)
                yield f"{folder}{os.sep}__init__.py" if is_package else folder
            for part in filter(None, module.split(".")):
                if (location := find_in(folder, part)) is None:
                    break
                yield location
                folder = f"{folder}{os.sep}{part}"
            else:
                if self._project.is_folder(folder):
                    yield from filter(None, (find_in(folder, name) for name in names))

    def _imports(self, path: Path) -> Imports:
        try:
            data = self._workspace.read(path)
            if data not in self._scans:
                is_notebook = path.suffix == ".ipynb"
                self._scans[data] = imports_in(
                    self._workspace.load(path).code.encode(errors="replace")
                    if is_notebook
                    else data
                )
        except UnreadableError:
            return {}
        return self._scans[data]


def _relative_home(importer: str | Path, module: str) -> list[str]:
    folder, level = str(importer), len(module) - len(module.lstrip("."))
    for _ in range(level):
        folder = os.path.dirname(folder)
    return [folder] if level else []
