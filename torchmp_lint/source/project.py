"""Finds the project around some paths."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

_REPOSITORY = (".git", ".hg")
_DISTRIBUTION = ("pyproject.toml", "setup.py", "setup.cfg")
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
    for markers in (_REPOSITORY, _DISTRIBUTION):
        for folder in above:
            if any(os.path.exists(folder / marker) for marker in markers):
                return folder
    root = here if (here := Path.cwd()) in above else start
    while root in above and os.path.exists(root / "__init__.py"):
        root = root.parent
    return root


def is_crowded(folder: Path) -> bool:
    """Whether the folder holds many unrelated projects, and so must not be searched whole."""
    places = (os.path.expanduser("~"), os.environ.get("TMPDIR", "").rstrip("/"), "/tmp")
    return folder == folder.parent or holds_installed_packages(folder) or str(folder) in places


def holds_installed_packages(folder: Path) -> bool:
    return folder.name in _INSTALLED
