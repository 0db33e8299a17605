"""Measures commands, and an editor's wait. It needs a POSIX system."""

from __future__ import annotations

import asyncio
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

_CUT_SHORT = re.compile(r"analysis of .*?(?: and ([\d,]+) other programs?)? was cut short")


class Cost(NamedTuple):
    wall: float
    cpu: float = 0
    megabytes: float = 0
    """The most that any one of its processes held."""
    cut_short: float = 0


def run(command: Sequence[str], folder: Path) -> Cost:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        said = errors.read().decode(errors="replace")
        output.seek(max(output.tell() - 2**16, 0))
        cut = _CUT_SHORT.search(output.read().decode(errors="replace"))
    if process.returncode not in (0, 1) or "Traceback" in said or "No module named" in said:
        sys.exit(f"{' '.join(command)} failed in {folder}:\n{said}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    cut_short = 1 + int((cut[1] or "0").replace(",", "")) if cut else 0
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit, cut_short)


def run_in_each(command: Sequence[str], folders: Sequence[Path]) -> Cost:
    wall, cpu, megabytes, cut_short = zip(*(run(command, each) for each in folders), strict=True)
    return Cost(sum(wall), sum(cpu), max(megabytes), sum(cut_short))


def medians(repeats: int, *jobs: Callable[[], Cost]) -> list[Cost]:
    """The jobs take turns, so that a change in load falls on all of them."""
    rounds = [[job() for job in jobs] for _ in range(repeats)]
    return [median(each) for each in zip(*rounds, strict=True)]


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def keystroke(command: Sequence[str], folder: Path, path: Path, repeats: int) -> Cost:
    """From an edit of an open file until the server has checked it."""
    uri, text = path.as_uri(), path.read_text("utf-8")
    client = LanguageClient("benchmark", "1")
    failures: list[lsp.ShowMessageParams] = []
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda _: None)
    client.feature(lsp.WINDOW_SHOW_MESSAGE)(lambda message: failures.append(message))

    async def checked() -> Cost:
        start = time.perf_counter()
        # The answer to a hover waits for the check in hand.
        at = lsp.HoverParams(lsp.TextDocumentIdentifier(uri), lsp.Position(0, 0))
        await client.text_document_hover_async(at)
        return Cost(time.perf_counter() - start)

    async def session() -> Cost:
        await client.start_io(*command, cwd=folder)
        await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
        opened = lsp.TextDocumentItem(uri, "python", 0, text)
        client.text_document_did_open(lsp.DidOpenTextDocumentParams(opened))
        await checked()
        waits = []
        for version in range(1, repeats + 1):
            edit = lsp.TextDocumentContentChangeWholeDocument(f"{text}\ntyped = {version}\n")
            document = lsp.VersionedTextDocumentIdentifier(version, uri)
            client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [edit]))
            waits.append(await checked())
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()
        return median(waits)

    cost = asyncio.run(session())
    if failures:
        sys.exit(f"the server failed in {folder}: {failures[0].message}")
    return cost
