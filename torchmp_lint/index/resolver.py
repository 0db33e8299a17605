"""Finds the file that an import loads. The interpreter and the import graph both ask here."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from functools import cached_property
from pathlib import Path

from ..settings.schema import Settings
from ..source.roots import DISTRIBUTION_FILES
from ..source.workspace import Workspace

_NEVER_INSTALLED = frozenset(
    "configs data docs examples scripts src test tests tools utils".split()
)


class Resolver:
    """A location is a module's file, or the folder of a namespace package."""

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        described: Set[str],
        has_rows: Callable[[str], bool],
    ) -> None:
        """`described` are the libraries that are never read, even if the project has a copy.

        A copy of one that `has_rows` is read only where the import path leads to it.
        """
        self._has_rows = has_rows
        self._root, self._src, self.described = workspace.root, settings.src, described
        self._inside = os.path.join(workspace.root, "")
        self._files = {str(path) for path in workspace.files}
        self._is_file = workspace.disk.is_file
        self._folders = _folders_of(self._files)
        self._roots: dict[str, list[str]] = {}
        self._tops: dict[Path, Path] = {}
        self._homes: dict[tuple[str, ...], str | None] = {}

    def roots(self, entry: Path) -> list[str]:
        """Where a program that starts in this file finds its imports, in order."""
        if (folder := os.path.dirname(entry)) not in self._roots:
            self._roots[folder] = self._roots_around(entry)
        return self._roots[folder]

    def top(self, path: Path) -> Path:
        """The outermost package that holds a file, or else the file."""
        if path not in self._tops:
            is_inner = self.is_package(str(path.parent)) and path.parent != path
            self._tops[path] = self.top(path.parent) if is_inner else path
        return self._tops[path]

    def _roots_around(self, entry: Path) -> list[str]:
        root = self._root
        # A stray `__init__.py` makes the root itself the outermost package of its files.
        above = [folder for folder in entry.parents if folder.is_relative_to(root)] or [root]
        found = [entry.parent, *self._src, *above, *(folder / "src" for folder in above)]
        while self.is_package(str(root)) and root != root.parent:
            root = root.parent
            found.append(root)
        return [str(folder) for folder in dict.fromkeys(found)]

    def resolve(self, module: str, importer: Path, roots: Sequence[str]) -> list[str]:
        """The location of each part of a module's name, as far as the project has them.

        `.` alone is the importer's package. None is found for a library's module.
        """
        parts = [part for part in module.split(".") if part]
        if level := len(module) - len(module.lstrip(".")):
            if level > len(importer.parents):
                return []
            folder = str(importer.parents[level - 1])
            if parts:
                return self.descend(folder, parts)
            return [os.path.join(folder, "__init__.py") if self.is_package(folder) else folder]
        top = self.home(parts[0], roots)
        if top is None and parts[0] not in sys.stdlib_module_names:
            # The program must put the importer's own folder on the path in some way of its own.
            top = self.home(parts[0], [str(importer.parent)])
        if top is None:
            return []
        found = self.descend(top, parts)
        if len(found) < len(parts) and not found[0].endswith(f"{os.sep}__init__.py"):
            # A plain module has no submodules, and a namespace package may go on in another root.
            others = (self.descend(root, parts) for root in roots)
            found = next((each for each in others if len(each) == len(parts)), found)
        # A folder of data may have the name of an installed library.
        is_data = not found[0].endswith(".py") and len(found) == 1 < len(parts)
        return [] if is_data else found

    def home(self, name: str, roots: Sequence[str]) -> str | None:
        """The root that has a top-level module."""
        if (key := (name, *roots)) not in self._homes:
            self._homes[key] = self._home(name, roots)
        return self._homes[key]

    def _home(self, name: str, roots: Sequence[str]) -> str | None:
        if name in self.described:
            return None
        standard = name in sys.stdlib_module_names
        namespace = None
        for root in roots:
            # A package's own `queue.py` is not what its modules mean by `import queue`.
            if standard and self.is_package(root):
                continue
            if (found := self.member(root, name)) is not None:
                if found.endswith(".py"):
                    return root
                namespace = namespace or root
        if standard:
            return None
        installed = [] if self._has_rows(name) else self._distributed.get(name, [])
        # A namespace package comes first, unless it is only the folder of that distribution.
        around = os.path.join(namespace, name, "") if namespace else ""
        is_meant = len(installed) == 1 and f"{installed[0]}{os.sep}".startswith(around)
        return installed[0] if is_meant else namespace

    @cached_property
    def _distributed(self) -> dict[str, list[str]]:
        """The roots that have each package which `pip install -e` of an inner folder provides."""
        found: dict[str, list[str]] = defaultdict(list)
        for package in filter(self.is_package, self._folders):
            root, name = os.path.split(package)
            project = root.removesuffix(f"{os.sep}src")
            marks = (os.path.join(project, each) for each in DISTRIBUTION_FILES)
            is_top = name not in _NEVER_INSTALLED and not self.is_package(root)
            if is_top and any(map(self._is_file, marks)):
                found[name].append(root)
        return found

    def descend(self, folder: str, parts: Sequence[str]) -> list[str]:
        found: list[str] = []
        for part in parts:
            if (location := self.member(folder, part)) is None:
                break
            found.append(location)
            folder = f"{folder}{os.sep}{part}"
        return found

    def member(self, folder: str, name: str) -> str | None:
        base = f"{folder}{os.sep}{name}"
        for candidate in (f"{base}{os.sep}__init__.py", f"{base}.py"):
            if self._exists(candidate):
                return candidate
        return base if base in self._folders else None

    def is_package(self, folder: str) -> bool:
        return self._exists(f"{folder}{os.sep}__init__.py")

    def _exists(self, path: str) -> bool:
        return path in self._files or (not path.startswith(self._inside) and self._is_file(path))


def package_folder(location: str) -> str | None:
    """The folder of a package's submodules. None for any other module."""
    folder = location.removesuffix(f"{os.sep}__init__.py")
    return None if folder.endswith((".py", ".ipynb")) else folder


def _folders_of(files: set[str]) -> set[str]:
    folders: set[str] = set()
    for path in files:
        while (parent := os.path.dirname(path)) not in folders and parent != path:
            folders.add(parent)
            path = parent
    return folders
