"""Refuses code so deep that libcst's native parser would overflow its stack or crawl."""

from __future__ import annotations

import re

MAX_BRACKETS = 200  # CPython's own limit
MAX_INDENT = 1_000
MAX_CHAIN = 2_500
MAX_ELIFS = 5_000

_STRING = r"""
    \"\"\"(?:[^"\\]|\\.|"(?!""))*\"\"\" | '''(?:[^'\\]|\\.|'(?!''))*'''
    | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*'
"""
_STRUCTURE = re.compile(
    rf"{_STRING} | \#[^\n]* | \\\n | [][(){{}},;\n] | [-+*/%&|^@~.<>]"
    r"| \b(?:and|or|not|if|lambda)\b",
    re.VERBOSE | re.DOTALL,
)
_ELIF = re.compile(r"^[ \t]*elif\b", re.MULTILINE)
_DEEP_LINE = re.compile(rf"^[ \t]{{{MAX_INDENT}}}", re.MULTILINE)


def first_excess(code: str) -> tuple[int, str] | None:
    """The offset at which the code passes a limit, and which limit that is."""
    if line := _DEEP_LINE.search(code):
        return line.end(), f"it is indented by more than {MAX_INDENT:,} characters"
    if code.count("elif") > MAX_ELIFS and len(elifs := list(_ELIF.finditer(code))) > MAX_ELIFS:
        return elifs[MAX_ELIFS].start(), f"it has more than {MAX_ELIFS:,} elif branches"
    enclosing: list[int] = []
    chain = 0
    for token in _STRUCTURE.finditer(code):
        first = code[token.start()]
        if first in "([{":
            chain += 1
            enclosing.append(chain)
            if len(enclosing) > MAX_BRACKETS:
                return token.start(), f"it nests more than {MAX_BRACKETS} brackets"
        elif first in ")]}":
            chain = enclosing.pop() if enclosing else 0
        elif first in ",;" or (first == "\n" and not enclosing):
            chain = enclosing[-1] if enclosing else 0
        elif first not in "#\\\n":
            chain += 1
        if chain > MAX_CHAIN:
            return token.start(), f"one expression chains more than {MAX_CHAIN:,} operations"
    return None
