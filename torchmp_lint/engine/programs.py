"""Chooses where analysis starts: scripts, and library functions that nothing calls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..analysis.import_graph import ImportGraph
from ..analysis.project import Project, Unit
from ..knowledge.calls import LAUNCH_CALLS, LAUNCH_WORDS
from ..lowering import nodes as ir
from ..source.file import UnreadableError


@dataclass(frozen=True)
class LibraryEntry:
    unit: Unit
    owner: str | None
    code: ir.Code

    @property
    def called_as(self) -> str:
        return self.owner if self.owner and self.code.name == "__init__" else self.code.name


def files_that_matter(project: Project, graph: ImportGraph) -> list[Path]:
    """Those from which both a launch and a target can be reached."""
    workspace = project.workspace
    launchers = []
    for path in workspace.files:
        try:
            if any(map(workspace.read(path).__contains__, LAUNCH_WORDS)):
                launchers.append(path)
        except UnreadableError as error:
            project.unreadable[path] = error
    if not launchers:
        return []
    found = graph.reaching(launchers)
    if len(workspace.targets) < len(workspace.files):
        found &= graph.reaching(workspace.targets)
    return sorted(found)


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


def library_entries(units: list[Unit]) -> list[LibraryEntry]:
    """The functions that may reach a launch, judging by names, with callers before callees."""
    remaining = [entry for unit in units for entry in _functions(unit)]
    launching = set(LAUNCH_CALLS)
    for unit in units:
        launching |= _other_names(unit, launching)
    rounds: list[list[LibraryEntry]] = []
    while fresh := [
        entry for entry in remaining if not launching.isdisjoint(entry.code.names.called)
    ]:
        rounds.append(fresh)
        launching.update(entry.called_as for entry in fresh if entry.called_as[:2] != "__")
        taken = {entry.code for entry in fresh}
        remaining = [entry for entry in remaining if entry.code not in taken]
    found = [entry for each in reversed(rounds) for entry in each]
    called = {name for entry in found for name in entry.code.names.called - {entry.called_as}}
    return sorted(found, key=lambda entry: entry.called_as in called)


def _functions(unit: Unit) -> Iterator[LibraryEntry]:
    for statement in unit.module.body.statements:
        if isinstance(statement, ir.FunctionDef):
            yield LibraryEntry(unit, None, statement.code)
        elif isinstance(statement, ir.ClassDef):
            for member in statement.body.statements:
                if isinstance(member, ir.FunctionDef):
                    yield LibraryEntry(unit, statement.name, member.code)


def _other_names(unit: Unit, launching: set[str]) -> set[str]:
    """What the file calls launchers by: its import aliases, and its subclasses of them."""
    names: set[str] = set()
    for statement in unit.module.body.statements:
        if isinstance(statement, ir.ImportFrom):
            names.update(a.asname for a in statement.aliases if a.asname and a.name in launching)
        elif isinstance(statement, ir.ClassDef):
            bases = {unit.text(base).rpartition(".")[2] for base in statement.bases}
            names.update([statement.name] if bases & (launching | names) else [])
    return names
