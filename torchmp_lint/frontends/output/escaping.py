"""Keeps text from a user's files from acting on a terminal or on a CI runner."""

from __future__ import annotations


def printable(text: str) -> str:
    """One line with no control character, and none of the runners' older `##[` commands."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)
    return text.replace("##[", "#\\x23[").replace("##vso[", "#\\x23vso[")


def line_start(text: str) -> str:
    """GitHub obeys any line whose first characters, after blanks, are `::`."""
    return text.replace(":", "\\x3a", 1) if text.lstrip().startswith("::") else text


def json_text(value: object) -> str:
    import json

    text = json.dumps(value, indent=2)
    return text.replace("##[", "#\\u0023[").replace("##vso[", "#\\u0023vso[") + "\n"
