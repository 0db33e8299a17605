"""Whether a name is well spelt, and what a misspelt one was meant to be."""

from __future__ import annotations

import keyword
from collections.abc import Iterable


def suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """The end of a sentence that rejects `word`."""
    from difflib import get_close_matches

    by_lowercase = {candidate.lower(): candidate for candidate in known}
    # Among codes that are equally close, one with the same characters in another order wins.
    close = get_close_matches(word.lower(), by_lowercase, n=30)
    close.sort(key=lambda candidate: sorted(candidate) != sorted(word.lower()))
    if close:
        return f"; did you mean {by_lowercase[close[0]]}?"
    return f"; {otherwise}" if otherwise else ""


def is_dotted_name(name: str) -> bool:
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split("."))
