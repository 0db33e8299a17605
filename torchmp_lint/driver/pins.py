"""Findings that rest on what the project's pinned release of Lightning does not do."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ..diagnostics.finding import Finding
from ..index.project import Index
from ..source.discovery import files_named
from ..source.errors import UnreadableError

_Release = tuple[int, int]
_LISTS = re.compile(r"requirements.*\.txt|env.*\.ya?ml|pyproject\.toml|setup\.(?:py|cfg)")
_PIN = re.compile(
    r"""(?im)^[^#\n]*?(?<![\w-])(?:pytorch[-_])?lightning(?:\[[\w,-]*\])? *==? *["']?(\d+)\.(\d+)"""
)


class _Difference(NamedTuple):
    message: str
    """A part of the message of the findings that it bears on."""
    first: _Release
    last: _Release
    what: str
    call: str = ""
    """A part of some call in their traces."""

    def bears_on(self, finding: Finding) -> bool:
        calls = (each.text for step in finding.trace for each in step.calls)
        return self.message in finding.message and any(self.call in each for each in calls)


_DIFFERENCES = (
    _Difference(
        "is set only on rank 0", (0, 0), (0, 7), "runs `prepare_data` for all ranks", ".fit("
    ),
    _Difference("with `sync_dist=True`", (1, 4), (1, 4), "may sync only at the epoch's end"),
    _Difference("`save_checkpoint`", (0, 0), (2, 0), "has no barrier there"),
)


class Pins:
    def __init__(self, index: Index) -> None:
        self._index = index

    def reason_to_doubt(self, finding: Finding) -> str:
        for each in _DIFFERENCES:
            pins = self._pins if each.bears_on(finding) else []
            if pins and all(each.first <= pin <= each.last for pin in pins):
                return f"but the pinned Lightning {pins[-1][0]}.{pins[-1][1]} {each.what}"
        return ""

    @cached_property
    def _pins(self) -> list[_Release]:
        workspace, found = self._index.workspace, set()
        for path in files_named(workspace.root, self._index.settings, _LISTS.fullmatch):
            with suppress(UnreadableError):
                data = workspace.read(path)
                found.update(_PIN.findall(data.decode(json.detect_encoding(data), "replace")))
        return sorted((int(major), int(minor)) for major, minor in found)
