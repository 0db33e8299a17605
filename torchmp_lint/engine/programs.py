"""Chooses where analysis starts: scripts, and library functions that nothing calls."""

from __future__ import annotations

import re
from itertools import takewhile
from pathlib import Path

from ..analysis.import_graph import ImportGraph
from ..analysis.project import Project, Unit
from ..knowledge.launch_words import TELLING_NAMES
from ..lowering import is_surely_valid
from ..lowering import nodes as ir
from ..shortcuts import Shortcut
from . import gate
from .callers import Callers, LibraryEntry

# With the last two, a script may import what the graph does not show.
_TELLING = (*TELLING_NAMES, "sys.path", "import_module")
_MAIN_GUARD = re.compile(r"""["']__main__["']""")


class Programs:
    """Those from which both a launch and a target can be reached."""

    def __init__(self, project: Project, graph: ImportGraph) -> None:
        self._project, self._graph = project, graph
        workspace = project.workspace
        suspects = list(gate.suspects(workspace))
        self._files = graph.reaching(suspects)
        self._callers = Callers(project, graph, sorted(self._files))
        if len(workspace.targets) < len(workspace.files):
            self._files &= graph.reaching(workspace.targets)
        for path in workspace.targets.intersection(suspects):
            self._note_if_broken(path)

    def scripts(self) -> list[Path]:
        """Those of them that `is_script` are to be run."""
        found = [path for path in sorted(self._files) if self._may_be_started(path)]
        if Shortcut.IDLE_SCRIPTS in self._project.workspace.shortcuts:
            return [path for path in found if self._may_launch(path)]
        return found

    def library_entries(self) -> list[LibraryEntry]:
        return [entry for entry in self._callers.entries() if entry.path in self._files]

    def _may_be_started(self, path: Path) -> bool:
        """A package's inner module is not a program, unless its top level acts like one."""
        if self._callers.launches_on_import(path) or path.name == "__main__.py":
            return True
        code = self._project.code(path)
        has_guard = "__main__" in code and _MAIN_GUARD.search(self._project.outline(path).top_level)
        return bool(has_guard) or not self._is_inner(path, code)

    def _is_inner(self, path: Path, code: str) -> bool:
        """Whether it belongs to a package, and imports from that package."""
        packages = [*takewhile(lambda each: self._project.is_package(str(each)), path.parents)]
        if path.name == "__init__.py" or "\nfrom ." in f"\n{code}":
            return True
        outermost = re.escape(packages[-1].name) if packages else None
        return bool(outermost and re.search(rf"\n(?:from|import) {outermost}\b", f"\n{code}"))

    def _may_launch(self, path: Path) -> bool:
        outlines = map(self._project.outline, self._graph.reached_from(path))
        return any(outline.mentions(name) for outline in outlines for name in _TELLING)

    def _note_if_broken(self, path: Path) -> None:
        if not is_surely_valid(self._project.code(path)):
            self._project.unit(path)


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
