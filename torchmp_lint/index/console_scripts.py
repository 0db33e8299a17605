"""The commands that a project's packaging files install."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..source.errors import UnreadableError
from ..source.roots import DISTRIBUTION_FILES
from .project import Index

# From the heading of a TOML table or the key of a setuptools list, to the next one or its end.
_SCRIPTS = re.compile(
    r"^\[(?:project|tool\.poetry)\.(?:gui-)?scripts\].*?(?=^\[|\Z)"
    r"|^(?:gui-)?scripts *= *\{.*?\}"
    r"|(?:console|gui)_scripts\W*?(?:\[.*?\]|=\s*\n.*?(?=^\S|\Z))",
    re.MULTILINE | re.DOTALL,
)
_COMMENT = re.compile(r"#.*")
_REFERENCE = re.compile(r"""([\w.-]*)["']? *= *["']?([\w.]+) *: *([\w.]+)""")


def console_scripts(index: Index, near: Iterable[Path]) -> Iterator[tuple[str, Path, str]]:
    """The name, module and callable of each that is declared in a folder above these files."""
    root = index.workspace.root
    folders = {
        folder for each in {path.parent for path in near} for folder in (each, *each.parents)
    }
    for folder in sorted(each for each in folders if each.is_relative_to(root)):
        for path in (folder / name for name in DISTRIBUTION_FILES):
            for command, module, name in _declared(index, path):
                found = index.resolver.resolve(module, path, index.resolver.roots(path))
                if len(found) == len(module.split(".")):
                    yield command, Path(found[-1]), name


def _declared(index: Index, path: Path) -> list[tuple[str, str, str]]:
    try:
        text = _COMMENT.sub("", index.workspace.read(path).decode("utf-8-sig", "replace"))
    except UnreadableError:
        return []
    return [each for listed in _SCRIPTS.findall(text) for each in _REFERENCE.findall(listed)]
