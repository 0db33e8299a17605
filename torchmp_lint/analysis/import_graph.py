"""Which files may import which, from a search of their bytes. It errs towards more."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import cast

from ..knowledge.names import DESCRIBED
from ..source.file import UnreadableError
from .project import Project

_IMPORT = re.compile(
    rb"(?:from[ \t]+([\w.\x80-\xff]+)[ \t\\\r\n]+)?import\b(\s*\([^)]*\)|(?:[^\n\r#;\\]|\\\r?\n)*)"
    rb"|import_module\(\s*['\"]([\w.]+)"
)
_NAME = re.compile(r"[\w.]+")


class ImportGraph:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._workspace = project.workspace
        self._names = cast(
            "dict[bytes, set[str]]", project.workspace.cache.setdefault(ImportGraph, {})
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

    @cached_property
    def _importers(self) -> dict[str, set[Path]]:
        importers: dict[str, set[Path]] = defaultdict(set)
        resolved: dict[tuple[Path, str], list[str]] = {}
        for path in self._workspace.files:
            folder = path.parent
            for name in self._imported_by(path):
                if (folder, name) not in resolved:
                    resolved[folder, name] = list(self._resolve(path, name))
                for target in resolved[folder, name]:
                    importers[target].add(path)
        return importers

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """Every place that a top-level name could mean, given the right `sys.path`."""
        places: dict[str, set[str]] = defaultdict(set)
        for path in self._workspace.files:
            places[path.stem].add(str(path.parent))
            places[path.parent.name].add(str(path.parent.parent))
        return {name: sorted(folders) for name, folders in places.items()}

    def _imported_by(self, path: Path) -> set[str]:
        try:
            data = self._workspace.read(path)
            if data not in self._names:
                is_notebook = path.suffix == ".ipynb"
                self._names[data] = _names_in(
                    self._workspace.load(path).code.encode(errors="replace")
                    if is_notebook
                    else data
                )
        except UnreadableError:
            return set()
        return self._names[data]

    def _resolve(self, importer: Path, name: str) -> Iterator[str]:
        level = len(name) - len(name.lstrip("."))
        parts = name[level:].split(".")
        if level:
            folders = [str(folder) for folder in importer.parents[level - 1 : level]]
            yield from (os.path.join(folder, "__init__.py") for folder in folders)
        elif parts[0] in DESCRIBED:
            return
        elif (found := self._project.find(parts[0], self._project.roots(importer))) is not None:
            folders = [os.path.dirname(found.removesuffix(os.sep + "__init__.py"))]
        else:
            folders = [] if parts[0] in sys.stdlib_module_names else self._by_name.get(parts[0], [])
        for folder in folders:
            for part in parts:
                if (location := self._project.find_in(folder, part)) is None:
                    break
                yield location
                folder = os.path.join(folder, part)


def _names_in(code: bytes) -> set[str]:
    names: set[str] = set()
    for source, imported, dynamic in _IMPORT.findall(code):
        module = source.decode(errors="replace")
        words = _NAME.findall((imported or dynamic).decode(errors="replace"))
        prefix = module if module.endswith(".") or not module else f"{module}."
        names.update(prefix + word for word in words)
        names.update([module] if module else [])
    return names
