"""Puts findings and changes in the protocol's terms."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from lsprotocol import types as lsp
from pygls.workspace import PositionCodec, TextDocument

from ...diagnostics.finding import Finding, Location, Position, Severity
from ...diagnostics.outcome import Change
from ...source.errors import UnreadableError
from ...source.script import PythonFile
from ...source.workspace import Workspace
from ..output.escaping import printable
from ..output.words import advice, headline

SOURCE = "torchmp-lint"
# Not `str.splitlines`: the protocol knows only these line ends.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Translator:
    def __init__(
        self, workspace: Workspace, documents: Mapping[Path, TextDocument], codec: PositionCodec
    ) -> None:
        self._workspace, self._codec = workspace, codec
        self._uris = {path: each.uri for path, each in documents.items()}
        self._versions = {path: each.version for path, each in documents.items()}
        self._lines = cache(self._lines_of)

    def uri(self, path: Path) -> str:
        """An open file keeps the client's own spelling."""
        return self._uris.get(path) or path.as_uri()

    def range(self, at: Location) -> lsp.Range:
        return lsp.Range(self._position(at.path, at.start), self._position(at.path, at.end))

    def diagnostic(self, finding: Finding) -> lsp.Diagnostic:
        is_error = finding.severity is Severity.ERROR
        lines = [headline(finding), *(f"{label}: {text}" for label, text in advice(finding))]
        return lsp.Diagnostic(
            self.range(finding.location),
            message="\n".join(map(printable, lines)),
            severity=lsp.DiagnosticSeverity.Error if is_error else lsp.DiagnosticSeverity.Warning,
            code=finding.code,
            source=SOURCE,
            related_information=list(self._trace(finding)),
        )

    def edit(self, changes: Sequence[Change], *, versioned: bool) -> lsp.WorkspaceEdit:
        edits = {each.path: list(self._line_edits(each)) for each in changes}
        if not versioned:
            return lsp.WorkspaceEdit(changes={self.uri(path): own for path, own in edits.items()})
        name = lsp.OptionalVersionedTextDocumentIdentifier
        return lsp.WorkspaceEdit(
            document_changes=[
                lsp.TextDocumentEdit(name(self.uri(path), self._versions.get(path)), own)
                for path, own in edits.items()
            ]
        )

    def _trace(self, finding: Finding) -> Iterator[lsp.DiagnosticRelatedInformation]:
        for step in finding.trace:
            for call in step.calls:
                if call.location.cell is None:
                    note = step.note if call is step.calls[-1] else ""
                    place = lsp.Location(self.uri(call.location.path), self.range(call.location))
                    message = printable(f"{step.role}: {note or call.text}")
                    yield lsp.DiagnosticRelatedInformation(place, message)

    def _line_edits(self, change: Change) -> Iterator[lsp.TextEdit]:
        old, new = (_split(change.path, data) for data in (change.before, change.after))

        def start_of(row: int) -> lsp.Position:
            if row == len(old) and old and not old[-1].endswith(("\r", "\n")):
                return lsp.Position(row - 1, self._codec.client_num_units(old[-1]))
            return lsp.Position(row, 0)

        for tag, first, last, start, end in SequenceMatcher(None, old, new).get_opcodes():
            if tag != "equal":
                replaced = lsp.Range(start_of(first), start_of(last))
                yield lsp.TextEdit(replaced, "".join(new[start:end]))

    def _position(self, path: Path, at: Position) -> lsp.Position:
        line = "".join(self._lines(path)[at.row - 1 : at.row])
        return lsp.Position(at.row - 1, self._codec.client_num_units(line[: at.column - 1]))

    def _lines_of(self, path: Path) -> list[str]:
        try:
            return _split(path, self._workspace.read(path))
        except UnreadableError:
            return []


def _split(path: Path, data: bytes) -> list[str]:
    return _LINE.findall(PythonFile(path, data).text)
