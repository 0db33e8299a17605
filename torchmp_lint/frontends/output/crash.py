"""What is said when the linter itself fails."""

from __future__ import annotations

import sys

from ...diagnostics.outcome import InternalError
from ...diagnostics.version import __version__
from .words import file_name


def crash_message(error: BaseException) -> str:
    where = f" while checking {file_name(error.path)}" if isinstance(error, InternalError) else ""
    cause = error.__cause__ or error
    return (
        f"internal error{where}: {cause!r}. This is a bug in torchmp-lint {__version__}"
        f" (Python {sys.version.split()[0]}), and the check is incomplete."
        " Please report it, with the file if you can."
    )
