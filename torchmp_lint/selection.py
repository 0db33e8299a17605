"""Which rules are on, and where."""

from __future__ import annotations

from pathlib import Path

from .errors import UsageError
from .settings import Settings
from .source.patterns import Patterns
from .spelling import suggestion

EVERY_RULE = "TMP"
UNREADABLE_FILE = "TMP001"
UNUSED_SUPPRESSION = "TMP002"


def code_prefix(selector: str) -> str:
    """The code or prefix of codes that a user's selector stands for."""
    from .rules import RULES

    codes = {rule.name: code for code, rule in RULES.items()} | {"ALL": EVERY_RULE}
    if selector in codes:
        return codes[selector]
    if selector.startswith(EVERY_RULE) and any(code.startswith(selector) for code in RULES):
        return selector
    hint = suggestion(selector, [*RULES, *codes], "--list-rules shows them all")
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
