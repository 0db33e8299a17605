"""Tells the findings that no run of the project comes to, and which are thus near misses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from ..diagnostics.finding import Finding, Severity
from ..index.entry_points import Program, has_main_guard
from ..index.modules import TOP_LEVEL, CodeId
from ..index.project import Index
from ..syntax.outline import Outline
from .results import Result

_HARMLESS_IN_TESTS = ("TMP503",)
"""What spoils only the results of training."""
_TEST = re.compile(r"test(?:_|[A-Z]|$)")
_TEST_FILE = re.compile(r"^test|_tests?$")
_DECORATED = re.compile(r"^[ \t]*[@)].*\n[ \t]*(?:async +)?(?:def|class) +\Z", re.MULTILINE)
_EXPOSES_ALL = re.compile(r"\bFire\(\s*\)|\bglobals\(|\bTestCase\b")
_STAGES = {
    "test_dataloader": r"\.test\b|CLI\b|(?<!def )test_dataloader",
    "predict_dataloader": r"\.predict\b|CLI\b|(?<!def )predict_dataloader",
}
"""The hooks of Lightning's optional stages, each with what may lead to it."""


class Relevance:
    def __init__(self, index: Index, results: list[Result]) -> None:
        self._index, self._results = index, results
        self._unused = cache(self._unused_part)

    def reason_to_doubt(self, finding: Finding, programs: list[Program]) -> str:
        """An error stands even in code that nothing uses: it would bite whoever first does."""
        if finding.near_miss or any(each.offset == TOP_LEVEL for each in programs):
            return ""
        if finding.code in _HARMLESS_IN_TESTS:
            others = [each for each in programs if not _is_test(each)]
        elif finding.severity is Severity.WARNING and not any(map(_is_test, programs)):
            others = programs
        else:
            return ""
        if not all(map(self._unused, others)):
            return ""
        return f"nothing uses `{self._unused(others[0])}`" if others else "only tests come to it"

    def _unused_part(self, program: Program) -> str:
        """Its function, class or file, if the project has no use for that."""
        path, name = program.path, program.owner or program.function or ""
        if not self._is_application:
            return ""
        if (stage := _STAGES.get(program.function or "")) and not self._others(None, stage):
            return program.function or ""
        own = self._index.modules.outline(path)
        if _is_registered(own, name) or self._index.commands.mentions(name):
            return ""
        word = rf"\b{re.escape(name)}\b|getattr\(\s*(?:\w+\.)*{re.escape(path.stem)}\b"
        if program.owner is None and self._has_only_dead_calls(name, word):
            return name
        if self._others(own, word):
            return ""
        if len(re.findall(word, own.text)) <= 1:
            return name
        return path.name if self._is_orphan(path) else ""

    def _has_only_dead_calls(self, name: str, word: str) -> bool:
        """Whether scripts have run all the code that names the function, and none came to it."""
        places = []
        for path, outline, at in self._matches(word):
            is_import = any(each.start <= at < each.end for each in outline.imports)
            if not is_import and outline.function_at(at) is None:
                around = (each.start for each in outline.functions if each.start < at < each.end)
                is_call = outline.text.startswith(f"{name}(", at)
                places.append(is_call and CodeId(path, next(around, TOP_LEVEL)) in self._run)
        own = (CodeId(path, at) for path, _, at in self._matches(word))
        return bool(places) and all(places) and self._run.isdisjoint(own)

    def _is_orphan(self, path: Path) -> bool:
        own = self._index.modules.outline(path)
        return not (
            self._index.graph.importers(path)
            or path.stem.startswith("__")
            or has_main_guard(own.text)
            or "__all__" in own.text
            or self._index.commands.mentions(path.stem)
            or self._others(own, rf"""['"](?:[\w./]*[./])?{re.escape(path.stem)}\b""")
            or any(_is_registered(own, each.name) for each in own.definitions if not each.parent)
        )

    def _others(self, own: Outline | None, pattern: str) -> bool:
        """Whether another file has this in its code or its strings."""
        return any(outline is not own for _, outline, _ in self._matches(pattern))

    def _matches(self, pattern: str) -> Iterator[tuple[Path, Outline, int]]:
        """Lines that are commented out do not count."""
        for path in self._index.workspace.files:
            outline = self._index.modules.outline(path)
            code = outline.code
            for at in (each.start() for each in re.finditer(pattern, code)):
                if not code[code.rfind("\n", 0, at) + 1 : at].lstrip().startswith("#"):
                    yield path, outline, at

    @cached_property
    def _run(self) -> frozenset[CodeId]:
        """By the scripts whose analysis is complete, so that what they pass by is dead."""
        scripts = (each for each in self._results if each.program.offset == TOP_LEVEL)
        return frozenset().union(*(each.reached for each in scripts if not each.cut_short))

    @cached_property
    def _is_application(self) -> bool:
        """A project without a script is a library, and its callers are elsewhere."""
        files = self._index.workspace.files
        return any(has_main_guard(self._index.modules.outline(each).code) for each in files)


def _is_registered(outline: Outline, name: str) -> bool:
    """Whether a decorator, or a call that takes all of a file's names, may find it callers."""
    starts = (each.start for each in outline.definitions if each.name == name)
    return bool(_EXPOSES_ALL.search(outline.text)) or any(
        _DECORATED.search(outline.text, max(at - 400, 0), at) for at in starts
    )


def _is_test(program: Program) -> bool:
    return bool(_TEST.match(program.function or "") and _TEST_FILE.search(program.path.stem))
