"""Positions without libcst's PositionProvider, which costs three times as much as parsing."""

from __future__ import annotations

import re

_TRIVIA = re.compile(r"(?:\s+|#[^\n]*|\\\n)*")
_TOKEN = re.compile(r"\w+|.", re.DOTALL)


class Cursor:
    """Follows the lowering through the text.

    The lowering takes every name, literal and bracket in source order, so only keywords and
    operators are ever passed over.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    def peek(self) -> int:
        """The offset of the next token."""
        return _TRIVIA.match(self.text, self.at).end()  # type: ignore[union-attr]

    def take(self, token: str) -> int:
        """Move past the next `token`, and return where it starts."""
        text, at = self.text, self.at
        is_word = token[-1].isalpha()
        while True:
            at = _TRIVIA.match(text, at).end()  # type: ignore[union-attr]
            end = at + len(token)
            if text.startswith(token, at) and not (is_word and self._joins(at, end)):
                self.at = end
                return at
            skipped = _TOKEN.match(text, at)
            if skipped is None:
                raise LookupError(f"{token!r} is not in the text after offset {self.at}")
            at = skipped.end()

    def _joins(self, start: int, end: int) -> bool:
        """Whether the match is only the start of a keyword, as `i` is of `in`."""
        return self.text[end].isalpha() and self.text[start].isalpha()
