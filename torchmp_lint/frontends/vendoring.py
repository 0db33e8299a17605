"""Copies the runtime into a user's project."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..diagnostics.errors import UsageError, WriteError
from ..diagnostics.version import __version__
from ..settings.schema import RUNTIME, Settings
from ..settings.spelling import is_dotted_name
from ..source.discovery import VENDOR_MARK
from ..source.vendored import installed_runtime, runtime_digest

_MARK_TEXT = f"""\
This folder is the runtime of torchmp-lint {__version__}, copied by `torchmp-lint --vendor-runtime`.
Running that again replaces the whole folder. This file keeps the linter out of it.
"""
# The copy follows this project's style, which need not be the user's.
_HEADER = b"""\
# A copy, which `torchmp-lint --vendor-runtime` replaces.
# flake8: noqa
# ruff: noqa: PGH004
# isort: skip_file
# fmt: off
"""


class Vendored(NamedTuple):
    folder: Path
    module: str


def vendor_runtime(folder: Path, root: Path, settings: Settings) -> Vendored:
    """Make `folder` a copy of the runtime. A folder with other files gets the copy inside it."""
    try:
        if not _is_free(folder):
            folder /= RUNTIME
        if not _is_free(folder):
            raise UsageError(f"{folder} holds other files, so the runtime cannot go there")
        module = _module_name(folder, root, settings)
        if not is_dotted_name(module):
            raise UsageError(f"Python could not import the runtime by the name {module!r}")
        _replace(Path(os.path.realpath(folder)))
    except OSError as error:
        raise WriteError(f"cannot write {folder}: {error.strerror or error}") from error
    return Vendored(folder, module)


def _is_free(folder: Path) -> bool:
    return not os.path.lexists(folder) or (folder / VENDOR_MARK).exists() or not os.listdir(folder)


def _module_name(folder: Path, root: Path, settings: Settings) -> str:
    top = folder
    while top != root and (top.parent / "__init__.py").exists():
        top = top.parent
    # Under its own name, and in no package, the copy serves the scripts that lie beside it.
    if top == folder and folder.name != RUNTIME:
        roots = [r for r in (*settings.src, root / "src", root) if r in folder.parents]
        return ".".join(folder.relative_to(roots[0] if roots else folder.parent).parts)
    return ".".join(folder.relative_to(top.parent).parts)


def _replace(folder: Path) -> None:
    installed = installed_runtime()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".torchmp-lint-") as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(installed, new, ignore=caches, copy_function=shutil.copyfile)
        for module in new.glob("*.py"):
            module.write_bytes(_HEADER + module.read_bytes())
        (new / VENDOR_MARK).write_text(f"{_MARK_TEXT}Digest: {runtime_digest()}\n")
        try:
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)
