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

# Each begins with a literal, which the regex engine can search for quickly.
_IMPORT = re.compile(rb"import\b(?:\s*(\([^)]*\))|([^\n\r#;\\]*(?:\\\r?\n[^\n\r#;\\]*)*))")
_DYNAMIC = re.compile(rb"import_module\(\s*['\"]([\w.]+)")
_FROM = re.compile(rb"from[ \t]*([\w.\x80-\xff]+)[ \t\\\r\n]*$")
_NAME = re.compile(r"[\w.]+")


class ImportGraph:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._workspace = project.workspace
        self._resolutions: dict[tuple[str, str], list[str]] = {}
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
        is_package = path.name == "__init__.py"
        candidates = self._by_word.get(path.parent.name if is_package else path.stem, [])
        # `from . import x` runs a package without naming it.
        relative = self._by_word.get("", []) if is_package else []
        inside = [each for each in relative if str(each[0]).startswith(str(path.parent))]
        return {
            importer
            for importer, name in (*candidates, *inside)
            if str(path) in self._resolved(importer, name)
        }

    @cached_property
    def _by_word(self) -> dict[str, list[tuple[Path, str]]]:
        """The imports, under each word of the name imported. Only those asked for are resolved."""
        found: dict[str, list[tuple[Path, str]]] = defaultdict(list)
        for path in self._workspace.files:
            for name in self._imported_by(path):
                if name.partition(".")[0] not in DESCRIBED:
                    for word in name.split("."):
                        found[word].append((path, name))
        return found

    def _resolved(self, importer: Path, name: str) -> list[str]:
        key = (os.path.dirname(importer), name)
        if key not in self._resolutions:
            self._resolutions[key] = list(self._resolve(importer, name))
        return self._resolutions[key]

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
    names = {name.decode() for name in _DYNAMIC.findall(code)}
    for found in _IMPORT.finditer(code):
        source = _FROM.search(code, max(found.start() - 200, 0), found.start())
        module = source[1].decode(errors="replace") if source else ""
        prefix = module if module.endswith(".") or not module else f"{module}."
        words = _NAME.findall((found[1] or found[2] or b"").decode(errors="replace"))
        names.update(prefix + word for word in words)
        names.update([module] if module else [])
    return names
