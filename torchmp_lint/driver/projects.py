"""Splits the paths of a run into projects: the files that share a project and its settings."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..diagnostics.errors import UsageError
from ..settings.paths import absolute
from ..settings.pyproject import Config, Configs
from ..settings.schema import Settings
from ..settings.validation import settings_for
from ..source.discovery import discover
from ..source.roots import project_root
from ..source.workspace import Workspace


@dataclass(frozen=True)
class Project:
    workspace: Workspace
    settings: Settings
    closed: tuple[Path, ...] = ()
    """Folders that should have been searched, and could not be."""


def find_projects(
    paths: Iterable[str | os.PathLike[str]],
    options: Mapping[str, object],
    *,
    isolated: bool = False,
    force_exclude: bool = False,
    contents: Mapping[Path, bytes] | None = None,
) -> list[Project]:
    """`contents` stand in for files on disk, which then need not exist."""
    contents = contents or {}
    configs = Configs()
    root_of = cache(lambda folder: project_root([Path(folder)]))

    def config_of(folder: str) -> Config | None:
        return None if isolated else configs.nearest(folder)

    groups: dict[tuple[Config | None, Path], list[Path]] = defaultdict(list)
    for given in paths:
        path = absolute(given)
        if path not in contents and not os.path.lexists(given):
            raise UsageError(f"{os.fspath(given)}: no such file or folder")
        folder = str(path if os.path.isdir(path) else path.parent)
        groups[config_of(folder), root_of(folder)].append(path)

    claimed: set[Path] = set()

    def projects(
        config: Config | None, root: Path, named: list[Path], force: bool
    ) -> Iterator[Project]:
        settings = settings_for(config, options, root, rule_names)
        listing = discover(named, settings, root=root, force_exclude=force)
        by_config: dict[Config | None, list[Path]] = defaultdict(list)
        for target in listing.targets - claimed:
            by_config[config_of(os.path.dirname(target))].append(target)
        own = frozenset(by_config.pop(config, ()))
        claimed.update(own)
        workspace = Workspace(
            root,
            own,
            listing.files,
            contents,
            layout=listing.layout,
            configuration=listing.configuration,
        )
        yield Project(workspace, settings, listing.closed)
        for nested, targets in sorted(by_config.items(), key=lambda group: min(group[1])):
            yield from projects(nested, root, targets, True)

    return [
        project
        for (config, root), named in groups.items()
        for project in projects(config, root, named, force_exclude)
    ]


def rule_names() -> dict[str, str]:
    from ..rules import RULES

    return {rule.name: code for code, rule in RULES.items()}
