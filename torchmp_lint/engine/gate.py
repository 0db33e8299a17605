"""Tells from a project's bytes whether it can start a process, before any analysis is imported."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ..knowledge.launch_words import LAUNCH_WORDS
from ..shortcuts import Shortcut
from ..source.file import UnreadableError
from ..source.workspace import Workspace


def is_idle(workspace: Workspace) -> bool:
    return Shortcut.GATE in workspace.shortcuts and next(suspects(workspace), None) is None


def suspects(workspace: Workspace) -> Iterator[Path]:
    """The files that hold a launch word, or cannot be read."""
    for path in workspace.files:
        try:
            if any(map(workspace.read(path).__contains__, LAUNCH_WORDS)):
                yield path
        except UnreadableError:
            yield path
