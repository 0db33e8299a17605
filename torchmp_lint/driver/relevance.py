"""Tells the findings that no run of the project comes to, and which are thus near misses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

from ..diagnostics.finding import Finding, Severity
from ..index.entry_points import Program, has_main_guard
from ..index.import_graph import COMPUTED_IMPORT
from ..index.modules import TOP_LEVEL
from ..index.project import Index
from ..syntax.outline import Outline

_HARMLESS_IN_TESTS = ("TMP503",)
"""What spoils only the results of training."""
_ONLY_IN_SCRIPTS = "TMP201"
_NEEDS_WORKERS = re.compile(r", when \w+ is above \d")
_CELL = re.compile(r"^# ?(?:%%|COMMAND -+|Databricks notebook source)(?!\S)", re.MULTILINE)
_TEST = re.compile(r"[Tt]est(?:_|[A-Z]|$)")
_TEST_FILE = re.compile(r"^test|_tests?$")
_TEST_FOLDERS = ("test", "tests")
_RUNNERS = re.compile(r"\b(?:pytest|unittest)\b")
_DECORATED = re.compile(r"^[ \t]*[@)].*\n[ \t]*(?:async +)?(?:def|class) +\Z", re.MULTILINE)
_EXPOSES_ALL = re.compile(r"\bFire\(\s*\)|\bglobals\(|\bTestCase\b")
_LOOKS_UP_OWN_NAMES = re.compile(r"(?<![\w.])(?:eval|exec|locals)\(|\bvars\(\)|\bsys\.modules\b")
_EXPORTING_FILES = ("__init__.py", "hubconf.py")
_LOADS_ANY_FILE = rf"{COMPUTED_IMPORT}|spec_from_file|runpy"
_CALLS_ANY_METHOD = r"\bFire\(|getattr\(self, *[^\s'\"]"
_HOOK = re.compile(
    r"(?:on|before|after|configure|get|build|test)_\w+|\w+_(?:dataloader|step|end|loop|hook)"
    r"|[a-z]+|prepare_data|_\w+"
)
"""The names of methods that Python or a library's base class may call."""
_STAGES = {
    f"{stage}_dataloader": rf"\.{stage}\b|CLI\b|(?<!def ){stage}_dataloader|getattr\(\S*[Tt]rainer"
    for stage in ("test", "predict")
}
"""The hooks of Lightning's optional stages, each with what may lead to it."""


class Relevance:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._unused = cache(self._unused_part)

    def reason_to_doubt(self, finding: Finding, programs: list[Program]) -> str:
        """A sure error stands even in code that nothing uses: it would bite whoever first does."""
        if finding.near_miss:
            return ""
        if finding.code == _ONLY_IN_SCRIPTS and self._is_test_module(finding.location.path):
            return "a test runner imports this file, so it is not the main script"
        if finding.code == _ONLY_IN_SCRIPTS and self._has_cells(finding.location.path):
            return "this file has cells, and a notebook's kernel is not imported again"
        if any(each.offset == TOP_LEVEL for each in programs):
            return ""
        if finding.code in _HARMLESS_IN_TESTS:
            others = [each for each in programs if not _is_test(each)]
        elif _is_conditional(finding) and not any(map(_is_test, programs)):
            others = programs
        else:
            return ""
        if not all(map(self._unused, others)):
            return ""
        return f"nothing uses `{self._unused(others[0])}`" if others else "only tests come to it"

    def _has_cells(self, path: Path) -> bool:
        """As jupytext, editors and Databricks mark them, with no sign that it is a script too."""
        code = self._index.modules.outline(path).code
        return (
            len(_CELL.findall(code)) > 1
            and not has_main_guard(code)
            and not self._index.commands.mentions(path.name)
        )

    def _is_test_module(self, path: Path) -> bool:
        """It is named and placed as one, and has tests, none of which it runs itself."""
        own = self._index.modules.outline(path)
        tests = [e.name for e in own.definitions if not e.parent and _TEST.match(e.name)]
        return (
            bool(tests and _TEST_FILE.search(path.stem))
            and (path.parent.name in _TEST_FOLDERS or bool(_RUNNERS.search(own.text)))
            and not has_main_guard(own.code)
            and "main(" not in own.text  # As in `unittest.main()`.
            and all(len(re.findall(rf"\b{name}\b", own.text)) == 1 for name in tests)
        )

    def _unused_part(self, program: Program) -> str:
        """Its function, class or file, if the project has no use for that."""
        path, name = program.path, program.owner or program.function or ""
        if not self._is_application:
            return ""
        if program.owner and program.function and self._is_unused_method(path, program):
            return program.function
        own = self._index.modules.outline(path)
        if _is_registered(own, name) or self._index.commands.mentions(name):
            return ""
        looked_up = _lookup_in(path)
        if self._others(own, looked_up) or self._is_used_elsewhere(path, name):
            return ""
        if len(re.findall(rf"(?<!super\()\b{re.escape(name)}\b|{looked_up}", own.text)) <= 1:
            return name
        return path.name if self._is_orphan(path) else ""

    def _is_unused_method(self, path: Path, program: Program) -> bool:
        """A hook of a stage that nothing starts, or a method that is no hook and is never named."""
        name, own = program.function or "", self._index.modules.outline(path)
        if stage := _STAGES.get(name):
            is_private = self._is_standalone(path) and not self._is_named(program.owner or "", own)
            files = self._index.graph.imported_by([path]) if is_private else None
            return not self._others(None, stage, files)
        is_named_here = len(re.findall(rf"\b{name}\b", own.text)) > 1
        if _HOOK.fullmatch(name) or is_named_here or _is_registered(own, name):
            return False
        users = [path, *self._index.graph.importers(path)]
        return not self._is_named(name, own) and not self._others(None, _CALLS_ANY_METHOD, users)

    def _is_standalone(self, path: Path) -> bool:
        return not self._index.graph.importers(path) and path.name != "__init__.py"

    def _is_named(self, name: str, home: Outline) -> bool:
        """By another file, other than in a definition of its own."""
        use = rf"(?<!def )(?<!class )\b{name}\b"
        return self._index.commands.mentions(name) or self._others(home, use)

    def _is_used_elsewhere(self, home: Path, name: str) -> bool:
        """A namesake is no use, nor is an import, unless it renames or the name is passed on."""
        importers = self._index.graph.importers(home)
        for path in self._index.workspace.files:
            other = self._index.modules.outline(path)
            if path == home or name not in other.code:
                continue
            near = map(self._index.modules.outline, [path, *self._index.graph.imports(path)])
            has_namesake = path not in importers and any(_defines(each, name) for each in near)
            use = rf"""(?<=[.'"]){name}\b""" if has_namesake else rf"\b{re.escape(name)}\b"
            places = list(_places(other, use))
            if places and (
                self._passes_on(path) or not all(_only_imports(other, e) for e in places)
            ):
                return True
        return False

    def _passes_on(self, path: Path) -> bool:
        """Whether what the file imports can be used without being named again."""
        own = self._index.modules.outline(path)
        return (
            path.name in _EXPORTING_FILES
            or bool(_EXPOSES_ALL.search(own.text) or _LOOKS_UP_OWN_NAMES.search(own.text))
            or self._others(own, _lookup_in(path))
        )

    def _is_orphan(self, path: Path) -> bool:
        own = self._index.modules.outline(path)
        return not (
            self._index.graph.importers(path)
            or path.stem.startswith("__")
            or has_main_guard(own.text)
            or "__all__" in own.text
            or self._index.commands.mentions(path.stem)
            or self._others(own, _LOADS_ANY_FILE)
            or self._others(own, rf"""['"](?:[\w./]*[./])?{re.escape(path.stem)}\b""")
            or any(_is_registered(own, each.name) for each in own.definitions if not each.parent)
        )

    def _others(
        self, own: Outline | None, pattern: str, files: Iterable[Path] | None = None
    ) -> bool:
        """Whether another file has this in its code or its strings."""
        outlines = map(self._index.modules.outline, files or self._index.workspace.files)
        return any(True for each in outlines if each is not own for _ in _places(each, pattern))

    @cached_property
    def _is_application(self) -> bool:
        """A project without a script is a library, and its callers are elsewhere."""
        files = self._index.workspace.files
        return any(has_main_guard(self._index.modules.outline(each).code) for each in files)


def _is_conditional(finding: Finding) -> bool:
    """Whether it takes another platform, or workers that the first caller may not ask for."""
    return finding.severity is Severity.WARNING or bool(_NEEDS_WORKERS.search(finding.message))


def _lookup_in(module: Path) -> str:
    return rf"getattr\(\s*(?:\w+\.)*{re.escape(module.stem)}\b"


def _places(outline: Outline, pattern: str) -> Iterator[int]:
    """Where it matches, but for lines that are commented out."""
    code = outline.code
    for at in (each.start() for each in re.finditer(pattern, code)):
        if not code[code.rfind("\n", 0, at) + 1 : at].lstrip().startswith("#"):
            yield at


def _defines(outline: Outline, name: str) -> bool:
    return any(each.name == name and not each.parent for each in outline.definitions)


def _only_imports(outline: Outline, at: int) -> bool:
    return any(each.start <= at < each.end and not each.aliases for each in outline.imports)


def _is_registered(outline: Outline, name: str) -> bool:
    """Whether a decorator, or a call that takes all of a file's names, may find it callers."""
    starts = (each.start for each in outline.definitions if each.name == name)
    return bool(_EXPOSES_ALL.search(outline.text)) or any(
        _DECORATED.search(outline.text, max(at - 400, 0), at) for at in starts
    )


def _is_test(program: Program) -> bool:
    name = program.function or ""
    return name not in _STAGES and bool(_TEST.match(name) and _TEST_FILE.search(program.path.stem))
