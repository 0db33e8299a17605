"""Lists the files to check, and the other files of their project."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..settings.patterns import Patterns
from ..settings.schema import Settings
from .configuration import is_configuration
from .roots import holds_installed_packages, is_crowded

VENDOR_MARK = "torchmp-runtime.txt"
"""The file by which a vendored copy of the runtime is known."""

_SUFFIXES = (".py", ".ipynb")
_PACKAGE_MARK = "__init__.py"
_NEVER_SOURCE = frozenset({".git", ".hg", ".svn", "__pycache__"})
_FOREIGN_MARKS = frozenset({"pyvenv.cfg", "conda-meta", VENDOR_MARK})


class Listing(NamedTuple):
    targets: frozenset[Path]
    files: tuple[Path, ...]
    closed: tuple[Path, ...]
    """Folders under the paths given that could not be listed."""
    layout: str
    """The names in each folder that was searched, and the patterns that git ignores."""
    configuration: frozenset[Path]
    """The configuration files among the paths given."""


def discover(
    paths: Sequence[Path], settings: Settings, *, root: Path, force_exclude: bool = False
) -> Listing:
    """Search absolute paths. One that is named beats an exclusion, unless `force_exclude`."""
    search = _Search(root, settings)
    targets: set[str] = set()
    named: list[Path] = []
    for path in paths:
        is_folder = os.path.isdir(path)
        if _is_vendored(path if is_folder else path.parent):
            continue
        if force_exclude and search.excluded.verdict(str(path), is_folder=is_folder):
            continue
        named.append(path)
        targets.update(search.under(path) if is_folder else [str(path)])
    closed = tuple(map(Path, search.closed))

    configuration = {path for path in named if is_configuration(path) and str(path) in targets}
    targets -= set(map(str, configuration))
    files = set(targets)
    if targets or configuration:
        for folder in (*_surroundings(root, named), *settings.src):
            files.update(search.under(folder))
        # A file named in an ignored folder still has its launcher beside it.
        for folder in {root, *(path.parent for path in named if str(path) in targets)}:
            files.update(search.under(folder, deep=False))
        files.update(search.ignored_modules())
    # Sorting by parts gives the order of Path objects, much faster.
    ordered = {name: Path(name) for name in sorted(files, key=lambda name: name.split(os.sep))}
    layout = "\0".join(sorted(search.layout))
    chosen = frozenset(map(ordered.__getitem__, targets))
    return Listing(chosen, (*ordered.values(),), closed, layout, frozenset(configuration))


def files_named(root: Path, settings: Settings, is_wanted: Callable[[str], object]) -> list[Path]:
    """The project's files of another kind, chosen by their names."""
    search = _Search(root, settings, is_wanted)
    return sorted(map(Path, search.under(root, deep=not is_crowded(root))))


def _is_code(name: str) -> bool:
    """Emacs locks a file with a dangling link of its name, and macOS keeps metadata under it."""
    return name.lower().endswith(_SUFFIXES) and not name.startswith((".#", "._"))


def _is_vendored(folder: Path) -> bool:
    return any(os.path.exists(above / VENDOR_MARK) for above in (folder, folder.parent))


def _surroundings(root: Path, named: Sequence[Path]) -> set[Path]:
    if not is_crowded(root):
        return {root}
    packages = set() if holds_installed_packages(root) else set(root.glob("*/__init__.py"))
    if root != root.parent:
        tops = {path.relative_to(root).parts[0] for path in named if path != root}
        packages |= {root / top / "__init__.py" for top in tops}
    return {package.parent for package in packages if os.path.exists(package)}


class _Search:
    """Walks folders, each at most once. Links to folders are not followed, so no walk loops."""

    def __init__(
        self, root: Path, settings: Settings, is_wanted: Callable[[str], object] = _is_code
    ) -> None:
        self._root, self._is_wanted = root, is_wanted
        self._seen: set[str] = set()
        self._gitignores: dict[str, tuple[Patterns, ...]] = {}
        self._base = str(settings.base or root)
        self._exclusions = (*settings.exclude, *settings.extend_exclude)
        self.excluded = Patterns(self._base, self._exclusions)
        self.closed: list[str] = []
        self.layout: set[str] = set()
        self._ignored: list[os.DirEntry[str]] = []

    def under(self, top: Path, *, deep: bool = True) -> list[str]:
        start = str(top)
        if start in self._seen:
            return []
        excluded = self._exclusions_within(start)
        above = [f for f in reversed(top.parents) if f.is_relative_to(self._root)]
        # Patterns that hide the folder itself give way, since it was asked for.
        inherited = tuple(
            patterns
            for folder in above
            for patterns in self._gitignore(str(folder))
            if not patterns.verdict(start, is_folder=True)
        )
        found, pending = [], [(start, inherited)]
        while pending:
            folder, ignores = pending.pop()
            entries = self._list(folder)
            if folder != start and not _FOREIGN_MARKS.isdisjoint(entries):
                continue
            self.layout.add("/".join([folder, *sorted(entries.keys() - _NEVER_SOURCE)]))
            if deep:
                self._seen.add(folder)
            if ".gitignore" in entries or ".git" in entries:
                ignores += self._gitignore(folder)
            for name, entry in entries.items():
                is_folder = entry.is_dir(follow_symlinks=False)
                if is_folder:
                    if not deep or name in _NEVER_SOURCE or entry.path in self._seen:
                        continue
                elif not self._is_wanted(name):
                    continue
                if excluded.verdict(entry.path, is_folder=is_folder):
                    continue
                if ignores and _is_ignored(ignores, entry.path, is_folder):
                    if is_folder or _PACKAGE_MARK in entries:
                        self._ignored.append(entry)
                elif is_folder:
                    pending.append((entry.path, ignores))
                else:
                    found.append(entry.path)
        return found

    def ignored_modules(self) -> Iterator[str]:
        """Those of packages. A pattern such as `data/` often covers one that is committed."""
        while self._ignored:
            entry = self._ignored.pop()
            if not entry.is_dir(follow_symlinks=False):
                yield entry.path
            elif os.path.isfile(os.path.join(entry, _PACKAGE_MARK)):
                yield from () if _is_vendored(Path(entry)) else self.under(Path(entry))

    def _exclusions_within(self, folder: str) -> Patterns:
        """The exclusions, less those that would hide all of a folder that was asked for."""
        if folder == self._base or not self.excluded.verdict(folder, is_folder=True):
            return self.excluded
        kept = [
            line
            for line in self._exclusions
            if not Patterns(self._base, [line]).verdict(folder, is_folder=True)
        ]
        return Patterns(self._base, kept)

    def _list(self, folder: str) -> dict[str, os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return {entry.name: entry for entry in entries}
        except OSError:
            self.closed.append(folder)
            return {}

    def _gitignore(self, folder: str) -> tuple[Patterns, ...]:
        if folder not in self._gitignores:
            found = (
                self._patterns_in(folder, name) for name in (".git/info/exclude", ".gitignore")
            )
            self._gitignores[folder] = tuple(filter(None, found))
        return self._gitignores[folder]

    def _patterns_in(self, folder: str, name: str) -> Patterns | None:
        path = Path(folder, name)
        try:
            text = path.read_text("utf-8-sig", "surrogateescape") if path.is_file() else ""
        except OSError:
            return None
        self.layout.add(f"{path}\n{text}")
        return Patterns(folder, text.split("\n")) if text else None


def _is_ignored(ignores: Sequence[Patterns], path: str, is_folder: bool) -> bool:
    for patterns in reversed(ignores):
        if (verdict := patterns.verdict(path, is_folder=is_folder)) is not None:
            return verdict
    return False
