"""Whether a project's programs will be able to import the runtime.

The linter's own environment proves nothing: pre-commit, pipx and uvx each keep one apart.
"""

from __future__ import annotations

import ast
import configparser
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..settings.pyproject import parse_toml
from ..settings.schema import RUNTIME
from .indexing import index_of
from .projects import Project

if TYPE_CHECKING:
    from ..index.import_graph import ImportGraph

_REQUIREMENT = re.compile(
    r"(?i)\s*(?:-\s+)?['\"]?(?:torchmp[-_.]lint(?![\w.-])"
    r"|(?:-e\s+)?\S*(?:/|egg=)torchmp[-_]lint(?:\.git|-\d\S*)?(?:[@#\[/\s'\"]|$))"
)
_FOR_DEVELOPERS = re.compile(r"(?i)(?:^|[-_.])(?:ci|dev|docs?|lint|tests?)(?:$|[-_.])")


def missing_step(project: Project, paths: Iterable[Path]) -> str | None:
    """The one thing to do before these files can import the runtime, or None if they can."""
    module, root = project.settings.runtime_module, project.workspace.root
    relative = Path(*module.split("."))
    graph = None
    for path in paths:
        folders = [folder for folder in path.parents if folder.is_relative_to(root)]
        if module == RUNTIME and any(map(_declares_runtime, folders)):
            continue
        graph = graph or index_of(project.workspace, project.settings).graph
        for script in _scripts(graph, path):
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


def _declares_runtime(folder: Path) -> bool:
    """Extras and development groups do not count: a deployed program goes without them."""
    lists = (*folder.glob("requirements*.txt"), *folder.glob("requirements/*.txt"))
    files: dict[Path, Callable[[str], Iterable[str]]] = {
        folder / "pyproject.toml": _from_pyproject,
        folder / "Pipfile": lambda text: parse_toml(text).get("packages", ()),
        folder / "setup.cfg": _from_setup_cfg,
        folder / "setup.py": lambda text: _setup_strings(ast.parse(text)),
        folder / "environment.yml": _lines,
        folder / "environment.yaml": _lines,
        **{path: _lines for path in lists if not _FOR_DEVELOPERS.search(path.stem)},
    }
    for path, requirements in files.items():
        try:
            text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
            if "torchmp" in text.lower() and any(map(_REQUIREMENT.match, requirements(text))):
                return True
        except (OSError, ValueError, TypeError, AttributeError, SyntaxError, configparser.Error):
            continue  # A file that its own tool would reject declares nothing.
    return False


def _lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if not line.lstrip().startswith("#")]


def _from_pyproject(text: str) -> list[Any]:
    document = parse_toml(text)
    tools = document.get("tool", {})
    return [
        *document.get("project", {}).get("dependencies", ()),
        *tools.get("poetry", {}).get("dependencies", ()),
        *tools.get("pixi", {}).get("pypi-dependencies", ()),
    ]


def _from_setup_cfg(text: str) -> list[str]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return _lines(parser.get("options", "install_requires", fallback=""))


def _setup_strings(tree: ast.Module) -> Iterator[str]:
    """The strings given as `install_requires`, directly or through variables."""
    nodes = list(ast.walk(tree))
    values = [n.value for n in nodes if isinstance(n, ast.keyword) and n.arg == "install_requires"]
    names = {n.id for value in values for n in ast.walk(value) if isinstance(n, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Assign) and names & {ast.unparse(t) for t in node.targets}:
            values.append(node.value)
    for value in values:
        yield from (str(n.value) for n in ast.walk(value) if isinstance(n, ast.Constant))
