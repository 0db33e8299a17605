"""Whether a project's programs will be able to import the runtime.

The linter's own environment proves nothing: pre-commit, pipx and uvx each keep one apart.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ..settings.schema import RUNTIME
from ..source.requirements import project_requires_linter, script_requires_linter
from .indexing import index_of
from .projects import Project

if TYPE_CHECKING:
    from ..index.import_graph import ImportGraph


def missing_step(project: Project, paths: Iterable[Path]) -> str | None:
    """The one thing to do before these files can import the runtime, or None if they can."""
    module, root = project.settings.runtime_module, project.workspace.root
    relative = Path(*module.split("."))
    graph = None
    for path in paths:
        folders = [folder for folder in path.parents if folder.is_relative_to(root)]
        if module == RUNTIME and any(map(project_requires_linter, folders)):
            continue
        graph = graph or index_of(project.workspace, project.settings).graph
        for script in _scripts(graph, path):
            if module == RUNTIME and script_requires_linter(project.workspace.load(script).code):
                continue
            import_roots = _import_roots(project, graph, script)
            if any(os.path.isfile(each / relative / "__init__.py") for each in import_roots):
                continue
            homes = (each for each in import_roots if (each / relative.parts[0]).is_dir())
            copy = next(homes, import_roots[0]) / relative
            step = f"run `torchmp-lint --vendor-runtime {_argument(copy)}`"
            return f"add torchmp-lint to its dependencies, or {step}" if module == RUNTIME else step
    return None


def _scripts(graph: ImportGraph, path: Path) -> list[Path]:
    """Where the programs that import a file start."""
    tops = (each for each in graph.reaching([path]) if graph.importers(each) <= {each})
    return sorted(tops) or [path]


def _import_roots(project: Project, graph: ImportGraph, script: Path) -> list[Path]:
    """The folders that are seen to be on a script's import path, its own first."""
    root = project.workspace.root
    # A package's own folder is not on the import path of the modules inside it.
    inside = [folder for folder in script.parents if folder.is_relative_to(root)] or [script.parent]
    own, *above = [f for f in inside[:-1] if not (f / "__init__.py").exists()] + inside[-1:]
    elsewhere = [each for each in graph.imported_by({script}) if not each.is_relative_to(own)]
    used = [f for f in (*above, root / "src") if any(e.is_relative_to(f) for e in elsewhere)]
    return [own, *project.settings.src, *used]


def _argument(path: Path) -> str:
    import shlex

    return shlex.quote(os.path.relpath(path))
