"""The editor server, as a process of its own, through pygls's client."""

import asyncio
import os
import re
import sys
from contextlib import asynccontextmanager

import pytest
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path

PATIENCE = 300
CAPABILITIES = lsp.ClientCapabilities(
    workspace=lsp.WorkspaceClientCapabilities(
        workspace_edit=lsp.WorkspaceEditClientCapabilities(document_changes=True),
        did_change_watched_files=lsp.DidChangeWatchedFilesClientCapabilities(True),
    ),
    text_document=lsp.TextDocumentClientCapabilities(
        code_action=lsp.CodeActionClientCapabilities(disabled_support=True)
    ),
)


class Editor:
    def __init__(self, project):
        self.project, self.client = project, LanguageClient("test", "1")
        self.texts, self.versions = {}, {}
        self.published, self.messages, self.registered = [], [], []
        for method, log in (
            (lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, self.published),
            (lsp.WINDOW_SHOW_MESSAGE, self.messages),
            (lsp.CLIENT_REGISTER_CAPABILITY, self.registered),
        ):
            self.client.feature(method)(lambda params, log=log: log.append(params))

    def uri(self, name):
        return (self.project.root / name).as_uri()

    def name(self, uri):
        return os.path.relpath(to_fs_path(uri), self.project.root)

    def open(self, name, text=None):
        self.texts[name], self.versions[name] = text or self.project.read(name), 1
        item = lsp.TextDocumentItem(self.uri(name), "python", 1, self.texts[name])
        self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))

    def type(self, name, text):
        self.texts[name] = text
        self.versions[name] += 1
        document = lsp.VersionedTextDocumentIdentifier(self.versions[name], self.uri(name))
        change = lsp.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))

    def close(self, name):
        document = lsp.TextDocumentIdentifier(self.uri(name))
        self.client.text_document_did_close(lsp.DidCloseTextDocumentParams(document))

    def saw_change(self, name):
        event = lsp.FileEvent(self.uri(name), lsp.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(lsp.DidChangeWatchedFilesParams([event]))

    async def hover(self, name, line, character):
        document = lsp.TextDocumentIdentifier(self.uri(name))
        params = lsp.HoverParams(document, lsp.Position(line, character))
        return await self.client.text_document_hover_async(params)

    async def diagnostics(self):
        await self.hover("none.py", 0, 0)  # The answer waits for the check in hand.
        latest = {self.name(each.uri): each.diagnostics for each in self.published}
        return [(name, each) for name, own in sorted(latest.items()) for each in own]

    async def found(self):
        return [(d.code, name, d.range.start.line + 1) for name, d in await self.diagnostics()]

    async def actions(self, name, row):
        at = lsp.Position(row - 1, 0)
        document = lsp.TextDocumentIdentifier(self.uri(name))
        params = lsp.CodeActionParams(document, lsp.Range(at, at), lsp.CodeActionContext([]))
        return await self.client.text_document_code_action_async(params)

    def apply(self, action):
        for change in action.edit.document_changes:
            name = self.name(change.text_document.uri)
            assert change.text_document.version == self.versions.get(name)
            if name not in self.texts:
                self.open(name)
            text = self.texts[name]
            for edit in reversed(change.edits):
                start, end = offset(text, edit.range.start), offset(text, edit.range.end)
                text = text[:start] + edit.new_text + text[end:]
            self.type(name, text)


def offset(text, position):
    start = [0, *(end.end() for end in re.finditer("\r\n|\r|\n", text))][position.line]
    units = text[start:].encode("utf-16-le")[: 2 * position.character]
    return start + len(units.decode("utf-16-le"))


@asynccontextmanager
async def editing(project, *flags, options=None):
    editor = Editor(project)
    client = editor.client
    await client.start_io(sys.executable, "-m", "torchmp_lint", "--lsp", *flags)
    try:
        given = lsp.InitializeParams(CAPABILITIES, initialization_options=options)
        await client.initialize_async(given)
        client.initialized(lsp.InitializedParams())
        yield editor
    finally:
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()
    assert client._server.returncode == 0


def run(session):
    asyncio.run(asyncio.wait_for(session(), PATIENCE))


def test_diagnostics_follow_unsaved_text_across_files(race):
    launcher, worker = race.read("main.py"), race.read("worker.py")

    @run
    async def _():
        async with editing(race) as editor:
            editor.open("main.py")
            ((name, diagnostic),) = await editor.diagnostics()
            assert (name, diagnostic.code) == ("worker.py", "TMP301")
            assert diagnostic.range == lsp.Range(lsp.Position(8, 8), lsp.Position(8, 24))
            assert diagnostic.severity == lsp.DiagnosticSeverity.Error
            trace = [each.location for each in diagnostic.related_information]
            assert (editor.uri("main.py"), 8) in [(at.uri, at.range.start.line) for at in trace]
            page = (await editor.hover("worker.py", 8, 10)).contents.value
            assert page == race.lint("--explain", "TMP301").out
            assert await editor.hover("worker.py", 0, 0) is None

            editor.type("main.py", launcher.replace("range(2)", "range(1)"))
            assert await editor.found() == []

            # Of a burst of keystrokes, only the last is reported on.
            editor.open("worker.py")
            await editor.found()
            editor.published.clear()
            editor.close("main.py")
            for count in range(1, 21):
                editor.type("worker.py", "\n" * count + worker)
            assert await editor.found() == [("TMP301", "worker.py", 29)]
            assert len(editor.published) < 10
            assert editor.published[-1].version == 21

            wide = worker.replace("optimizer.step()", "'\N{SNAKE}'; optimizer.step()")
            editor.type("worker.py", "\f" + wide)
            ((_, diagnostic),) = await editor.diagnostics()
            assert diagnostic.range.start == lsp.Position(8, 14)

            editor.type("worker.py", worker + "def (")
            assert [code for code, *_ in await editor.found()] == ["TMP001"]
            editor.close("worker.py")
            assert await editor.found() == []

            editor.open("new/never saved.py", launcher)
            assert await editor.found() == [("TMP301", "worker.py", 9)]
            assert not editor.messages

    assert (race.read("main.py"), race.read("worker.py")) == (launcher, worker)


def test_quick_fixes(race):
    saved = race.read("worker.py").replace("\n", "\r\n").rstrip()
    race.write("worker.py", saved.encode())

    @run
    async def _():
        async with editing(race) as editor:
            editor.open("worker.py")
            assert not await editor.actions("worker.py", 1)
            fix, suppress = await editor.actions("worker.py", 9)
            assert fix.edit is None
            assert "does not provide torchmp_runtime" in fix.disabled.reason

            editor.apply(suppress)
            assert editor.texts["worker.py"] == saved + "  # noqa: TMP301"
            assert await editor.found() == []

            editor.type("worker.py", saved)
            race.write("requirements.txt", "torchmp-lint\n")
            fix, _ = await editor.actions("worker.py", 9)
            assert fix.is_preferred
            editor.apply(fix)
            assert await editor.found() == []
            fixed = editor.texts["worker.py"]

            editor.type("worker.py", fixed + "\r\nx = 1  # noqa: TMP301")
            ((code, _, row),) = await editor.found()
            (removal,) = await editor.actions("worker.py", row)
            editor.apply(removal)
            assert (code, editor.texts["worker.py"]) == ("TMP002", fixed + "\r\nx = 1")

        assert race.lint("--fix").status == 0
        assert race.read("worker.py") == fixed != saved


def test_changes_of_settings_and_files(race):
    racing = [("TMP301", "worker.py", 9)]

    @run
    async def _():
        async with editing(
            race, "--hogwild", options={"torchmp-lint": {"strict": False}}
        ) as editor:

            def configure(**table):
                params = lsp.DidChangeConfigurationParams({"torchmp-lint": table})
                editor.client.workspace_did_change_configuration(params)

            editor.open("worker.py")
            assert await editor.found() == []
            assert editor.registered[0].registrations[0].method.endswith("WatchedFiles")
            configure(hogwild=False)
            assert await editor.found() == racing

            race.configure('ignore = ["TMP3"]')
            editor.saw_change("pyproject.toml")
            assert await editor.found() == []
            race.configure("hogwlid = true")
            for _ in range(2):
                editor.saw_change("pyproject.toml")
                assert await editor.found() == []
            (shown,) = editor.messages
            assert "did you mean hogwild?" in shown.message
            race.configure("")
            editor.saw_change("pyproject.toml")
            assert await editor.found() == racing

            (race.root / "main.py").rename(race.root / "main.txt")
            editor.saw_change("main.py")
            assert await editor.found() == []
            (race.root / "main.txt").rename(race.root / "train.py")
            editor.saw_change("train.py")
            assert await editor.found() == racing


def test_a_check_that_is_given_up_keeps_its_results_and_old_text_is_forgotten(race, monkeypatch):
    from torchmp_lint.driver.analyser import Analyser
    from torchmp_lint.driver.resources import FRUGAL
    from torchmp_lint.driver.session import Session
    from torchmp_lint.index.modules import Unit

    race.add_race("other")
    session, ran, result = Session(isolated=False, resources=FRUGAL), [], Analyser.result
    monkeypatch.setattr(Analyser, "result", lambda a, p: ran.append(p) or result(a, p))

    def check(text, progress=lambda *_: None):
        documents = {race.root / "other/worker.py": text.encode()}
        return session.check(race.root, documents, {}, progress)

    with pytest.raises(ZeroDivisionError):
        check(race.read("worker.py"), lambda done, _: 1 / (done - 1))
    assert len(ran) == 1
    for count in range(10):
        checked = check(race.read("worker.py") + "\n" * count)
    assert len(checked.report) == 2
    assert [each.path for each in ran].count(race.root / "main.py") == 1
    assert len(checked.workspace.cache[Unit]) <= 6  # Four files, and two older texts of one.


def test_without_pygls_the_extra_is_named(project):
    hidden = "import sys; sys.modules['pygls'] = None; import torchmp_lint.cli as c"
    result = project.python("-c", f"{hidden}; sys.exit(c.main(['--lsp']))")
    assert result.status == 2
    assert "torchmp-lint[lsp]" in result.err


@pytest.mark.parametrize("other", ["src", "--fix", "--list-rules"])
def test_what_the_flag_cannot_go_with(project, other):
    result = project.lint("--lsp", other)
    assert result.status == 2
    assert "--lsp" in result.err
