"""The variables that a shell script, a Makefile or a Dockerfile sets for its own commands."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property

_ASSIGNMENT = re.compile(
    r"""(?:^|;|\bthen |\belse )[ \t]*(?:(?:export|ENV|ARG) +)?([A-Za-z_]\w*)"""
    r"""(?:\+?=("[^"]*"|'[^']*'|[^\s;]*)| [:?+]?= ([^#\n]*))""",
    re.MULTILINE,
)
_USE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^}]{0,200}))?\}|\((\w+)\))")
_MAX_DEPTH = 4
_MAX_LENGTH = 4000


class Variables:
    def __init__(self, text: str) -> None:
        self._text = text
        self._expanded: dict[str, str | None] = {}

    def expanded(self, text: str, depth: int = 0) -> str:
        """What has no one value, and no default, stays as it is written."""

        def replaced(use: re.Match[str]) -> str:
            value, default = self._value(use[1] or use[2] or use[4], depth), use[3]
            if default is not None and (not value or "$" in value):
                return default
            return use[0] if value is None else value

        return _USE.sub(replaced, text[:_MAX_LENGTH])[:_MAX_LENGTH]

    def _value(self, name: str, depth: int) -> str | None:
        written = self._assigned.get(name, ())
        if name not in self._expanded and len(written) == 1 and depth < _MAX_DEPTH:
            self._expanded[name] = None  # It may use itself, as in `PORT=${PORT:-80}`.
            self._expanded[name] = self.expanded(written[0], depth + 1)
        return self._expanded.get(name)

    @cached_property
    def _assigned(self) -> dict[str, tuple[str, ...]]:
        found = defaultdict(set)
        for name, in_shell, in_make in _ASSIGNMENT.findall(self._text):
            found[name].add((in_shell or in_make).strip("\"' "))
        return {name: tuple(values) for name, values in found.items()}
