"""Refuses code so deep that libcst's native parser would overflow its stack or crawl."""

from __future__ import annotations

import re
from itertools import pairwise

MAX_BRACKETS = 200  # CPython's own limit
MAX_INDENT = 1_000
MAX_CHAIN = 2_500
MAX_ELIFS = 5_000

_STRUCTURE = re.compile(
    r"""'+ | "\w+" | \\\n | ,[\d, ]* | [][(){};\n] | [-+*/%&|^@~.<>$]"""
    r"| \b(?:and|or|not|if|lambda)\b",
    re.VERBOSE,
)
_STATEMENT = re.compile(r"\n[ \t]*(?:def|class|return|raise|assert|import|while|with|try)\b")
_ELIF = re.compile(r"^[ \t]*elif\b", re.MULTILINE)
_DEEP_LINE = re.compile(rf"^[ \t]{{{MAX_INDENT}}}(?=[ \t]*\S)", re.MULTILINE)


def first_excess(code: str, *, is_valid: bool = False) -> tuple[int, str] | None:
    """The offset at which masked code passes a limit, and which limit that is.

    If the code `is_valid`, a short statement cannot, and is skipped.
    """
    if line := _DEEP_LINE.search(code):
        return line.end(), f"it is indented by more than {MAX_INDENT:,} characters"
    if code.count("elif") > MAX_ELIFS and len(elifs := list(_ELIF.finditer(code))) > MAX_ELIFS:
        return elifs[MAX_ELIFS].start(), f"it has more than {MAX_ELIFS:,} elif branches"
    starts = [each.start() for each in _STATEMENT.finditer(code if is_valid else "")]
    stretches = pairwise([0, *starts, len(code)])
    long = (each for each in stretches if not is_valid or each[1] - each[0] > MAX_CHAIN)
    return next(filter(None, (_first_in(code, *each) for each in long)), None)


def _first_in(code: str, start: int, end: int) -> tuple[int, str] | None:
    enclosing: list[int] = []
    chain = 0
    for token in _STRUCTURE.finditer(code, start, end):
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
        elif first not in "\\\n":
            chain += 1
        if chain > MAX_CHAIN:
            return token.start(), f"one expression chains more than {MAX_CHAIN:,} operations"
    return None
