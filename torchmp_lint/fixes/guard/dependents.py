"""What a script's workers and importers rely on."""

from __future__ import annotations

import os
from contextlib import suppress

from ...index.modules import Unit, is_test_file
from ...settings.launchers import Form
from ...source.file import UnreadableError
from ...syntax import nodes as ir
from ...timeline.events import (
    Assignment,
    Draw,
    Event,
    GlobalRead,
    Opaque,
    Payload,
    Process,
    Seed,
    Write,
)
from ...timeline.facts import GlobalGenerator
from ...timeline.timeline import Timeline
from ...timeline.values import Class, Function, Scope
from ..evidence import Evidence
from ..plan import Withheld
from ..scoping import DEFINITIONS, bound_in, free_names, through_functions

_IMPLICIT_METHODS = ("__setstate__", "__reduce__", "__new__", "__len__", "__getitems__")


def top_of(event: Event) -> ir.Stmt | None:
    """The script's top-level statement during which an event of the main process happens."""
    statement = event.site.stack()[0].statement
    while statement is not None and statement.block.owner is not None:
        statement = statement.block.owner
    return statement


def global_reads(workers: list[Process]) -> list[GlobalRead]:
    return [read for worker in workers for each in worker.family() for read in each.all(GlobalRead)]


def names_for_worker(timeline: Timeline, process: Process, *, by_value: bool = False) -> set[str]:
    """The script's globals that a worker may read: those seen, and those on paths not followed.

    With `by_value`, leave out those that the runtime sends along with a lambda or the like.
    """
    script = timeline.entry
    names: set[str] = set()
    functions: list[Function] = []
    for each in process.family():
        for read in each.all(GlobalRead):
            if isinstance(read.owner, Scope) and read.owner.unit is script:
                names.update([] if by_value and read.comes_along else [str(read.key)])
        names.update(_names_to_pickle(script, each.payload) if not by_value else ())
        functions += [frame.function for frame in timeline.frames_of(each) if frame.function]
        unfollowed = not each.resolved or bool(each.all(Opaque))
        for definition in each.payload.definitions:
            functions += _functions_of(definition, whole=unfollowed)
    defined = {
        name
        for top in script.module.body.statements
        if isinstance(top, DEFINITIONS)
        for name in bound_in(top)
    }
    for function in functions:
        if function.site.unit is script:
            sent = (
                by_value and function.travels_by_value and function.scope.process is timeline.main
            )
            names |= _globals_of(function) & defined if sent else _globals_of(function)
    return names


def _names_to_pickle(script: Unit, load: Payload) -> set[str]:
    found = (each for each in load.definitions if each.site.unit is script and not each.is_local)
    return {each.code.name if isinstance(each, Function) else each.name for each in found}


def _globals_of(function: Function) -> set[str]:
    names, scope = free_names(function.code), function.scope
    while scope.parent is not None:
        names, scope = names - scope.names.bound, scope.parent
    return names


def _functions_of(definition: Function | Class, *, whole: bool) -> list[Function]:
    """For a class: all its methods, or only those that are called without being followed."""
    if isinstance(definition, Function):
        return [definition]
    members = (each for cls in definition.mro for each in cls.attrs.values())
    methods = (each for each in members if isinstance(each, Function))
    return [each for each in methods if whole or each.code.name in _IMPLICIT_METHODS]


def names_for_importers(evidence: Evidence, script: Unit) -> set[str]:
    names: set[str] = set()
    if is_test_file(script.path):
        # A test runner imports it.
        definitions = (
            each for each in script.module.body.statements if isinstance(each, DEFINITIONS)
        )
        names = {
            n for each in definitions for n in bound_in(each) if n.startswith(("test_", "Test"))
        }
    _check_not_run(evidence, script)
    for path in sorted(evidence.index.graph.importers(script.path) - {script.path}):
        unit = evidence.index.modules.unit(path)
        if unit is None:
            raise Withheld(f"{path.name} imports this script, and cannot be read")
        used = _names_used_by(unit, script)
        if used is not None and not used:
            raise Withheld(f"{path.name} imports this script in order to run it")
        names |= used or set()
    return through_functions(script, names, classes=True)


def _check_not_run(evidence: Evidence, script: Unit) -> None:
    """`runpy` gives a script another `__name__`, unless it is told not to."""
    workspace = evidence.index.workspace
    for path in workspace.files:
        with suppress(UnreadableError):
            data = workspace.read(path)
            if (
                b"runpy" in data
                and os.fsencode(script.path.stem) in data
                and b"run_name" not in data
            ):
                raise Withheld(f"{path.name} may run this script through `runpy`")


def _names_used_by(importer: Unit, script: Unit) -> set[str] | None:
    """None if it does not import the script after all."""
    module = script.path.stem
    nodes = list(ir.walk(importer.module.body))
    used: set[str] = set()
    aliases: set[str] = set()
    imports_it = False
    for node in nodes:
        if isinstance(node, ir.ImportFrom) and node.module.rpartition(".")[2] == module:
            imports_it = True
            used.update(alias.name for alias in node.aliases)
            if not node.aliases:
                used.update(each.id for each in nodes if isinstance(each, ir.Name))
        if isinstance(node, ir.Import | ir.ImportFrom):
            named = [alias for alias in node.aliases if alias.name.rpartition(".")[2] == module]
            aliases.update(alias.asname or alias.name for alias in named)
        if (
            isinstance(node, ir.Constant)
            and node.value == module
            and "import_module" in importer.source.code
        ):
            imports_it = True
    used.update(
        n.name for n in nodes if isinstance(n, ir.Attribute) and importer.text(n.value) in aliases
    )
    for given in (each.value for each in nodes if isinstance(each, ir.Argument)):
        if isinstance(given, ir.Name) and given.id in aliases:
            used |= script.module.names.bound  # As in `getattr(script, name)`.
    return used if imports_it or aliases else None


def assigning_statements(timeline: Timeline, workers: list[Process]) -> set[ir.Stmt]:
    """The top-level statements that set, at any depth of calls, what workers were seen to read."""
    reads = global_reads(workers)
    slots = {(read.owner, read.key) for read in reads}
    reached = {each for read in reads for each in read.payload.objects}
    unnamed = {each for read in reads for each in read.inner_changes}
    changes: list[Event] = [
        each
        for each in timeline.main.all(Assignment)
        if (each.owner, each.key) in slots or each.owner in reached or each in unnamed
    ]
    changes += [each for each in timeline.main.all(Write) if each.storages & reached]
    return {top for each in changes if each.at_import and (top := top_of(each))}


def workers_draw(workers: list[Process]) -> bool:
    return any(
        not draw.indirect and isinstance(draw.source, GlobalGenerator)
        for worker in workers
        if worker.form is not Form.LOADER and not worker.all(Seed)
        for draw in worker.all(Draw)
    )
