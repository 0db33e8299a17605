"""The project's files as modules: lowering them on demand, and finding them by name."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from ..knowledge.names import DESCRIBED
from ..lowering import ParseError, lower
from ..lowering import nodes as ir
from ..lowering.outline import Outline
from ..settings import Settings
from ..shortcuts import Shortcut
from ..source.file import SourceFile, UnreadableError
from ..source.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Unit:
    source: SourceFile
    module: ir.Module

    @property
    def path(self) -> Path:
        return self.source.path

    def text(self, node: ir.Node) -> str:
        return self.source.code[node.start : node.end]


class Project:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self.workspace = workspace
        self.settings = settings
        self.unreadable: dict[Path, UnreadableError] = {}
        self.asked: set[Path] = set()
        """The files whose units were asked for, for a caller that wants to know its inputs."""
        self._roots: dict[Path, list[str]] = {}
        self._files = {str(path) for path in workspace.files}
        self._folders = _folders_of(self._files)
        self._inside = os.path.join(workspace.root, "")
        self._units = cast(
            "dict[tuple[Path, bytes], Unit | UnreadableError]", workspace.cache.setdefault(Unit, {})
        )
        self._outlines = cast("dict[str, Outline]", workspace.cache.setdefault(Outline, {}))

    def code(self, path: Path) -> str:
        """That of a file which cannot be read is empty."""
        try:
            return self.workspace.load(path).code
        except UnreadableError as error:
            self.unreadable[path] = error
            return ""

    def outline(self, path: Path) -> Outline:
        if (code := self.code(path)) not in self._outlines:
            self._outlines[code] = Outline(code)
        return self._outlines[code]

    def unit(self, path: Path) -> Unit | None:
        """The lowered file. None, with the reason kept in `unreadable`, if that cannot be had."""
        self.asked.add(path)
        try:
            source = self.workspace.load(path)
        except UnreadableError as error:
            self.unreadable[path] = error
            return None
        key = (path, source.data)
        if key not in self._units:
            lazily = Shortcut.LAZY_BODIES in self.workspace.shortcuts
            self._units[key] = _lowered(source, self.outline(path), lazily)
        found = self._units[key]
        if isinstance(found, UnreadableError):
            self.unreadable[path] = found
            return None
        return found

    def roots(self, entry: Path) -> list[str]:
        """Where a program that starts in this file finds its imports, in order."""
        if entry.parent not in self._roots:
            self._roots[entry.parent] = self._roots_around(entry)
        return self._roots[entry.parent]

    def _roots_around(self, entry: Path) -> list[str]:
        root = self.workspace.root
        above = [folder for folder in entry.parents if folder.is_relative_to(root)]
        found = [entry.parent, *self.settings.src, *above, *(folder / "src" for folder in above)]
        while self.is_package(str(root)) and root != root.parent:
            root = root.parent
            found.append(root)
        return [str(folder) for folder in dict.fromkeys(found)]

    def find(self, name: str, roots: Sequence[str]) -> str | None:
        """The file or folder of a top-level module."""
        if name in DESCRIBED:
            return None
        standard = name in sys.stdlib_module_names
        namespace = None
        for root in roots:
            # A package's own `queue.py` is not what its modules mean by `import queue`.
            if standard and self.is_package(root):
                continue
            found = self.find_in(root, name)
            if found is not None and found.endswith(".py"):
                return found
            namespace = namespace or found
        return None if standard else namespace

    def find_in(self, folder: str, name: str) -> str | None:
        """A module's file, or the folder of a namespace package."""
        base = f"{folder}{os.sep}{name}"
        for candidate in (f"{base}{os.sep}__init__.py", f"{base}.py"):
            if self._exists(candidate):
                return candidate
        return base if base in self._folders else None

    def is_folder(self, folder: str) -> bool:
        return folder in self._folders or not folder.startswith(self._inside)

    def is_package(self, folder: str) -> bool:
        return self._exists(f"{folder}{os.sep}__init__.py")

    def _exists(self, path: str) -> bool:
        return path in self._files or (not path.startswith(self._inside) and os.path.isfile(path))


def is_test_file(path: Path) -> bool:
    return path.stem.startswith("test") or path.stem.endswith("_test")


def _lowered(source: SourceFile, outline: Outline, lazily: bool) -> Unit | UnreadableError:
    try:
        return Unit(source, lower(source.code, outline, lazily=lazily))
    except ParseError as error:
        return UnreadableError(error.reason, source.location(error.offset, error.offset))


def _folders_of(files: set[str]) -> set[str]:
    folders: set[str] = set()
    for path in files:
        while (parent := os.path.dirname(path)) not in folders and parent != path:
            folders.add(parent)
            path = parent
    return folders
