"""The choices that shape a run. `validation` reads them from pyproject.toml."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .launchers import Launcher

StartMethod = Literal["any", "fork", "spawn"]

RUNTIME = "torchmp_runtime"

# `build` and `dist` are missing on purpose: in this field they are often real packages.
DEFAULT_EXCLUDE = (
    ".direnv",
    ".eggs",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".nox",
    ".pixi",
    ".pyenv",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".venv",
    "__pypackages__",
    "_build",
    "node_modules",
    "site-packages",
)


@dataclass(frozen=True)
class Settings:
    """One field for each key of `[tool.torchmp-lint]`."""

    select: tuple[str, ...] = ("TMP",)
    """Codes or prefixes of codes, as are the other lists of rules."""
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = DEFAULT_EXCLUDE
    extend_exclude: tuple[str, ...] = ()
    per_file_ignores: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Pairs of a file pattern and the rules that are off there."""
    src: tuple[Path, ...] = ()
    """Import roots, absolute."""
    default_start_method: StartMethod = "any"
    hogwild: bool = False
    strict: bool = False
    fast_start: bool = False
    runtime_module: str = RUNTIME
    unsafe_fixes: bool = False
    launchers: tuple[Launcher, ...] = ()
    """The project's own, beside the built-in ones."""
    base: Path | None = None
    """The folder that file patterns are relative to; the working directory if None."""
