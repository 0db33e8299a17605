"""Speaks the Language Server Protocol on standard input and output.

Messages are handled in the event loop. Analysis runs in one other thread, and gives up between
two programs once its text is out of date.
"""

from __future__ import annotations

import asyncio
import gc
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from ...diagnostics.errors import UsageError
from ...diagnostics.finding import Finding
from ...diagnostics.version import __version__
from ...driver.session import Checked, Session
from ...rules import RULES
from ...settings.paths import absolute
from ...source.file import is_notebook
from ...source.script import encoded
from ..output.crash import crash_message
from ..output.escaping import printable
from ..output.rule_pages import rule_page
from .actions import Actions
from .translation import SOURCE, Translator

_TYPING_SECONDS = 0.1
"""A check waits this long for the next keystroke."""
_IDLE_SECONDS = 5.0
_T = TypeVar("_T")


class _Stale(Exception):
    """The text has changed since this work began."""


@dataclass
class _View:
    """What the editor is shown, for one state of its documents."""

    roots: list[tuple[Checked, Translator]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def at(self, uri: str, span: lsp.Range) -> list[tuple[Finding, Checked, Translator]]:
        return [
            (finding, checked, translator)
            for checked, translator in self.roots
            for finding in checked.report
            if translator.uri(finding.location.path) == uri
            and (own := translator.range(finding.location)).start <= span.end
            and span.start <= own.end
        ]


class Server:
    """`flags` are settings from the command line, which those of the client override."""

    def __init__(self, session: Session, flags: Mapping[str, object]) -> None:
        self._session, self._flags = session, flags
        self._settings: dict[str, object] = {}
        self._thread = ThreadPoolExecutor(1)
        self._generation = 0
        self._checking: asyncio.Task[None] | None = None
        self._view = _View()
        self._published: dict[str, lsp.PublishDiagnosticsParams] = {}
        self._was_shut_down = False
        # pygls applies partial changes to the wrong line in a file with a form feed.
        self._peer = LanguageServer(SOURCE, __version__, lsp.TextDocumentSyncKind.Full)
        self._on(lsp.INITIALIZE, lambda given: self._configure(given.initialization_options))
        self._on(lsp.INITIALIZED, lambda _: self._watch_files())
        self._on(lsp.WORKSPACE_DID_CHANGE_CONFIGURATION, self._reconfigure)
        self._on(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._files_changed)
        self._on(lsp.TEXT_DOCUMENT_DID_OPEN, lambda _: self._refresh())
        self._on(lsp.TEXT_DOCUMENT_DID_CHANGE, lambda _: self._refresh(_TYPING_SECONDS))
        self._on(lsp.TEXT_DOCUMENT_DID_SAVE, lambda _: self._refresh())
        self._on(lsp.TEXT_DOCUMENT_DID_CLOSE, lambda _: self._refresh())
        self._on(lsp.SHUTDOWN, lambda _: setattr(self, "_was_shut_down", True))
        kinds = lsp.CodeActionOptions(code_action_kinds=[lsp.CodeActionKind.QuickFix])
        self._answer(lsp.TEXT_DOCUMENT_CODE_ACTION, self._code_actions, kinds)
        self._answer(lsp.TEXT_DOCUMENT_HOVER, self._hover)

    def serve(self) -> int:
        """Returns the exit status that the protocol asks for."""
        self._peer.start_io()
        self._generation += 1
        self._thread.shutdown(cancel_futures=True)
        return 0 if self._was_shut_down else 1

    def _on(self, method: str, handle: Callable[[Any], None]) -> None:
        # pygls sets attributes on a handler, which a bound method does not allow.
        self._peer.feature(method)(lambda params: handle(params))

    def _answer(self, method: str, handle: Callable[[Any], Any], options: object = None) -> None:
        async def handler(params: Any) -> Any:
            return await handle(params)

        self._peer.feature(method, options)(handler)

    def _can(self, capability: str) -> bool:
        found: object = self._peer.client_capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return bool(found)

    def _configure(self, given: object) -> None:
        if isinstance(given, dict) and isinstance(table := given.get(SOURCE), dict):
            self._settings = {key.replace("-", "_"): value for key, value in table.items()}

    def _reconfigure(self, params: lsp.DidChangeConfigurationParams) -> None:
        self._configure(params.settings)
        self._refresh()

    def _watch_files(self) -> None:
        if self._can("workspace.did_change_watched_files.dynamic_registration"):
            watch = lsp.DidChangeWatchedFilesRegistrationOptions([lsp.FileSystemWatcher("**/*")])
            wanted = lsp.Registration("files", lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, watch)
            self._peer.client_register_capability(lsp.RegistrationParams([wanted]))

    def _files_changed(self, params: lsp.DidChangeWatchedFilesParams) -> None:
        if any(self._matters(Path(TextDocument(each.uri).path)) for each in params.changes):
            self._refresh(_TYPING_SECONDS)

    def _matters(self, path: Path) -> bool:
        """A training run's logs and checkpoints do not. A name with no suffix may be a folder's."""
        if any(checked.has_read(path) for checked, _ in self._view.roots):
            return True
        return ".git" not in path.parts and path.suffix in ("", ".py", ".ipynb", ".toml")

    def _refresh(self, delay: float = 0) -> None:
        self._generation += 1
        if self._checking is not None:
            self._checking.cancel()
        self._checking = asyncio.create_task(self._check(self._generation, delay))

    async def _check(self, generation: int, delay: float) -> None:
        await asyncio.sleep(delay)
        documents = {
            absolute(each.path): TextDocument(each.uri, each.source, each.version)
            for each in self._peer.workspace.text_documents.values()
            if each.uri.startswith("file:") and _is_python(each)
        }
        options = {**self._flags, **self._settings}
        view = await self._in_thread(lambda: self._examine(generation, documents, options))
        self._publish(view, documents)
        asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._tidy, generation)

    async def _in_thread(self, work: Callable[[], _T]) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _examine(
        self, generation: int, documents: Mapping[Path, TextDocument], options: Mapping[str, object]
    ) -> _View:
        def give_up_if_stale(_done: int, _total: int) -> None:
            if generation != self._generation:
                raise _Stale

        view, codec = _View(), self._peer.workspace.position_codec
        texts = {path: encoded(each.source) for path, each in documents.items()}
        for root, own in self._session.roots(texts).items():
            try:
                checked = self._session.check(root, own, options, give_up_if_stale)
                view.roots.append((checked, Translator(checked.workspace, documents, codec)))
            except _Stale:
                break  # The task that waited for this view has been cancelled.
            except UsageError as error:
                view.errors.append(str(error))
            except Exception as error:
                traceback.print_exc()
                view.errors.append(crash_message(error))
        return view

    def _publish(self, view: _View, documents: Mapping[Path, TextDocument]) -> None:
        found: dict[str, list[lsp.Diagnostic]] = {each.uri: [] for each in documents.values()}
        for checked, translator in view.roots:
            for finding in checked.report:
                if not is_notebook(path := finding.location.path):
                    own = found.setdefault(translator.uri(path), [])
                    # Two roots report the same if one is inside the other.
                    if (diagnostic := translator.diagnostic(finding)) not in own:
                        own.append(diagnostic)
        versions = {each.uri: each.version for each in documents.values()}
        now = {
            uri: lsp.PublishDiagnosticsParams(uri, own, versions.get(uri))
            for uri, own in found.items()
        }
        gone = {uri: lsp.PublishDiagnosticsParams(uri, []) for uri in self._published.keys() - now}
        for uri, params in (gone | now).items():
            if params != self._published.get(uri):
                self._peer.text_document_publish_diagnostics(params)
        for error in sorted(set(view.errors).difference(self._view.errors)):
            text = printable(f"{SOURCE}: {error}")
            self._peer.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Error, text))
        self._view, self._published = view, now

    def _tidy(self, generation: int) -> None:
        """An analysis leaves cycles behind, and puts off collecting them."""
        if generation == self._generation:
            self._thread.submit(gc.collect)

    async def _current_view(self) -> _View:
        """An empty one if the text changes before its check is done."""
        generation = self._generation
        if self._checking is not None:
            await asyncio.wait([self._checking])
        return self._view if generation == self._generation else _View()

    async def _hover(self, params: lsp.HoverParams) -> lsp.Hover | None:
        view = await self._current_view()
        found = view.at(params.text_document.uri, lsp.Range(params.position, params.position))
        codes = sorted({finding.code for finding, _, _ in found})
        pages = "\n".join(rule_page(RULES[code]) for code in codes)
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, pages)) if pages else None

    async def _code_actions(self, params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
        if params.context.only and lsp.CodeActionKind.QuickFix not in params.context.only:
            return []
        view = await self._current_view()
        lines = lsp.Range(
            lsp.Position(params.range.start.line, 0), lsp.Position(params.range.end.line, 2**31 - 1)
        )
        found = view.at(params.text_document.uri, lines)
        versions = self._can("workspace.workspace_edit.document_changes")
        disabled = self._can("text_document.code_action.disabled_support")

        def offered() -> list[lsp.CodeAction]:
            return [
                action
                for finding, checked, translator in found
                for action in Actions(checked, translator, versions, disabled).offered(finding)
            ]

        try:
            return await self._in_thread(offered) if found else []
        except _Stale:
            return []


def _is_python(document: TextDocument) -> bool:
    """A notebook's text in an editor need not be its JSON."""
    is_script = document.language_id == "python" or document.path.endswith(".py")
    return is_script and not is_notebook(Path(document.path))
