"""The files of one project, as one run sees them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..settings.paths import absolute
from ..settings.schema import Settings
from ..settings.shortcuts import Shortcut
from .discovery import discover
from .file import SourceFile, UnreadableError
from .roots import project_root

MAX_FILE_SIZE = 128 * 2**20


@dataclass(frozen=True, eq=False, repr=False)
class Workspace:
    root: Path
    targets: frozenset[Path]
    """The files given, or found under the paths given. Only these may be edited."""
    files: Sequence[Path]
    """Sorted: the targets, and every other script and notebook of the project."""
    overlays: Mapping[Path, bytes] = field(default_factory=dict)
    """Contents that stand in for the disk's."""
    cache: dict[object, object] = field(default_factory=dict)
    """The engine's own. Workspaces made from this one share it."""
    shortcuts: Shortcut = Shortcut.ALL
    _disk: dict[Path, bytes] = field(default_factory=dict)
    _sources: dict[tuple[Path, bytes], SourceFile] = field(default_factory=dict)

    @classmethod
    def around(cls, paths: Iterable[Path]) -> Workspace:
        """The workspace of files and folders under the default settings."""
        named = [absolute(path) for path in paths]
        root = project_root(named)
        listing = discover(named, Settings(), root=root)
        return cls(root, listing.targets, listing.files)

    def read(self, path: Path) -> bytes:
        if self.overlays and path in self.overlays:
            return self.overlays[path]
        if (data := self._disk.get(path)) is None:
            data = self._disk[path] = _read(path)
        return data

    def load(self, path: Path) -> SourceFile:
        key = (path, self.read(path))
        if key not in self._sources:
            self._sources[key] = SourceFile(*key)
        return self._sources[key]

    def with_files(self, files: Iterable[SourceFile]) -> Workspace:
        """A workspace in which these replace the copies on disk."""
        sources = {(file.path, file.data): file for file in files}
        self._sources.update(sources)
        return self.with_contents(dict(sources.keys()))

    def with_contents(self, contents: Mapping[Path, bytes]) -> Workspace:
        return replace(
            self, files=self._including(contents), overlays={**self.overlays, **contents}
        )

    def retargeted(self, paths: Iterable[Path]) -> Workspace:
        """The same project, with these files as its targets."""
        targets = frozenset(map(absolute, paths))
        return replace(self, targets=targets, files=self._including(targets))

    def _including(self, paths: Iterable[Path]) -> Sequence[Path]:
        new = set(paths).difference(self.files)
        return tuple(sorted([*self.files, *new])) if new else self.files


def _read(path: Path) -> bytes:
    try:
        status = os.stat(path)
        # Opening a pipe or a device could block for ever.
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError.at(path, "it is not a regular file")
        if status.st_size > MAX_FILE_SIZE:
            reason = f"it is larger than the limit of {MAX_FILE_SIZE >> 20} MiB"
            raise UnreadableError.at(path, reason)
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        dangling = isinstance(error, FileNotFoundError) and os.path.islink(path)
        reason = "it is a link to nothing" if dangling else (error.strerror or str(error)).lower()
        raise UnreadableError.at(path, reason) from None
