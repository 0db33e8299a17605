"""Takes scopes through the engine. Nothing here prints or writes."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .finding import Edit, Finding, Fix
from .outcome import Change, Outcome
from .report import Report
from .scopes import Scope
from .selection import UNREADABLE_FILE, UNUSED_SUPPRESSION
from .sieve import Sieve, sources_naming_a_rule
from .source.file import UnreadableError


@dataclass(frozen=True)
class Run:
    scopes: Sequence[Scope]
    stories: bool = False
    progress: Callable[[int, int], None] | None = None

    def check(self, *, plan_fixes: bool = True, inline_noqa: bool = True) -> Report:
        return self._report([self._check(s, plan_fixes, inline_noqa) for s in self.scopes])

    def fix(self, *, for_disk: bool, require_runtime: bool = False) -> Report:
        """`for_disk` withholds the fixes that could not be written there."""
        outcomes: list[Outcome] = []
        for scope in self.scopes:
            current = _changed(scope, [c for outcome in outcomes for c in outcome.changes])
            outcomes.append(self._fix(current, _Veto(scope, for_disk, require_runtime)))
        return self._report(outcomes)

    def add_noqa(self) -> Report:
        """The report's `fixed` are the findings that its changes suppress."""
        from .source.noqa import Suppressions

        outcomes = []
        for scope in self.scopes:
            outcome = self._check(scope, plan_fixes=False)
            by_file: dict[Path, list[Finding]] = defaultdict(list)
            for finding in outcome.findings:
                if (
                    finding.code not in (UNREADABLE_FILE, UNUSED_SUPPRESSION)
                    and finding.location.path in scope.workspace.targets
                    and (scope.settings.strict or not finding.near_miss)
                ):
                    by_file[finding.location.path].append(finding)
            edits = [
                edit
                for path, found in by_file.items()
                for edit in Suppressions(scope.workspace.load(path)).additions(
                    (finding.code, finding.location) for finding in found
                )
            ]
            silenced = tuple(finding for found in by_file.values() for finding in found)
            left = _without(outcome.findings, silenced)
            changes = _changes(scope, edits)
            outcomes.append(replace(outcome, findings=left, fixed=silenced, changes=changes))
        return self._report(outcomes)

    def _sieve(self, scope: Scope, inline_noqa: bool = True) -> Sieve:
        others = (s.workspace.targets for s in self.scopes if s.settings is not scope.settings)
        return Sieve(scope, frozenset().union(*others), inline=inline_noqa)

    def _check(self, scope: Scope, plan_fixes: bool, inline_noqa: bool = True) -> Outcome:
        from .engine import check

        sieve = self._sieve(scope, inline_noqa)
        outcome = check(
            scope.workspace,
            scope.settings,
            wanted=sieve.wanted,
            plan_fixes=plan_fixes,
            stories=self.stories,
            progress=self.progress,
        )
        closed = [finding for finding in _closed_folders(scope) if sieve.wanted(finding, None)]
        # An analysis that was cut short may not have reached what a noqa is there for.
        unused = [] if outcome.cut_short else list(sieve.unused_suppressions())
        if unused and plan_fixes and (path := _unreadable_file(scope)):
            note = f"{path.name} cannot be read, and may be what raises it"
            unused = [replace(finding, fix=None, fix_note=note) for finding in unused]
        return replace(outcome, findings=(*outcome.findings, *closed, *unused))

    def _fix(self, scope: Scope, veto: _Veto) -> Outcome:
        from .engine import fix

        outcome = fix(
            scope.workspace,
            scope.settings,
            wanted=self._sieve(scope).wanted,
            veto=veto,
            stories=self.stories,
            progress=self.progress,
        )
        # Suppressions are judged on the fixed text, since a fix can leave one with nothing to do.
        fixed = _changed(scope, outcome.changes)
        if not scope.closed and not sources_naming_a_rule(fixed.workspace):
            return outcome
        own = [
            veto.applied_to(finding)
            for finding in self._check(fixed, plan_fixes=True).findings
            if finding.code == UNUSED_SUPPRESSION or finding.location.path in scope.closed
        ]
        # Two removals on one line could overlap, so the second waits for the next round.
        due = {(f.location.path, f.location.cell, f.location.start.row): f for f in own if f.fix}
        tidied = _changes(fixed, [edit for f in due.values() if f.fix for edit in f.fix.edits])
        if not tidied:
            return replace(outcome, findings=(*outcome.findings, *own))
        # Removing a comment can move lines, so what remains is located anew.
        last = self._fix(_changed(fixed, tidied), veto)
        return replace(
            last,
            fixed=(*outcome.fixed, *due.values(), *last.fixed),
            changes=_composed([*outcome.changes, *tidied, *last.changes]),
        )

    def _report(self, outcomes: Sequence[Outcome]) -> Report:
        findings: list[Finding] = []
        near_misses: list[Finding] = []
        for scope, outcome in zip(self.scopes, outcomes, strict=True):
            for finding in outcome.findings:
                hidden = finding.near_miss and not scope.settings.strict
                (near_misses if hidden else findings).append(finding)
        return Report(
            findings=_in_order(findings),
            fixed=_in_order(finding for outcome in outcomes for finding in outcome.fixed),
            changes=_composed(change for outcome in outcomes for change in outcome.changes),
            near_misses=_in_order(near_misses),
            files=sum(len(scope.workspace.targets) for scope in self.scopes),
            launches=sum(outcome.launches for outcome in outcomes),
            cut_short=tuple(sorted({path for outcome in outcomes for path in outcome.cut_short})),
            stories=tuple(dict.fromkeys(s for outcome in outcomes for s in outcome.stories)),
        )


@dataclass(frozen=True)
class _Veto:
    """Gives the reason, if there is one, not to apply a fix."""

    scope: Scope
    for_disk: bool
    require_runtime: bool

    def __call__(self, fix: Fix) -> str | None:
        paths = sorted({edit.location.path for edit in fix.edits})
        for path in paths:
            folder = os.path.dirname(os.path.realpath(path))
            if self.for_disk and not (os.access(path, os.W_OK) and os.access(folder, os.W_OK)):
                return f"{path.name} or its folder is read-only"
        if self.require_runtime and fix.needs_runtime:
            from .runtime_access import missing_step

            if step := missing_step(self.scope, paths):
                return f"the project does not provide {self.scope.settings.runtime_module}: {step}"
        return None

    def applied_to(self, finding: Finding) -> Finding:
        reason = finding.fix and self(finding.fix)
        return replace(finding, fix=None, fix_note=reason) if reason else finding


def _unreadable_file(scope: Scope) -> Path | None:
    """One that matters to any program of the project, whether or not it is a target."""
    from .engine import check

    outcome = check(
        scope.workspace.retargeted(scope.workspace.files),
        scope.settings,
        wanted=lambda finding, _: finding.code == UNREADABLE_FILE,
        plan_fixes=False,
    )
    return next((finding.location.path for finding in outcome.findings), None)


def _closed_folders(scope: Scope) -> Iterator[Finding]:
    for folder in scope.closed:
        from .rules import RULES

        error = UnreadableError.at(folder, "this folder cannot be listed, so it is not checked")
        yield Finding(UNREADABLE_FILE, RULES[UNREADABLE_FILE].name, error.reason, error.location)


def _changed(scope: Scope, changes: Sequence[Change]) -> Scope:
    if not changes:
        return scope
    contents = {change.path: change.after for change in changes}
    return replace(scope, workspace=scope.workspace.with_contents(contents))


def _changes(scope: Scope, edits: Iterable[Edit]) -> tuple[Change, ...]:
    by_file: dict[Path, list[Edit]] = defaultdict(list)
    for edit in edits:
        by_file[edit.location.path].append(edit)
    sources = map(scope.workspace.load, by_file)
    return tuple(Change(s.path, s.data, s.edited(by_file[s.path]).data) for s in sources)


def _composed(changes: Iterable[Change]) -> tuple[Change, ...]:
    """One change a file, from its first text to its last."""
    by_file: dict[Path, Change] = {}
    for change in changes:
        by_file[change.path] = replace(by_file.get(change.path, change), after=change.after)
    return tuple(by_file[path] for path in sorted(by_file))


def _without(findings: Iterable[Finding], gone: Iterable[Finding]) -> tuple[Finding, ...]:
    dropped = set(gone)
    return tuple(finding for finding in findings if finding not in dropped)


def _in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    def place(finding: Finding) -> tuple[object, ...]:
        at = finding.location
        return at.path, at.cell or 0, at.start, finding.code

    return tuple(sorted(dict.fromkeys(findings), key=place))
