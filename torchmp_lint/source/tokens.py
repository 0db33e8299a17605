"""Just enough tokenising to tell code from strings and comments.

`tokenize` is much slower, and rejects syntax that is newer than the running Python.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

# A comment or a string. One that is never closed ends with its line, or with the text.
_PROSE = (
    r"#[^\n]*"
    r'|"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*(?:"""|\\?\Z)'
    r"|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*(?:'''|\\?\Z)"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
    r"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?"
)
_BRACKET = re.compile(r"[()]")
_FIELD = re.compile(r"(\{.*\})", re.DOTALL)
# A call in an f-string keeps a mark of its own, so that the text's brackets stay balanced.
_DEFUSED = str.maketrans(dict.fromkeys("\n\\)[]{}=:", "'") | {"(": "$"})


def tokens(code: str, start: int = 0) -> Iterator[re.Match[str]]:
    """The comments, strings, brackets, line ends and escaped line ends from `start` on."""
    return re.compile(_PROSE + r"|\\\n|[\n()\[\]{}]", re.DOTALL).finditer(code, start)


def masked(code: str) -> str:
    """The code at the same offsets, less comments and the strings that cannot name anything."""
    return re.sub(_PROSE, _mask, code, flags=re.DOTALL)


def _mask(match: re.Match[str]) -> str:
    text, start = match[0], match.start()
    if text[0] == "#":
        return " " * len(text)
    if text[1:-1].isidentifier():
        return text
    prefix = match.string[max(start - 2, 0) : start].lower().strip("r")
    if "{" in text and prefix.endswith(("f", "t")):
        before, *rest = _FIELD.split(text)
        return ("'" * len(before) + "".join(rest[:1]).translate(_DEFUSED)).ljust(len(text), "'")
    return "'" * len(text)


def closing_bracket(text: str, opening: int) -> int:
    """Just after the bracket that closes this one in masked code, or the end if none does."""
    depth = 0
    for bracket in _BRACKET.finditer(text, opening):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return bracket.end()
    return len(text)
