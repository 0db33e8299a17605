"""Whether a project or a script declares torchmp-lint, which brings the runtime, as a dependency.

Extras and development groups do not count: a deployed program goes without them.
"""

from __future__ import annotations

import ast
import configparser
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import yaml
from pip_requirements_parser import InstallRequirement, OptionLine, PipError, RequirementsFile

from ..settings.pyproject import parse_toml

_REQUIREMENT = re.compile(
    r"(?i)\s*(?:torchmp[-_.]lint(?![\w.-])"
    r"|(?:-e\s+)?\S*(?:/|egg=)torchmp[-_]lint(?:\.git|-\d\S*)?(?:[@#\[/\s'\"]|$))"
)
_FOR_DEVELOPERS = re.compile(r"(?i)(?:^|[-_.])(?:ci|dev|docs?|lint|tests?)(?:$|[-_.])")
_SCRIPT_METADATA = re.compile(r"(?m)^# /// script\n((?:#(?: .*)?\n)+)# ///$")
_MALFORMED = (
    OSError, ValueError, TypeError, AttributeError, SyntaxError, RecursionError,
    configparser.Error, yaml.YAMLError, PipError,
)  # fmt: skip


def project_requires_linter(folder: Path) -> bool:
    lists = (*folder.glob("requirements*.txt"), *folder.glob("requirements/*.txt"))
    readers: dict[Path, Callable[[Path], Iterable[str]]] = {
        folder / "pyproject.toml": _from_pyproject,
        folder / "Pipfile": lambda path: parse_toml(_text(path)).get("packages", ()),
        folder / "setup.cfg": _from_setup_cfg,
        folder / "setup.py": lambda path: _setup_strings(ast.parse(path.read_bytes())),
        folder / "environment.yml": _from_conda,
        folder / "environment.yaml": _from_conda,
        **{path: _from_pip for path in lists if not _FOR_DEVELOPERS.search(path.stem)},
    }
    return any(
        _names_linter(partial(read, path)) for path, read in readers.items() if path.is_file()
    )


def script_requires_linter(code: str) -> bool:
    """By its inline metadata (PEP 723)."""
    found = _SCRIPT_METADATA.search(code)
    table = re.sub(r"(?m)^# ?", "", found[1]) if found else ""
    return _names_linter(lambda: parse_toml(table).get("dependencies", ()))


def _names_linter(requirements: Callable[[], Iterable[str]]) -> bool:
    try:
        return any(map(_REQUIREMENT.match, requirements()))
    except _MALFORMED:
        return False  # A file that its own tool would reject declares nothing.


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig")


def _from_pip(path: Path) -> Iterator[str]:
    """With what it includes. The parser's own recursion would never leave a cycle of `-r`."""
    files = [path]
    for file in files:
        for each in RequirementsFile.parse(str(file)):
            if isinstance(each, InstallRequirement):
                yield each.name or each.link.url
            elif isinstance(each, OptionLine):
                for name in each.options.get("requirements", ()):
                    included = file.parent / name
                    if included.is_file() and not any(map(included.samefile, files)):
                        files.append(included)


def _from_conda(path: Path) -> Iterator[str]:
    for entry in yaml.safe_load(path.read_bytes()).get("dependencies", ()):
        for each in entry.get("pip", ()) if isinstance(entry, dict) else [entry]:
            included = re.match(r"(?:-r|--requirement)\s+(?:file:)?(\S+)", each)
            yield from _from_pip(path.parent / included[1]) if included else [each]


def _from_pyproject(path: Path) -> Iterator[str]:
    document = parse_toml(_text(path))
    tools = document.get("tool", {})
    yield from document.get("project", {}).get("dependencies", ())
    yield from tools.get("pixi", {}).get("pypi-dependencies", ())
    for name, constraint in tools.get("poetry", {}).get("dependencies", {}).items():
        if not (isinstance(constraint, dict) and constraint.get("optional")):
            yield name
    dynamic = tools.get("setuptools", {}).get("dynamic", {}).get("dependencies", {})
    files = dynamic.get("file", ())
    for name in [files] if isinstance(files, str) else files:
        yield from _from_pip(path.parent / name)


def _from_setup_cfg(path: Path) -> list[str]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(_text(path))
    return parser.get("options", "install_requires", fallback="").splitlines()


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
