"""File patterns in the syntax of .gitignore."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Patterns:
    """Patterns that are relative to the folder `base`. Paths are absolute strings, for speed."""

    def __init__(self, base: str, lines: Iterable[str]) -> None:
        self._prefix = os.path.join(base, "")
        # pathspec would take `a/**/` for `a/`, though git means only the folders inside it.
        rules = (re.sub(r"(?<![^/!])\*\*/\s*$", "**/*/", line) for line in lines)
        self._lines = [(_literal(line), line) for line in rules if line.strip() and line[0] != "#"]

    def verdict(self, path: str, *, is_folder: bool = False) -> bool | None:
        """True if the path or a folder above it matches, False if a `!` line takes it back."""
        inside = path.startswith(self._prefix)
        relative = path[len(self._prefix) :] if inside else os.path.basename(path)
        # Most paths hold no pattern's literal text, so most runs compile no pattern at all.
        candidates = [line for literal, line in self._lines if literal in relative]
        if not candidates:
            return None
        if is_folder:
            # pathspec judges files, so a folder is put to it as one that `name/` can match.
            candidates = [re.sub(r"/\s*$", "", line) for line in candidates]
        return _spec(tuple(candidates)).check_file(relative).include


def _literal(pattern: str) -> str:
    """Text that every path matching the pattern contains."""
    plain = re.sub(r"\[[\w.-]+\]", "?", pattern.strip().removeprefix("!"))
    return max(re.split(r"[*?/]|[\[\\].*", plain), key=len).strip()


@lru_cache(maxsize=1024)
def _spec(lines: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(filter(is_valid, lines))


def is_valid(pattern: str) -> bool:
    if re.fullmatch(r"[\w.*/-]+", pattern):
        return True
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):
        return False
    return True
