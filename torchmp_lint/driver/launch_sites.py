"""Finds the calls that look like launches in a file's text, whether or not a program runs them."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..index.modules import Unit
from ..index.project import Index
from ..models.tables import names, unmodelled
from ..models.tables.calls import is_listed
from ..settings.launchers import Form, Launcher
from ..source.tokens import closing_bracket
from ..syntax.outline import Outline, dotted_calls_in

_NO_CALL = re.compile(r"(?:[\w.]|def |class )\Z")
_DOTTED = re.compile(r"[\w.]+")
_CONTEXT_FORMS = (Form.PROCESS, Form.POOL)
_OTHER_INTERPRETER = re.compile(r"\bsys\.executable\b")
_NAMED_PROGRAM = re.compile(
    r"""executable,\s*(?:.-u.,\s*)?(?:.-m.,\s*["']|(?:[^,]*|os\.path\.[^\]]*)\.py["'])"""
)
"""A module or script that is named shares nothing with its caller, and is a program of its own."""
_THREADS = re.compile(
    r"backend *= *.threading|(?:prefer|scheduler) *= *.threads|require *= *.sharedmem"
    r"|use_thread_workers *= *True"
)
_NO_LAUNCH = (_NAMED_PROGRAM, _THREADS)
_TRAINER_WORKERS = re.compile(r"\bdataloader_num_workers *=(?!=| *0\b)")
"""Many libraries build on the Trainer of transformers, whose count is in another call."""


@dataclass(frozen=True)
class LaunchSite:
    start: int
    end: int
    has_row: bool
    is_method: bool
    """Whether it is called on a value, which should be a multiprocessing context."""


class LaunchSites:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._rows = {names.canonical(row.call): row for row in reversed(index.gate.launchers)}
        self._found: dict[Path, list[LaunchSite]] = {}
        self._by_end: dict[Unit, dict[int, LaunchSite]] = {}

    def in_file(self, path: Path) -> list[LaunchSite]:
        if path not in self._found:
            outline = self._index.modules.outline(path)
            self._found[path] = self._sites_in(outline) if self._may_have_any(path) else []
        return self._found[path]

    def by_end(self, unit: Unit) -> dict[int, LaunchSite]:
        if unit not in self._by_end:
            self._by_end[unit] = {each.end: each for each in self.in_file(unit.path)}
        return self._by_end[unit]

    def is_library(self, name: str) -> bool:
        """Whether a dotted name is of a function or class outside the project."""
        return not self._index.graph.may_be_local(name) and not name.rpartition(".")[2].isupper()

    def _may_have_any(self, path: Path) -> bool:
        outline = self._index.modules.outline(path)
        return path in self._index.suspects or outline.recall(
            "unmodelled",
            bool,
            lambda: unmodelled.may_be_named_in(outline.code.encode(errors="replace")),
        )

    def _sites_in(self, outline: Outline) -> list[LaunchSite]:
        imported = self._imported(outline)
        return outline.recall(
            f"sites {imported!a}", list[LaunchSite], lambda: list(self._search(outline, imported))
        )

    def _search(self, outline: Outline, imported: dict[str, str]) -> Iterator[LaunchSite]:
        text, methods = outline.text, self._methods(imported)
        keywords = {each for each in unmodelled.KEYWORDS if each in text}
        has_count = not keywords.isdisjoint(unmodelled.WORKER_KEYWORDS)
        for written in sorted(dotted_calls_in(text) - {".__init__"}):
            called = written.removesuffix(".__init__")
            name = _spelt_out(called, imported)
            method = called.partition(".")[2].rpartition(".")[2]
            row = self._rows.get(name) if name else methods.get(method)
            name = name or (method if method in unmodelled.METHODS else "")
            if row or (name and _may_be_unmodelled(name, keywords)):
                is_method = not name and row is not None and row.form in _CONTEXT_FORMS
                for start, opened, end in _calls_of(written, text):
                    if _is_launch(outline, row, name, opened, end):
                        yield LaunchSite(start, end, row is not None, is_method)
        for start, opened, end in _calls_of(".__init__", text) if has_count else ():
            row = self._loader_base(outline, imported, opened)
            names_count = row is not None and str(row.workers) in text[opened:end]
            if names_count and _is_launch(outline, row, "", opened, end):
                yield LaunchSite(start, end, has_row=True, is_method=False)

    def _loader_base(self, outline: Outline, imported: dict[str, str], at: int) -> Launcher | None:
        """For `super().__init__(` in a class of loaders."""
        text = outline.text
        classes = (e for e in outline.definitions if e.is_class and e.start < at < e.end)
        bases = (base for each in classes for base in _DOTTED.findall(text, each.start, each.body))
        rows = filter(None, (self._rows.get(_spelt_out(each, imported)) for each in bases))
        return next((row for row in rows if row.form is Form.LOADER), None)

    def _imported(self, outline: Outline) -> dict[str, str]:
        """What the file's names for libraries stand for."""
        found = {}
        for each in outline.imports:
            top = each.module.partition(".")[0]
            is_standard = top in sys.stdlib_module_names
            if not is_standard and self._index.graph.may_be_local(each.module):
                continue
            aliases = dict(each.aliases)
            for name in each.names:
                found[aliases.get(name, name)] = f"{each.module}.{name}"
            if not each.names:
                found.update(dict.fromkeys(aliases.values(), each.module) or {top: top})
        return found

    def _methods(self, imported: dict[str, str]) -> dict[str, Launcher]:
        """The launchers that may be called on a value, as `context.Pool` is."""
        packages = {names.canonical(each).partition(".")[0] for each in imported.values()}
        return {
            row.name: row
            for row in self._rows.values()
            if (row.form in _CONTEXT_FORMS and row.package in packages) or row.workers in row.signs
        }


def _calls_of(written: str, text: str) -> Iterator[tuple[int, int, int]]:
    """Where each starts, where its arguments do, and where it ends."""
    for found in re.finditer(rf"{re.escape(written)} ?\(", text):
        if not _NO_CALL.search(text, max(found.start() - len("class "), 0), found.start()):
            yield found.start(), found.end(), closing_bracket(text, found.end() - 1)


def _is_launch(outline: Outline, row: Launcher | None, name: str, start: int, end: int) -> bool:
    if any(each.search(outline.code, start, end) for each in _NO_LAUNCH):
        return False
    arguments = outline.text[start : end - 1]
    if row is None and name.endswith("Trainer") and _TRAINER_WORKERS.search(outline.text):
        return True
    return _asks_for_workers(row, arguments) if row else _is_unmodelled(name, arguments)


def _may_be_unmodelled(name: str, keywords: set[str]) -> bool:
    is_standard = name.partition(".")[0] in sys.stdlib_module_names
    is_known = name.startswith("subprocess.") or unmodelled.starts_processes(name)
    return is_known or (not is_standard and not keywords.isdisjoint(unmodelled.keywords_of(name)))


def _spelt_out(dotted: str, imported: dict[str, str]) -> str:
    """Empty unless it starts with an import of a library."""
    head, _, rest = dotted.partition(".")
    return names.canonical(f"{imported[head]}.{rest}".strip(".")) if head in imported else ""


def _asks_for_workers(row: Launcher, arguments: str) -> bool:
    """Whether the text of a call leaves it open that there are some."""
    is_optional = row.serial or row.form is Form.LOADER or row.when or row.signs
    if not is_optional or not isinstance(row.workers, str) or not row.workers:
        return True
    if row.form is Form.LOADER and "**" in arguments:
        return True
    return _is_given(row.workers, arguments, off="01" if row.serial or row.when else "0")


def _is_unmodelled(name: str, arguments: str) -> bool:
    package, keywords = name.partition(".")[0], unmodelled.keywords_of(name)
    if package == "subprocess":
        return bool(_OTHER_INTERPRETER.search(arguments))
    return unmodelled.starts_processes(name) or (
        package not in sys.stdlib_module_names
        and any(_is_given(each, arguments, "01" if each == "n_jobs" else "0") for each in keywords)
        and not is_listed(name)
        and name not in unmodelled.COUNT_THREADS
        and not name.endswith(("Config", "Arguments", ".config.set"))
    )


def _is_given(keyword: str, arguments: str, off: str) -> bool:
    """Whether the call itself, and not one among its arguments, is given a count."""
    for found in re.finditer(rf"\b{keyword} *=(?!=)\s*(?:(None|[{off}])\s*(?:,|$))?", arguments):
        before = arguments[: found.start()]
        if before.count("(") == before.count(")"):
            return not found[1]
    return False
