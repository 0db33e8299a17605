"""Checks the projects around an editor's documents, again and again as they change."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..diagnostics.finding import Finding, Fix
from ..diagnostics.outcome import Change
from ..diagnostics.report import Report
from ..settings.selection import UNREADABLE_FILE, UNUSED_SUPPRESSION
from ..source.noqa import Suppressions
from ..source.roots import holds_installed_packages, is_crowded, project_root
from ..source.workspace import Workspace
from .cache import TIMELINES
from .projects import Project, find_projects
from .resources import Resources
from .run import Run


@dataclass(frozen=True)
class QuickFix:
    fix: Fix
    changes: tuple[Change, ...] = ()
    withheld: str = ""
    """Why there are no changes."""
    note: str = ""
    """Why it is unsafe."""


@dataclass
class Checked:
    """The findings under one root, at one moment. Fixes are planned only when asked for."""

    run: Run
    report: Report
    _trials: dict[Fix, QuickFix] = field(default_factory=dict)

    @property
    def workspace(self) -> Workspace:
        return self.run.projects[0].workspace

    def has_read(self, path: Path) -> bool:
        return any(path in each.workspace.disk.contents for each in self.run.projects)

    def quick_fix(self, finding: Finding) -> QuickFix | None:
        """It is held to what `--fix --require-runtime` would ask of it."""
        planned = self._planned.get((finding.code, finding.location))
        if planned is None or (fix := planned.fix) is None:
            return None
        run, path = self._aside, finding.location.path
        project = next((p for p in run.projects if path in p.workspace.targets), run.projects[0])
        if reason := run.objection(project, fix):
            return QuickFix(fix, withheld=reason)
        if fix not in self._trials:
            changes = run.trial(project, planned)
            reason = "" if changes else "a check of the edited program does not confirm it"
            self._trials[fix] = QuickFix(fix, changes, reason, planned.fix_note)
        return self._trials[fix]

    def suppression(self, finding: Finding) -> Change | None:
        if finding.code in (UNREADABLE_FILE, UNUSED_SUPPRESSION):
            return None
        source = self.workspace.load(finding.location.path)
        edits = Suppressions(source).additions([(finding.code, finding.location)])
        return Change(source.path, source.data, source.edited(edits).data)

    @cached_property
    def _aside(self) -> Run:
        """What is worked out for fixes stays out of the next check's way."""
        return replace(self.run, projects=list(map(_with_own_cache, self.run.projects)))

    @cached_property
    def _planned(self) -> dict[object, Finding]:
        return {(each.code, each.location): each for each in self._aside.check()}


class Session:
    def __init__(self, *, isolated: bool, resources: Resources) -> None:
        self._isolated, self._resources = isolated, resources
        self._last: dict[Path, dict[object, Workspace]] = {}

    def roots(self, documents: Mapping[Path, bytes]) -> dict[Path, dict[Path, bytes]]:
        """Each project's root, with its documents. Those with none left are forgotten."""
        by_root: dict[Path, dict[Path, bytes]] = {}
        for path, text in documents.items():
            if not any(map(holds_installed_packages, path.parents)):
                by_root.setdefault(project_root([path]), {})[path] = text
        self._last = {root: last for root, last in self._last.items() if root in by_root}
        return by_root

    def check(
        self,
        root: Path,
        documents: Mapping[Path, bytes],
        options: Mapping[str, object],
        progress: Callable[[int, int], None],
    ) -> Checked:
        """To abandon the check, `progress` may raise. The programs done so far stay known."""
        whole = [] if is_crowded(root) or not root.is_dir() else [root]
        found = find_projects(
            [*whole, *documents],
            options,
            isolated=self._isolated,
            force_exclude=True,
            contents=documents,
        )
        last = self._last.get(root, {})
        projects = [_following(each, last.get(each.settings)) for each in found]
        self._last[root] = {each.settings: each.workspace for each in projects}
        run = Run(projects, progress=progress, resources=self._resources)
        return Checked(run, run.check(plan_fixes=False))


def _with_own_cache(project: Project) -> Project:
    cache = {key: table for key, table in project.workspace.cache.items() if key != TIMELINES}
    return replace(project, workspace=replace(project.workspace, cache=cache))


def _following(project: Project, last: Workspace | None) -> Project:
    return project if last is None else replace(project, workspace=project.workspace.after(last))
