"""Applies fixes in memory, one kind at a time, and keeps only what a fresh check confirms."""

from __future__ import annotations

import ast
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ..diagnostics.finding import Applicability, Edit, Finding, Fix
from ..diagnostics.outcome import Change, Outcome
from ..fixes import lock
from ..rules.catalogue import FixKind
from ..settings.schema import Settings
from ..source.file import SourceFile, UnreadableError
from ..source.workspace import Workspace
from . import findings, planning
from .checking import outcome
from .findings import Merged, Wanted
from .indexing import index_of
from .planning import PlannedFix
from .resources import Resources
from .scheduling import Progress, Survey, survey

Veto = Callable[[Fix], str | None]

_MAX_PASSES = 100
_SHARING_FAULTS = ("TMP103", "TMP104", "TMP301", "TMP302", "TMP306")
# What a fix is expected to bring to light, for a later pass to deal with.
_MAY_UNCOVER = {
    FixKind.CONTEXT: ("TMP401",),
    FixKind.COMMA: ("TMP",),
    FixKind.SHARE_MEMORY: _SHARING_FAULTS,
    FixKind.KEEP_SHARING: _SHARING_FAULTS,
}


@dataclass
class _State:
    survey: Survey
    found: list[Merged]


def fix(
    workspace: Workspace,
    settings: Settings,
    *,
    wanted: Wanted,
    veto: Veto,
    only: Fix | None,
    traces: bool,
    progress: Progress | None,
    resources: Resources,
) -> Outcome:
    """With `only`, that one fix is tried, whether or not it is safe."""
    fixer = _Fixer(settings, wanted, veto, traces, progress, resources)
    state = fixer.examine(workspace)
    state = fixer.settle(state) if only is None else fixer.apply(state, only)
    after = state.survey.index.workspace
    pairs = (Change(path, workspace.read(path), after.read(path)) for path in sorted(fixer.edited))
    changes = tuple(change for change in pairs if change.before != change.after)
    return replace(
        outcome(state.survey, state.found),
        fixed=tuple(fixer.fixed),
        changes=changes,
    )


class _Fixer:
    def __init__(
        self,
        settings: Settings,
        wanted: Wanted,
        veto: Veto,
        traces: bool,
        progress: Progress | None,
        resources: Resources,
    ) -> None:
        self.settings, self.wanted, self.veto, self.progress = settings, wanted, veto, progress
        self.traces, self.resources = traces, resources
        self.fixed: list[Finding] = []
        self.edited: set[Path] = set()

    def examine(self, workspace: Workspace) -> _State:
        surveyed = survey(
            index_of(workspace, self.settings),
            traces=self.traces,
            for_fixes=True,
            progress=self.progress,
            resources=self.resources,
        )
        return _State(surveyed, findings.merged(surveyed, self.wanted))

    def settle(self, state: _State) -> _State:
        """Fix until no fix applies, so that a second run has nothing to do."""
        for _ in range(_MAX_PASSES):
            candidates = planning.planned_fixes(state.survey, state.found)
            allowed = [each for each in candidates if self._allows(each)]
            batches = ([each for each in allowed if each.kind is kind] for kind in FixKind)
            following = next(
                filter(None, (self._advance(state, batch) for batch in batches if batch)), None
            )
            if following is None:
                planning.attach(candidates)
                break
            state = following
        return state

    def apply(self, state: _State, fix: Fix) -> _State:
        candidates = planning.planned_fixes(state.survey, state.found)
        chosen = [each for each in candidates if each.fix == fix]
        return (self._advance(state, chosen) if chosen else None) or state

    def _allows(self, planned: PlannedFix) -> bool:
        if planned.fix is None:
            return False
        if planned.fix.applicability is Applicability.UNSAFE and not self.settings.unsafe_fixes:
            return False
        if reason := self.veto(planned.fix):
            planned.note = reason
        return not reason

    def _advance(self, state: _State, batch: list[PlannedFix]) -> _State | None:
        together: list[PlannedFix] = []
        for planned in batch:
            if not planning.conflict(each.plan for each in (*together, planned)):
                together.append(planned)
        for trial in [together, *([each] for each in batch if [each] != together)]:
            result = self._try(state, trial)
            if isinstance(result, _State):
                return result
            if len(trial) == 1:
                trial[0].fix, trial[0].note = None, result
        return None

    def _try(self, state: _State, trial: list[PlannedFix]) -> _State | str:
        """The state after these fixes, or why they are not kept."""
        workspace = state.survey.index.workspace
        by_path: dict[Path, list[Edit]] = {}
        for edit in planning.edits([each.plan for each in trial], state.survey.index):
            by_path.setdefault(edit.location.path, []).append(edit)
        try:
            files = [workspace.load(path).edited(edits) for path, edits in by_path.items()]
        except UnreadableError as error:
            return error.reason
        if any(_compiles(workspace.load(file.path)) and not _compiles(file) for file in files):
            return "the edited file would not compile"
        after = self.examine(workspace.with_files(files))
        found = [merged for planned in trial for merged in planned.found]
        if reason := _regression(state, after, found, trial[0].kind):
            return reason
        self.fixed += [
            replace(merged.finding, fix=each.fix) for each in trial for merged in each.found
        ]
        self.edited.update(by_path)
        return after


def _tally(found: list[Merged]) -> Counter[tuple[str, Path, bool]]:
    return Counter(
        (merged.rule.code, merged.finding.location.path, merged.finding.near_miss)
        for merged in found
    )


def _regression(before: _State, after: _State, fixed: list[Merged], kind: FixKind) -> str:
    targeted = _tally(fixed)
    for key in _tally(after.found) - (_tally(before.found) - targeted):
        code, path, near_miss = key
        if key in targeted:
            return "a check of the edited program still shows the fault"
        if not near_miss and not (code.startswith(_MAY_UNCOVER.get(kind, ())) and code != "TMP001"):
            return f"the edited program would have {code} in {path.name}"
    remaining = (
        each
        for merged in after.found
        if merged.rule.fix == FixKind.SHARE_CUDA
        for each in planning.occurrences(after.survey, merged)
    )
    if kind is FixKind.LOCK and any(lock.covers_bare_cuda(*each) for each in remaining):
        return "the runtime can lock CUDA tensors only once `share_cuda` has sent them (TMP401)"
    return ""


def _compiles(file: SourceFile) -> bool:
    """Python is stricter than libcst about indentation and scopes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(file.code, file.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return False
    return True
