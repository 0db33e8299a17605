"""The two rules that are about the linter's input, and need no Timeline."""

from __future__ import annotations

from ..syntax import limits
from .catalogue import REGISTERED, Rule

UNREADABLE = REGISTERED["TMP001"] = Rule(
    "TMP001",
    "unreadable-file",
    f"""\
A file that may matter cannot be read, decoded or parsed, or is past a limit.

The file is left out and the rest is still checked, so findings that depend on it are missing. A
file may matter if it can start a process, imports one that can, or is imported by such a program.

## Limits

A file may hold 4 MiB of code, {limits.MAX_BRACKETS} nested brackets, {limits.MAX_CHAIN:,} chained \
operations in one expression
and {limits.MAX_ELIFS:,} `elif` branches.""",
)

REGISTERED["TMP002"] = Rule(
    "TMP002",
    "unused-suppression",
    """\
A `noqa` comment names a TMP code that is selected, and not raised on that line.

A suppression that has outlived its finding would hide the next one.

## Example

```python
optimizer.zero_grad()  # noqa: TMP301
```

## Use instead

```python
optimizer.zero_grad()
```""",
    fix="remove it",
)
