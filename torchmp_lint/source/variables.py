"""The variables that a shell script, a Makefile or a Dockerfile sets for its own commands."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property

_ASSIGNMENT = re.compile(
    r"""(?:^|;|\bthen |\belse )[ \t]*(?:(?:export|ENV|ARG) +)?([A-Za-z_]\w*)"""
    r"""(?:\+?=("[^"]*"|'[^']*'|[^\s;]*)| [:?+]?= (.*))""",
    re.MULTILINE,
)
_USE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^}]*))?\}|\((\w+)\))")
_MAX_ROUNDS = 4
_MAX_LENGTH = 4000


class Variables:
    def __init__(self, text: str) -> None:
        self._text = text

    def expanded(self, command: str) -> str:
        """What has no value and no default, or several values, stays as it is written."""
        for _ in range(_MAX_ROUNDS):
            command = _USE.sub(self._value, command)[:_MAX_LENGTH]
        return command

    def _value(self, use: re.Match[str]) -> str:
        name, default = use[1] or use[2] or use[4], use[3]
        if (values := self._values.get(name)) is None:
            return use[0] if default is None else default
        return next(iter(values))[:_MAX_LENGTH] if len(values) == 1 else f"${name}"

    @cached_property
    def _values(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for name, in_shell, in_make in _ASSIGNMENT.findall(self._text):
            # As in `PORT=${PORT:-80}`.
            own_default = rf"\$\{{{name}:?[-=]([^}}]*)\}}"
            found[name].add(re.sub(own_default, r"\1", (in_shell or in_make).strip("\"'")))
        return dict(found)
