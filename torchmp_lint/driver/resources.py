"""What a run may use to finish sooner. None of it changes a result."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..settings.paths import absolute

if TYPE_CHECKING:
    from .cache.store import Store

CACHE_VARIABLE = "TORCHMP_LINT_CACHE_DIR"
NO_CACHE_VARIABLE = "TORCHMP_LINT_NO_CACHE"
_MAX_DEFAULT_JOBS = 8
"""Each process holds its own copy of the parsed project."""


@dataclass(frozen=True)
class Resources:
    jobs: int = 1
    """How many processes may analyse, this one included."""
    cache: bool | Path = False
    """A folder, or True for the user's own."""

    @classmethod
    def usual(cls, jobs: int | None = None, cache: bool | str | None = None) -> Resources:
        """Those of a tool that has its process to itself, for whatever is not given."""
        if cache is None:
            cache = os.environ.get(NO_CACHE_VARIABLE, "") in ("", "0")
        jobs = jobs or min(_processors(), _MAX_DEFAULT_JOBS)
        return cls(jobs, cache if isinstance(cache, bool) else absolute(cache))

    def store(self) -> Store | None:
        if self.cache is False:
            return None
        from .cache.store import Store

        return Store(_users_cache() if self.cache is True else self.cache)


FRUGAL = Resources()


def _users_cache() -> Path:
    if folder := os.environ.get(CACHE_VARIABLE):
        return absolute(folder)
    from platformdirs import user_cache_path

    return user_cache_path("torchmp-lint", appauthor=False)


def _processors() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1
