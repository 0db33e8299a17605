"""The flake8 plugin.

flake8 asks about one file at a time, while a finding takes the whole program. So everything
that flake8 was given is checked once, before its workers start, and they answer from that.
"""

from __future__ import annotations

import gc
import json
import os
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from ..diagnostics.errors import UsageError
from ..diagnostics.finding import Finding, Location
from ..driver.projects import Project, find_projects
from ..driver.resources import Resources
from ..driver.run import Run
from ..settings.paths import absolute
from ..settings.selection import UNREADABLE_FILE
from ..source.file import UnreadableError, is_notebook
from ..source.script import encoded
from ..source.text import normalised
from . import handover
from .output.crash import crash_message
from .output.escaping import printable
from .output.words import one_line, row_name


class _Message(NamedTuple):
    row: int
    column: int
    text: str


_Messages = Mapping[Path, Sequence[_Message]]


class Plugin:
    _saved: _Messages = MappingProxyType({})
    """About the files as they are on disk."""

    # flake8 knows a plugin that checks whole files by its parameter `tree`.
    def __init__(self, tree: object, lines: list[str], filename: str, options: Namespace) -> None:
        self._text = "".join(lines)
        self._path = absolute(filename)
        self._given = _given(options)
        self._resources = _resources(options)
        self._piped = "-" in options.filenames and filename == options.stdin_display_name

    @staticmethod
    def parse_options(options: Namespace) -> None:
        """Runs before any worker starts: the only time at which failing is safe."""
        _projects.cache_clear()
        try:
            _projects(_given(options))
            if "-" in options.filenames:
                path = absolute(options.stdin_display_name)
                find_projects([path], {}, contents={path: b""})
        except UsageError as error:
            print(f"torchmp-lint: error: {printable(str(error))}", file=sys.stderr)
            raise SystemExit(2) from None
        Plugin._saved = _saved_messages(_given(options), _resources(options))
        gc.freeze()  # Or flake8 and each of its workers would sweep the analysis's many objects.

    def run(self) -> Iterator[tuple[int, int, str, type[Plugin]]]:
        for message in self._messages():
            yield (*message, Plugin)

    def _messages(self) -> Sequence[_Message]:
        if not self._piped:
            project = next(
                (s for s in _projects(self._given) if self._path in s.workspace.targets), None
            )
            if project is None:
                return []
            if self._is_saved(project):
                return self._saved.get(self._path, [])
        projects = find_projects([self._path], {}, contents={self._path: encoded(self._text)})
        return _messages(projects, self._resources).get(self._path, [])

    def _is_saved(self, project: Project) -> bool:
        workspace = project.workspace
        try:
            return workspace.read(self._path) == self._text.encode(
                "utf-8", "replace"
            ) or workspace.load(self._path).code == normalised(self._text)
        except UnreadableError:
            return True  # flake8 guessed at its text; the command would not.


def _given(options: Namespace) -> tuple[Path, ...]:
    """flake8 reports the paths that do not exist."""
    names = options.filenames or ["."]
    return tuple(absolute(name) for name in names if name != "-" and os.path.lexists(name))


@lru_cache(maxsize=1)
def _projects(paths: tuple[Path, ...]) -> list[Project]:
    return find_projects(paths, {})


def _resources(options: Namespace) -> Resources:
    return Resources.usual(None if options.jobs.is_auto else max(options.jobs.n_jobs, 1))


def _saved_messages(paths: tuple[Path, ...], resources: Resources) -> _Messages:
    """A worker that is not forked parses flake8's options again, and so comes here too."""
    question = list(map(str, paths))
    asked, answer = json.loads(handover.left_by_parent() or "[null, null]")
    if asked == question:
        return {Path(name): [_Message(*each) for each in found] for name, found in answer.items()}
    messages = _messages(_projects(paths), resources)
    answer = {str(path): found for path, found in messages.items()}
    handover.leave_for_children(json.dumps([question, answer]))
    return messages


def _messages(projects: Sequence[Project], resources: Resources) -> _Messages:
    # flake8 cannot read notebooks, so a finding in one has to be shown elsewhere too.
    visible = {p for project in projects for p in project.workspace.targets if not is_notebook(p)}
    try:
        report = Run(projects, resources=resources).check(plan_fixes=False, inline_noqa=False)
    except Exception as error:  # One that escaped would end flake8's other checks as well.
        crash = _Message(1, 0, printable(f"{UNREADABLE_FILE} {crash_message(error)}"))
        culprits = visible & {getattr(error, "path", None)}
        return {path: [crash] for path in culprits or sorted(visible)[:1]}
    messages = defaultdict(list)
    for finding in report:
        if at := _anchor(finding, visible):
            home = "" if at == finding.location else f"at {row_name(finding.location)}: "
            text = printable(f"{finding.code} {home}{finding.severity.value}: {one_line(finding)}")
            messages[at.path].append(_Message(at.start.row, at.start.column - 1, text))
    return messages


def _anchor(finding: Finding, visible: set[Path]) -> Location | None:
    """The finding's own line if flake8 checks that file, else the last such line of its trace."""
    trace = [call.location for step in finding.trace for call in step.calls]
    return next((at for at in (finding.location, *reversed(trace)) if at.path in visible), None)
