"""Finds the project around some paths."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

_REPOSITORY = (".git", ".hg")
DISTRIBUTION_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_INSTALLED = ("site-packages", "dist-packages")


def project_root(paths: Sequence[Path]) -> Path:
    """The repository around absolute paths, else their distribution, else their own folder."""
    folders = {path if os.path.isdir(path) else path.parent for path in paths}
    start = Path(os.path.commonpath(folders)) if folders else Path.cwd()
    above = []
    for folder in (start, *start.parents):
        if is_crowded(folder):
            break
        above.append(folder)
    if marked := _nearest_with(_REPOSITORY, above) or _nearest_with(DISTRIBUTION_FILES, above):
        return marked
    root = here if (here := Path.cwd()) in above else start
    while root in above and os.path.exists(root / "__init__.py"):
        root = root.parent
    return root


def repository_root(folder: Path) -> Path:
    """The repository that holds the folder, or else the folder itself."""
    return _nearest_with(_REPOSITORY, (folder, *folder.parents)) or folder


def _nearest_with(markers: Sequence[str], folders: Sequence[Path]) -> Path | None:
    return next((f for f in folders if any(os.path.exists(f / name) for name in markers)), None)


def is_crowded(folder: Path) -> bool:
    """Whether the folder holds many unrelated projects, and so must not be searched whole."""
    places = (os.path.expanduser("~"), os.environ.get("TMPDIR", "").rstrip("/"), "/tmp")
    return folder == folder.parent or holds_installed_packages(folder) or str(folder) in places


def holds_installed_packages(folder: Path) -> bool:
    return folder.name in _INSTALLED
