"""Chooses where analysis starts: scripts, and library functions that nothing calls."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from ..analysis.import_graph import ImportGraph
from ..analysis.project import Project, Unit, is_test_file
from ..knowledge.launch_words import LAUNCH_CALLS, TELLING_NAMES
from ..lowering import nodes as ir
from ..lowering.outline import has_word
from ..shortcuts import Shortcut
from . import gate
from .callers import Callers, LibraryEntry
from .liveness import Liveness

_CALL = re.compile(r"(?<!import )[($]")
_MAIN_GUARD = re.compile(r"\nif [^:]*__main__")


class Programs:
    """Those from which both a launch and a target can be reached."""

    def __init__(self, project: Project, graph: ImportGraph) -> None:
        self._project, self._graph = project, graph
        workspace = project.workspace
        suspects = list(gate.suspects(workspace))
        self._files = graph.reaching(suspects)
        if len(workspace.targets) < len(workspace.files):
            self._files &= graph.reaching(workspace.targets)
        # A file may take `multiprocessing` from another, and so launch without naming it.
        near = set(suspects).union(*map(graph.importers, suspects))
        self._callers = Callers(project, graph, near, within=graph.imported_by(self._files))
        for path in workspace.targets.intersection(suspects):
            if self._must_be_valid(path) and not project.outline(path).is_surely_valid:
                project.unit(path)  # This notes the error, even if no program runs the file.

    @cached_property
    def possible_scripts(self) -> list[Path]:
        return [path for path in sorted(self._files) if self._may_be_started(path)]

    def scripts(self) -> list[Path]:
        """Those of them that `is_script` are to be run."""
        found = self.possible_scripts
        if Shortcut.IDLE_SCRIPTS in self._project.workspace.shortcuts:
            liveness = Liveness(self._project, self._graph)
            return [path for path in found if not liveness.is_idle(path)]
        return found

    def library_entries(self) -> list[LibraryEntry]:
        return [entry for entry in self._callers.entries() if entry.path in self._files]

    def only_tests_launcher(self, entry: LibraryEntry) -> bool:
        """Whether it is a test that has no launch of its own."""
        return (
            is_test_file(entry.path)
            and entry.function.name.startswith("test")
            and LAUNCH_CALLS.isdisjoint(self._project.outline(entry.path).calls(entry.function))
        )

    def _may_be_started(self, path: Path) -> bool:
        """A package's inner module is not a program, unless its top level acts like one."""
        if self._callers.launches_on_import(path) or path.name == "__main__.py":
            return True
        if self._is_inner(path) and not self._holds(path, _MAIN_GUARD.search):
            return False
        return bool(_CALL.search(self._project.outline(path).top_level))

    def _must_be_valid(self, path: Path) -> bool:
        return not self._is_inner(path) or self._holds(
            path, lambda text: any(has_word(text, name) for name in TELLING_NAMES)
        )

    def _holds(self, path: Path, test: Callable[[str], object]) -> bool:
        """Whether the code passes a test, prose aside. Most files fail before they are outlined."""
        return bool(test(self._project.code(path)) and test(self._project.outline(path).text))

    def _is_inner(self, path: Path) -> bool:
        """Whether it belongs to a package, and imports from that package."""
        if path.name == "__init__.py" or self._graph.has_relative_import(path):
            return True
        packages = [*takewhile(lambda each: self._project.is_package(str(each)), path.parents)]
        own = (f"\n{word} {each.name}" for each in packages[-1:] for word in ("from", "import"))
        code = f"\n{self._project.code(path)}"
        return any(f"{start}{end}" in code for start in own for end in ". \n")


def is_script(unit: Unit) -> bool:
    """Whether its top level calls anything."""
    statements = (
        s for s in unit.module.body.statements if not isinstance(s, ir.FunctionDef | ir.ClassDef)
    )
    return any(
        isinstance(node, ir.Call)
        for each in statements
        for node in ir.walk(each, into_functions=False)
    )
