"""Remembers each program's result for as long as what it rests on stays the same."""

from __future__ import annotations

import os
from collections.abc import Set
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ...index.entry_points import Program
from ...settings.schema import Settings
from ...source.errors import UnreadableError
from ...source.workspace import Workspace
from ..results import Result
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .store import Store

_MAX_NEW_NAMES = 100
"""Past this many, searching for them is not worth its time."""


@dataclass
class _Entry:
    """Results, with the state of the project in which they hold."""

    files: tuple[Path, ...] = ()
    snapshot: Snapshot = field(default_factory=Snapshot)
    results: list[Result] = field(default_factory=list)


class Memory:
    """It takes over from the last workspace that shares this one's cache, or else from `store`."""

    def __init__(
        self, workspace: Workspace, settings: Settings, traces: bool, store: Store | None
    ) -> None:
        self._workspace = workspace
        self._key = ("results", workspace.root, settings, traces, workspace.shortcuts)
        last = cast("_Entry | None", workspace.cache.get(self._key))
        # Later states are those of unsaved text or of fixes on trial.
        self._store = store if last is None else None
        if self._store is not None:
            last = self._store.load(self._key, _Entry)
        self._entry = workspace.cache[self._key] = _carried_over(last or _Entry(), workspace)
        self._results = {each.program: each for each in self._entry.results}
        self._has_news = False

    def get(self, program: Program) -> Result | None:
        return self._results.get(program)

    def add(self, result: Result) -> None:
        self._results[result.program] = result
        self._entry.results.append(result)
        snapshot = self._entry.snapshot
        snapshot.add(self._workspace, result.inputs.difference(snapshot.digests))
        self._has_news = True

    def save(self) -> None:
        if self._workspace.disk.is_torn:
            del self._workspace.cache[self._key]
        elif self._store is not None and self._has_news:
            self._store.save(self._key, self._entry)


def _carried_over(last: _Entry, workspace: Workspace) -> _Entry:
    """The results that hold in this workspace too."""
    entry = _Entry(tuple(workspace.files))
    if not last.results or not last.snapshot.probes_hold(workspace):
        return entry
    names = _new_names(last.files, entry.files)
    if len(names) > _MAX_NEW_NAMES:
        return entry
    stale = last.snapshot.changed(workspace)
    if names:
        stale.update(path for path in last.snapshot.digests if _mentions(workspace, path, names))
    is_affected = cache(lambda module: not names.isdisjoint(module.split(".")))
    entry.results = [
        each
        for each in last.results
        if stale.isdisjoint(each.inputs) and not (names and any(map(is_affected, each.unresolved)))
    ]
    entry.snapshot.add(workspace, last.snapshot.digests.keys() - stale)
    return entry


def _new_names(before: tuple[Path, ...], after: tuple[Path, ...]) -> set[str]:
    """The names of the modules and packages that have come or gone."""
    old, new = set(map(str, before)), set(map(str, after))
    if old == new:
        return set()
    folders = _folders(old) ^ _folders(new)
    modules = (os.path.splitext(each)[0].removesuffix(f"{os.sep}__init__") for each in old ^ new)
    return set(map(os.path.basename, (*folders, *modules)))


def _folders(files: Set[str]) -> set[str]:
    homes = map(Path, set(map(os.path.dirname, files)))
    return {str(folder) for home in homes for folder in (home, *home.parents)}


def _mentions(workspace: Workspace, path: Path, names: Set[str]) -> bool:
    """Whether a module of such a name could take this file's place, or be imported by it."""
    if not names.isdisjoint((*path.parent.parts, path.stem)):
        return True
    try:
        data = workspace.read(path)
    except UnreadableError:
        return False
    # The bytes of a name that is not ASCII depend on the file's encoding.
    return any(not name.isascii() or name.encode() in data for name in names)
