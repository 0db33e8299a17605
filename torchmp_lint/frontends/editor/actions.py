"""The quick fixes that are offered for a finding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from lsprotocol import types as lsp

from ...diagnostics.finding import Applicability, Finding
from ...diagnostics.outcome import Change
from ...driver.session import Checked, QuickFix
from ...source.disk import Disk
from ...source.errors import UnreadableError
from ...source.file import is_notebook
from ..output.escaping import printable
from .translation import Translator


@dataclass(frozen=True)
class Actions:
    checked: Checked
    translator: Translator
    takes_versions: bool
    shows_disabled: bool

    def offered(self, finding: Finding) -> Iterator[lsp.CodeAction]:
        if (quick := self.checked.quick_fix(finding)) is not None:
            action = self._fix(finding, quick)
            if action.disabled is None or self.shows_disabled:
                yield action
        if (change := self.checked.suppression(finding)) is not None:
            action = self._action(finding, "suppress here")
            action.edit = self.translator.edit([change], versioned=self.takes_versions)
            yield action

    def _fix(self, finding: Finding, quick: QuickFix) -> lsp.CodeAction:
        is_safe = quick.fix.applicability is Applicability.SAFE
        doubt = "" if is_safe else f" (unsafe: {quick.note})"
        action = self._action(finding, quick.fix.message + doubt)
        if reason := quick.withheld or next(filter(None, map(self._obstacle, quick.changes)), ""):
            action.disabled = lsp.CodeActionDisabled(printable(reason))
        else:
            action.edit = self.translator.edit(quick.changes, versioned=self.takes_versions)
            action.is_preferred = is_safe
        return action

    def _action(self, finding: Finding, title: str) -> lsp.CodeAction:
        return lsp.CodeAction(
            printable(f"{finding.code}: {title}"),
            kind=lsp.CodeActionKind.QuickFix,
            diagnostics=[self.translator.diagnostic(finding)],
        )

    def _obstacle(self, change: Change) -> str:
        if is_notebook(change.path):
            return f"it edits the notebook {change.path.name}: run `torchmp-lint --fix`"
        if change.path in self.checked.workspace.overlays:
            return ""
        # Not every editor tells of changes to the files that it does not have open.
        try:
            is_same = Disk().read(change.path) == change.before
        except UnreadableError:
            is_same = False
        return "" if is_same else f"{change.path.name} has changed since it was checked"
