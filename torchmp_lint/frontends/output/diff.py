"""Changes as a unified diff."""

from __future__ import annotations

import difflib
import io
import os
from collections.abc import Iterable, Iterator

from ...diagnostics.outcome import Change
from .escaping import printable
from .terminal import Line, Terminal
from .words import file_name

_STYLES = {b"---": "bold", b"+++": "bold", b"-": "red", b"+": "green", b"@": "cyan"}


def write_diff(changes: Iterable[Change], terminal: Terminal) -> None:
    """Byte for byte, as `patch -p0` needs it, unless a terminal or a CI runner is reading."""
    lines = [line for change in changes for line in _diff(change)]
    if terminal.colour or terminal.stream.isatty() or os.environ.get("GITHUB_ACTIONS"):
        terminal.lines(map(_styled, lines))
    else:
        terminal.data(b"".join(lines))


def _diff(change: Change) -> Iterator[bytes]:
    name = printable(file_name(change.path)).encode()
    # Without the tab, patch takes a name to end at its first space.
    name += b"\t" * (b" " in name)
    before, after = (io.BytesIO(data).readlines() for data in (change.before, change.after))
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, name, name):
        yield from (
            [line] if line.endswith(b"\n") else [line + b"\n", b"\\ No newline at end of file\n"]
        )


def _styled(line: bytes) -> Line:
    style = next((style for start, style in _STYLES.items() if line.startswith(start)), "")
    return [(line.decode("utf-8", "backslashreplace").rstrip("\r\n"), style)]
