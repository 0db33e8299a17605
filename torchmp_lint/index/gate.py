"""Tells from a file's bytes whether it can start a process. It imports nothing of the analysis."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from ..settings.launchers import Launcher
from ..settings.schema import RUNTIME, Settings
from ..source.errors import UnreadableError
from ..source.workspace import Workspace

_Clause = tuple[bytes, ...]
"""Words that a file has to hold all of."""

_START_METHOD_CALLS = frozenset({"set_start_method", "get_context"})
# With these, a launcher may be named only in a configuration file.
_CONFIGURED = (b"hydra", b"instantiate")
# Nearly every project names these, so a launcher of theirs is known by its own name.
_COMMON_PACKAGES = ("torch", "concurrent")


class Gate:
    """All that it knows comes from the launchers' rows."""

    def __init__(self, built_in: Sequence[Launcher], settings: Settings) -> None:
        self.launchers = (*built_in, *settings.launchers)
        self.packages = frozenset(each.call.partition(".")[0] for each in self.launchers)
        common = self._common = [*filter(_is_common, built_in), *settings.launchers]
        self._rare: dict[str, set[str]] = {}
        """The calls of other libraries, by a word that a file which uses them holds."""
        for each in self.launchers:
            for sign in () if each in common else each.signs or (each.package,):
                self._rare.setdefault(sign, set()).add(each.name)
        self._by_keyword = {
            (each.package, each.name) for each in built_in if each.workers in each.signs
        }
        """The calls whose only sign is the keyword of their count, which `**options` can hide."""
        self.library_calls = cache(self._library_calls)
        self.calls = frozenset(each.name for each in common)
        """The last names of the calls that may launch in any file."""
        self.names = self.calls | _START_METHOD_CALLS
        """A program that uses none of these, nor `library_calls`, has nothing to report."""
        own = (
            _words(f"{kind} {each.name}")
            for each in settings.launchers
            for kind in ("def", "class")
        )
        rows = (clause for each in common for clause in _clauses(each))
        apps = (_words(word) for each in built_in for word in each.apps)
        self._clauses = dict.fromkeys([*rows, *own, *apps, _words(RUNTIME), _CONFIGURED])

    def is_suspect(self, workspace: Workspace, path: Path) -> bool:
        """Whether the file may name a launcher, or cannot be read."""
        try:
            data = workspace.read(path)
            if path.suffix == ".ipynb" and self._may_name_launcher(data):
                # The text of its pictures holds most short words.
                data = workspace.load(path).code.encode(errors="replace")
        except UnreadableError:
            return True
        return self._may_name_launcher(data)

    def _may_name_launcher(self, data: bytes) -> bool:
        return _holds(data, self._clauses) or bool(self.library_calls(data))

    def calls_in(self, code: str) -> frozenset[str]:
        """Those of `calls` that can be launches in a suspect, or in a file that imports one."""
        data = code.encode(errors="replace")
        return self.library_calls(data) | {
            each.name
            for each in self._common
            if not _is_in_general_module(each) or _holds(data, _clauses(each))
        }

    def _library_calls(self, data: bytes) -> frozenset[str]:
        """Names such as `Trainer` and `map` say nothing, except in a file that shows a library."""
        found: set[str] = set()
        for sign, names in self._rare.items():
            if sign.encode() in data and _pattern(sign).search(data):
                found.update(name for name in names if name.encode() in data)
        for package, name in self._by_keyword:
            if package.encode() in data and _unpacking(name).search(data):
                found.add(name)
        return frozenset(found)


@cache
def _unpacking(name: str) -> re.Pattern[bytes]:
    """A call that is given `**options`, after arguments with at most one level of parentheses."""
    return re.compile(rf"{name}\((?:[^()]|\([^()]*\)){{0,999}},\s*\*\*".encode())


@cache
def _pattern(sign: str) -> re.Pattern[bytes]:
    """The `ray` of `ray.remote` and the `lightning` of `pytorch_lightning`, but not of `array`."""
    return re.compile(rf"{sign}(?<![a-zA-Z]{sign})(?![a-z])".encode())


def _is_common(launcher: Launcher) -> bool:
    return launcher.package == "torch" or launcher.package in sys.stdlib_module_names


def _holds(data: bytes, clauses: Iterable[_Clause]) -> bool:
    return any(all(word in data for word in clause) for clause in clauses)


def _words(*words: str) -> _Clause:
    return tuple(word.encode() for word in words)


def _is_in_general_module(launcher: Launcher) -> bool:
    """As `os.fork` is: neither the module's name nor its own says much alone."""
    package = launcher.call.partition(".")[0]
    return package in sys.stdlib_module_names and package not in ("multiprocessing", "concurrent")


def _clauses(launcher: Launcher) -> list[_Clause]:
    package, name = launcher.call.partition(".")[0], launcher.name
    if _is_in_general_module(launcher):
        by_name = _words(f"from {package} import", name)
        return [_words(launcher.call), by_name, _words(f"import {package} as", f".{name}")]
    return [_words(name if package in _COMMON_PACKAGES else package)]
