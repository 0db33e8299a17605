"""Where a project names a script in text: in settings, in metadata and in commands."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from ...index.modules import Unit
from ...index.project import Index
from ...source.commands import is_shell_script
from ...source.configuration import is_configuration
from ...source.discovery import files_named
from ...source.errors import UnreadableError
from ...source.roots import DISTRIBUTION_FILES
from ...syntax import nodes as ir
from ..evidence import Evidence
from ..plan import Withheld, place_in
from ..scoping import bound_in

_NAMES_ENTRY_POINTS = (*DISTRIBUTION_FILES, "Procfile")
_HOLD_COMMANDS = ("bin", "scripts", "tools")


def of_definitions(evidence: Evidence, script: Unit) -> Iterator[tuple[str, str]]:
    """Where a library is told to import one of them, as by `_target_: train.Net`, and its name."""
    tops = script.module.body.statements
    defined = set().union(
        *(bound_in(e) for e in tops if isinstance(e, ir.ClassDef | ir.FunctionDef))
    )
    named = re.compile(rf"""(?:["']|: +|=)(?:\w+\.)*{re.escape(script.path.stem)}[.:](\w+)""")
    for path, text in _naming(evidence, script):
        for found in named.finditer(text):
            if found[1] in defined:
                yield place_in(path, text, found.start()), found[1]


def check_entry_points(index: Index, script: Unit) -> None:
    named = re.compile(rf"(?<![\w/-]){re.escape(script.path.stem)} *: *[A-Za-z_]")
    folders = (each for each in script.path.parents if each.is_relative_to(index.workspace.root))
    for path in (folder / name for folder in folders for name in _NAMES_ENTRY_POINTS):
        if found := named.search(text := _text(index, path)):
            place = place_in(path, text, found.start())
            raise Withheld(f"{place} names this file as an entry point")


def check_commands(evidence: Evidence, script: Unit) -> None:
    """Python that is not analysed: `python -c`, a notebook's magic, a file without a suffix."""
    parts = [re.escape(each) for each in script.path.with_suffix("").parts]
    module = "(?:{})".format("|".join(r"\.".join(parts[start:]) for start in range(len(parts))))
    statement = rf"(?:import +(?:[\w.]+, *)*{module}(?![\w.])|from +{module} +import\b)"
    for path, text in _naming(evidence, script):
        is_source = path in evidence.index.workspace.files
        lead = r"""["']-c["'],\s*\w*["'](?:.*; *)?""" if is_source else r"""(?:^|["';])[ \t]*"""
        pattern = rf"{lead}{statement}|%(?:aimport|load_ext) +(?:[\w.]+, *)*{module}(?![\w.])"
        if path.suffix != ".json" and (found := re.search(pattern, text, re.MULTILINE)):
            raise Withheld(f"{place_in(path, text, found.end())} imports this script in a command")


def _naming(evidence: Evidence, script: Unit) -> Iterator[tuple[Path, str]]:
    """The other files that hold the script's name."""
    for path in evidence.once(_files, evidence.index):
        if path != script.path and script.path.stem in (text := _text(evidence.index, path)):
            yield path, text


def _files(index: Index) -> list[Path]:
    def is_wanted(name: str) -> bool:
        return is_configuration(name) or is_shell_script(name) or "." not in name

    root = index.workspace.root
    # Elsewhere, files without a suffix are mostly data.
    others = (
        each
        for each in files_named(root, index.settings, is_wanted)
        if each.suffix or each.parent == root or each.parent.name in _HOLD_COMMANDS
    )
    return [*index.workspace.files, *others]


def _text(index: Index, path: Path) -> str:
    try:
        return index.workspace.read(path).decode(errors="replace")
    except UnreadableError:
        return ""
