"""Which rules are on, and where."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from ..diagnostics.errors import UsageError
from .patterns import Patterns
from .schema import Settings
from .spelling import suggestion

EVERY_RULE = "TMP"
UNREADABLE_FILE = "TMP001"
UNUSED_SUPPRESSION = "TMP002"


RuleNames = Callable[[], Mapping[str, str]]
"""Gives each rule's code by its name. The rules take long to import, so it is called late."""


def code_prefix(selector: str, codes: Mapping[str, str]) -> str:
    """The code or prefix of codes that a user's selector stands for."""
    by_name = {**codes, "ALL": EVERY_RULE}
    if selector in by_name:
        return by_name[selector]
    if selector.startswith(EVERY_RULE) and any(c.startswith(selector) for c in codes.values()):
        return selector
    hint = suggestion(selector, [*codes.values(), *by_name], "--list-rules shows them all")
    raise UsageError(f"unknown rule {selector!r}{hint}")


class Selection:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        base = str(settings.base or Path.cwd())
        # As in ruff, a leading `!` means every file that does not match.
        self._per_file = [
            (Patterns(base, [pattern.removeprefix("!")]), pattern.startswith("!"), prefixes)
            for pattern, prefixes in settings.per_file_ignores
        ]

    def includes(self, code: str, path: Path) -> bool:
        """The longest prefix decides between `select` and `ignore`; `ignore` wins a tie."""

        def longest(prefixes: tuple[str, ...]) -> int:
            return max((len(prefix) for prefix in prefixes if code.startswith(prefix)), default=0)

        return longest(self._settings.select) > longest(self._settings.ignore) and not any(
            code.startswith(prefixes) and bool(patterns.verdict(str(path))) != negated
            for patterns, negated, prefixes in self._per_file
        )
