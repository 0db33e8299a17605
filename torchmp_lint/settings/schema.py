"""The choices that shape a run. `validation` reads them from pyproject.toml."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from .hosts import FORKSERVER_FROM, Hosts, Platform, host_with
from .launchers import Launcher

StartMethod = Literal["any", "fork", "spawn"]

RUNTIME = "torchmp_runtime"
_LAST_TO_FORK = (3, 13)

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
    "**/build/lib",
    "*{{*cookiecutter.*",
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
    platforms: tuple[Platform, ...] = ()
    """Where the programs run. Empty if that is not stated."""
    target_version: tuple[int, int] | None = None
    hogwild: bool = False
    strict: bool = False
    fast_start: bool = False
    runtime_module: str = RUNTIME
    unsafe_fixes: bool = False
    launchers: tuple[Launcher, ...] = ()
    """The project's own, beside the built-in ones."""
    base: Path | None = None
    """The folder that file patterns are relative to; the working directory if None."""

    @cached_property
    def hosts(self) -> Hosts:
        """Where the programs may run. A fault that bites on none of these is not reported."""
        stated = self.target_version
        return frozenset(
            host_with(platform, version, self.default_start_method)
            for platform in self.platforms or Platform
            for version in ((stated,) if stated else (_LAST_TO_FORK, FORKSERVER_FROM))
        )

    @cached_property
    def usual_hosts(self) -> Hosts:
        """Where they are taken to run. A fault that bites on one of these is an error."""
        return frozenset(
            host_with(platform, self.target_version or _LAST_TO_FORK, self.default_start_method)
            for platform in self.platforms or (Platform.LINUX,)
        )
