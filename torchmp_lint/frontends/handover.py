"""Passes text from flake8's main process to workers that, not being forked, inherit no memory."""

from __future__ import annotations

import atexit
import multiprocessing
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

_VARIABLE = "_TORCHMP_LINT_HANDOVER"


def leave_for_children(text: str) -> None:
    # Without a temporary folder, each of them has to work the text out for itself.
    with suppress(OSError):
        _file_of(os.getpid()).write_text(text, "utf-8")


def left_by_parent() -> str | None:
    owner, _, name = os.environ.get(_VARIABLE, "").partition(":")
    parent = multiprocessing.parent_process()
    if parent is not None and owner == str(parent.pid):
        with suppress(OSError):
            return Path(name).read_text("utf-8")
    return None


@cache
def _file_of(pid: int) -> Path:
    """One for all the runs of a process, since a fork server keeps its first environment."""
    descriptor, name = tempfile.mkstemp(prefix="torchmp-lint-")
    os.close(descriptor)
    atexit.register(Path(name).unlink, missing_ok=True)
    os.environ[_VARIABLE] = f"{pid}:{name}"
    return Path(name)
