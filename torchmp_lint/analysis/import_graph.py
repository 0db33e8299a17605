"""Which files may import which, from a search of their bytes. It errs towards more."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import cast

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

    def importers(self, path: Path) -> set[Path]:
        return self._importers.get(str(path), set())

    def reached_from(self, script: Path) -> Iterator[Path]:
        """The script and all that it may import, nearest first, if `sys.path` is left alone."""
        found, seen = [script], {str(script)}
        for path in found:
            yield path
            roots = self._project.roots(script), [str(path.parent)]
            for module, names in self._imports(path).items():
                first = module.partition(".")[0]
                homes = _relative_home(path, module) or [
                    home for each in roots for home in self._home(first, each)
                ]
                fresh = {at for at in self._located(homes, module, names) if at.endswith(".py")}
                found += map(Path, sorted(fresh - seen))
                seen |= fresh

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
    def _by_name(self) -> dict[str, set[str]]:
        """Every folder that a top-level name could be found in, given the right `sys.path`."""
        places: dict[str, set[str]] = defaultdict(set)
        seen = set()
        for path in self._workspace.files:
            at = os.path.splitext(path)[0]
            while at not in seen:
                seen.add(at)
                at, name = os.path.split(at)
                places[name].add(at)
        return places

    def _likely_homes(self, importer: Path, name: str) -> list[str]:
        found = self._home(name, self._project.roots(importer))
        return found or ([] if name in sys.stdlib_module_names else sorted(self._by_name[name]))

    def _home(self, name: str, roots: list[str]) -> list[str]:
        """The folder in which a top-level name is found, if it is."""
        found = self._project.find(name, roots)
        return [os.path.dirname(found.removesuffix(os.sep + "__init__.py"))] if found else []

    def _located(self, homes: list[str], module: str, names: Iterable[str]) -> Iterator[str]:
        """What importing these names from a module runs, given the folders that it starts in."""
        find_in = self._project.find_in
        for folder in homes:
            if module.startswith(".") and self._project.is_package(folder):
                yield f"{folder}{os.sep}__init__.py"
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


def _relative_home(importer: Path, module: str) -> list[str]:
    folder, level = str(importer), len(module) - len(module.lstrip("."))
    for _ in range(level):
        folder = os.path.dirname(folder)
    return [folder] if level else []
