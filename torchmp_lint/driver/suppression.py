"""Decides which findings the user wants to see, and notes which suppressions that took."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..diagnostics.finding import Applicability, Finding, Fix
from ..settings.selection import EVERY_RULE, UNREADABLE_FILE, UNUSED_SUPPRESSION, Selection
from ..source.file import SourceFile, UnreadableError
from ..source.workspace import Workspace
from .projects import Project

if TYPE_CHECKING:
    from ..source.noqa import Directive, Suppressions


class FindingFilter:
    """`foreign` files are another project's to report on.

    Without `inline`, the comments that flake8 understands are left for it to apply.
    """

    def __init__(self, project: Project, foreign: frozenset[Path], *, inline: bool = True) -> None:
        self._project = project
        self._foreign = foreign
        self._inline = inline
        self._selection = Selection(project.settings)
        self._suppressions: dict[tuple[Path, bytes], Suppressions] = {}
        self._used: dict[tuple[Path, Directive], set[str]] = defaultdict(set)
        self._unreadable: set[Path] = set()

    def wanted(self, finding: Finding, source: SourceFile | None) -> bool:
        path, workspace = finding.location.path, self._project.workspace
        if finding.code == UNREADABLE_FILE:
            self._unreadable.add(path)
        covering = self._covering(finding, source) if source else []
        for directive in covering:
            self._used[path, directive].add(finding.code)
        if path not in workspace.targets:
            # A file that an import reaches but the project does not list is an excluded one.
            if path in self._foreign or path not in (*workspace.files, *self._project.closed):
                return False
        elif not self._inline and source and not source.is_notebook:
            covering = [d for d in covering if not source.code.startswith("# noqa", d.start)]
        return not covering and self._selection.includes(finding.code, path)

    def _covering(self, finding: Finding, source: SourceFile) -> list[Directive]:
        if b"noqa" not in source.data.lower():
            return []
        return self._suppressions_of(source).covering(finding.code, finding.location)

    def _suppressions_of(self, source: SourceFile) -> Suppressions:
        from ..source.noqa import Suppressions

        key = (source.path, source.data)
        if key not in self._suppressions:
            self._suppressions[key] = Suppressions(source)
        return self._suppressions[key]

    def unused_suppressions(self) -> Iterator[Finding]:
        """TMP002, once `wanted` has seen every finding of the project's own text."""
        for source in sources_naming_a_rule(self._project.workspace):
            if source.path in self._unreadable:
                continue
            suppressions = self._suppressions_of(source)
            for directive in suppressions.directives:
                codes = [c for c in directive.codes if self._is_unused(c, directive, source.path)]
                if codes and self.wanted(
                    finding := self._finding(suppressions, directive, codes), source
                ):
                    yield finding

    def _is_unused(self, prefix: str, directive: Directive, path: Path) -> bool:
        from ..rules import RULES

        codes = [code for code in RULES if code.startswith(prefix)] or [prefix]
        return (
            prefix.startswith(EVERY_RULE)
            and UNUSED_SUPPRESSION not in codes
            and all(self._selection.includes(code, path) for code in codes)
            and self._used[path, directive].isdisjoint(codes)
        )

    def _finding(self, file: Suppressions, directive: Directive, codes: list[str]) -> Finding:
        from ..rules import RULES

        listed, where = ", ".join(codes), "in this file" if directive.whole_file else "here"
        removal = (file.removal(directive, codes),)
        fix = Fix("remove the unused suppression", Applicability.SAFE, removal, needs_runtime=False)
        return Finding(
            UNUSED_SUPPRESSION,
            RULES[UNUSED_SUPPRESSION].name,
            f"this noqa names {listed}, which {'are' if codes[1:] else 'is'} not raised {where}",
            file.source.location(directive.start, directive.end),
            help=f"remove {listed} from the comment",
            fix=fix,
        )


def sources_naming_a_rule(workspace: Workspace) -> list[SourceFile]:
    """The targets that may hold a suppression of one of our rules."""
    sources = []
    for path in workspace.targets:
        try:
            data = workspace.read(path)
            if EVERY_RULE.encode() in data and b"noqa" in data.lower():
                sources.append(workspace.load(path))
        except UnreadableError:
            continue
    return sorted(sources, key=lambda source: source.path)
