"""File patterns in the syntax of .gitignore."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_PLAIN_NAME = re.compile(r"[\w.-]+")


class Patterns:
    """Patterns that are relative to the folder `base`. Paths are absolute strings, for speed."""

    def __init__(self, base: str, lines: Iterable[str]) -> None:
        self._prefix = os.path.join(base, "")
        self._lines = [line for line in lines if line.strip() and not line.startswith("#")]
        # The default exclusions are bare names, which need no pattern library to be loaded.
        plain = all(_PLAIN_NAME.fullmatch(line) for line in self._lines)
        self._names = frozenset(self._lines) if plain else None

    def verdict(self, path: str, *, is_folder: bool = False) -> bool | None:
        """True if the path or a folder above it matches, False if a `!` line takes it back."""
        inside = path.startswith(self._prefix)
        relative = path[len(self._prefix) :] if inside else os.path.basename(path)
        if self._names is not None:
            return None if self._names.isdisjoint(relative.split(os.sep)) else True
        return self._spec.check_file(relative + "/" * is_folder).include

    @cached_property
    def _spec(self) -> GitIgnoreSpec:
        from pathspec import GitIgnoreSpec

        try:
            return GitIgnoreSpec.from_lines(self._lines)
        except (ValueError, re.error):
            return GitIgnoreSpec.from_lines(filter(is_valid, self._lines))


def is_valid(pattern: str) -> bool:
    if _PLAIN_NAME.fullmatch(pattern):
        return True
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):
        return False
    return True
