"""Finds the files that a server starts from: gunicorn's configuration, and Celery's tasks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import NamedTuple

from .project import Index


class Service(NamedTuple):
    server: str
    """The package that runs it."""
    app: Path | None
    """The project's only file that makes an app for that server, if it has just one."""


def services(
    index: Index, suspects: Iterable[Path], wanted: Set[Path]
) -> Iterator[tuple[Path, Service]]:
    """Suspects count even if not `wanted`, since they name their modules in strings."""
    code = {path: index.modules.outline(path).code for path in suspects}
    calls = {
        path: index.gate.library_calls(text.encode(errors="replace")) for path, text in code.items()
    }
    rows = [each for each in index.gate.launchers if each.starts_from]
    for server, row in {each.package: each for each in rows}.items():
        names = {each.name for each in rows if each.package == server}
        showing = {path for path in calls if not names.isdisjoint(calls[path])}
        near = showing | (index.graph.reaching(showing) & wanted)
        if starts := _matching(index, near, row.starts_from):
            apps = _matching(index, index.workspace.files, row.makes_app)
            service = Service(server, apps[0] if len(apps) == 1 else None)
            yield from ((path, service) for path in starts)


def _matching(index: Index, paths: Iterable[Path], pattern: str) -> list[Path]:
    search = re.compile(pattern, re.MULTILINE).search
    outlines = ((path, index.modules.outline(path)) for path in sorted(paths))
    return [path for path, outline in outlines if search(outline.code) and search(outline.text)]
