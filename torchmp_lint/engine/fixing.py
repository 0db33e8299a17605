"""Applies fixes in memory, one kind at a time, and keeps only what a fresh check confirms."""

from __future__ import annotations

import ast
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ..analysis.project import Project
from ..finding import Applicability, Edit, Finding, Fix
from ..fixes import lock
from ..outcome import Change, Outcome
from ..rules.catalogue import FixKind
from ..settings import Settings
from ..source.file import SourceFile, UnreadableError
from ..source.workspace import Workspace
from . import findings, planning
from .checking import outcome
from .findings import Case, Wanted
from .planning import Proposal
from .surveying import Progress, Survey, survey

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
    cases: list[Case]


def fix(
    workspace: Workspace,
    settings: Settings,
    *,
    wanted: Wanted,
    veto: Veto,
    stories: bool,
    progress: Progress | None,
) -> Outcome:
    fixer = _Fixer(settings, wanted, veto, progress)
    state = fixer.settle(fixer.examine(workspace))
    after = state.survey.project.workspace
    pairs = (Change(path, workspace.read(path), after.read(path)) for path in sorted(fixer.edited))
    changes = tuple(change for change in pairs if change.before != change.after)
    return replace(
        outcome(state.survey, state.cases, stories=stories),
        fixed=tuple(fixer.fixed),
        changes=changes,
    )


class _Fixer:
    def __init__(
        self, settings: Settings, wanted: Wanted, veto: Veto, progress: Progress | None
    ) -> None:
        self.settings, self.wanted, self.veto, self.progress = settings, wanted, veto, progress
        self.fixed: list[Finding] = []
        self.edited: set[Path] = set()

    def examine(self, workspace: Workspace) -> _State:
        surveyed = survey(Project(workspace, self.settings), self.progress)
        return _State(surveyed, findings.cases(surveyed, self.wanted))

    def settle(self, state: _State) -> _State:
        """Fix until no fix applies, so that a second run has nothing to do."""
        for _ in range(_MAX_PASSES):
            proposals = planning.proposals(state.survey, state.cases)
            allowed = [each for each in proposals if self._allows(each)]
            batches = ([each for each in allowed if each.kind is kind] for kind in FixKind)
            following = next(
                filter(None, (self._advance(state, batch) for batch in batches if batch)), None
            )
            if following is None:
                planning.attach(proposals)
                break
            state = following
        return state

    def _allows(self, proposal: Proposal) -> bool:
        if proposal.fix is None:
            return False
        if proposal.fix.applicability is Applicability.UNSAFE and not self.settings.unsafe_fixes:
            return False
        if reason := self.veto(proposal.fix):
            proposal.note = reason
        return not reason

    def _advance(self, state: _State, batch: list[Proposal]) -> _State | None:
        together: list[Proposal] = []
        for proposal in batch:
            if not planning.conflict(each.repair for each in (*together, proposal)):
                together.append(proposal)
        for trial in [together, *([each] for each in batch if [each] != together)]:
            result = self._try(state, trial)
            if isinstance(result, _State):
                return result
            if len(trial) == 1:
                trial[0].fix, trial[0].note = None, result
        return None

    def _try(self, state: _State, trial: list[Proposal]) -> _State | str:
        """The state after these fixes, or why they are not kept."""
        workspace = state.survey.project.workspace
        by_path: dict[Path, list[Edit]] = {}
        for edit in planning.edits([each.repair for each in trial], self.settings):
            by_path.setdefault(edit.location.path, []).append(edit)
        try:
            files = [workspace.load(path).edited(edits) for path, edits in by_path.items()]
        except UnreadableError as error:
            return error.reason
        if any(_compiles(workspace.load(file.path)) and not _compiles(file) for file in files):
            return "the edited file would not compile"
        after = self.examine(workspace.with_files(files))
        cases = [case for proposal in trial for case in proposal.cases]
        if reason := _disappointment(state, after, cases, trial[0].kind):
            return reason
        self.fixed += [replace(case.finding, fix=each.fix) for each in trial for case in each.cases]
        self.edited.update(by_path)
        return after


def _tally(cases: list[Case]) -> Counter[tuple[str, Path, bool]]:
    return Counter(
        (case.rule.code, case.finding.location.path, case.finding.near_miss) for case in cases
    )


def _disappointment(before: _State, after: _State, fixed: list[Case], kind: FixKind) -> str:
    targeted = _tally(fixed)
    for key in _tally(after.cases) - (_tally(before.cases) - targeted):
        code, path, near_miss = key
        if key in targeted:
            return "a check of the edited program still shows the fault"
        if not near_miss and not (code.startswith(_MAY_UNCOVER.get(kind, ())) and code != "TMP001"):
            return f"the edited program would have {code} in {path.name}"
    remaining = (each for case in after.cases for each in case.occurrences)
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
