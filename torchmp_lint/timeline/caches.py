"""Caches that hold the objects of one run, and so must be emptied for it to be freed."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., object])
_CLEARERS: list[Callable[[], None]] = []


def cached_for_run(maxsize: int) -> Callable[[_F], _F]:
    def decorate(function: _F) -> _F:
        cached = lru_cache(maxsize)(function)
        _CLEARERS.append(cached.cache_clear)
        return cast("_F", cached)

    return decorate


def clear() -> None:
    for each in _CLEARERS:
        each()
