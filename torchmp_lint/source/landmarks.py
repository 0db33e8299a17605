"""Just enough tokenising to tell code from strings and comments.

`tokenize` is much slower, and rejects syntax that is newer than the running Python.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

_LANDMARK = (
    r"#.*|\\\n|[\n()\[\]{}]"
    r"|'''(?:[^\\]|\\[\s\S])*?(?:'''|\Z)"
    r'|"""(?:[^\\]|\\[\s\S])*?(?:"""|\Z)'
    r"|'(?:[^\\'\n]|\\[\s\S])*'?"
    r'|"(?:[^\\"\n]|\\[\s\S])*"?'
)


def landmarks(code: str, start: int = 0) -> Iterator[re.Match[str]]:
    """The comments, strings, brackets, line ends and escaped line ends from `start` on."""
    return re.compile(_LANDMARK).finditer(code, start)
