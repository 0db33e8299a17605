"""The files of one project, as one run sees them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from ..settings.paths import absolute
from ..settings.schema import Settings
from ..settings.shortcuts import Shortcut
from .discovery import discover
from .disk import Disk
from .file import SourceFile
from .roots import project_root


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
    layout: str = ""
    """Changes when a file of any kind comes or goes, or what git ignores changes."""
    disk: Disk = field(default_factory=Disk)
    """All that a result rests on has to be read through this, or the cache cannot know of it."""
    configuration: frozenset[Path] = frozenset()
    """The configuration files given. Each stands for the programs that read it."""
    _sources: dict[tuple[Path, bytes], SourceFile] = field(default_factory=dict)

    @classmethod
    def around(cls, paths: Iterable[Path]) -> Workspace:
        """The workspace of files and folders under the default settings."""
        named = [absolute(path) for path in paths]
        root = project_root(named)
        listing = discover(named, Settings(), root=root)
        return cls(
            root,
            listing.targets,
            listing.files,
            layout=listing.layout,
            configuration=listing.configuration,
        )

    def read(self, path: Path) -> bytes:
        if self.overlays and path in self.overlays:
            return self.overlays[path]
        return self.disk.read(path)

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

    def after(self, last: Workspace) -> Workspace:
        """This workspace, with what has been worked out from those contents that `last` had.

        In a table of the cache, the bytes in a key are the contents that its value is about.
        """
        seen = {*last.disk.contents.values(), *last.overlays.values()}
        for table in (last._sources, *last.cache.values()):
            for key in list(table) if isinstance(table, dict) else ():
                parts = key if isinstance(key, tuple) else (key,)
                if any(isinstance(each, bytes) and each not in seen for each in parts):
                    del cast("dict[object, object]", table)[key]
        return replace(self, cache=last.cache, _sources=last._sources)

    def portable(self) -> Workspace:
        """A copy to send to another process, without what has been worked out from the files."""
        return replace(self, cache={}, _sources={})

    def retargeted(self, paths: Iterable[Path]) -> Workspace:
        """The same project, with these files as its targets."""
        targets = frozenset(map(absolute, paths))
        return replace(self, targets=targets, files=self._including(targets))

    def _including(self, paths: Iterable[Path]) -> Sequence[Path]:
        new = set(paths).difference(self.files)
        return tuple(sorted([*self.files, *new])) if new else self.files
