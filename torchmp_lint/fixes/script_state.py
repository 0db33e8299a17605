"""Which of a script's top-level statements its workers and importers rely on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..analysis.events import (
    Assignment,
    Draw,
    Event,
    Form,
    GlobalRead,
    Opaque,
    Process,
    Seed,
    Write,
)
from ..analysis.project import Unit
from ..analysis.timeline import Timeline
from ..analysis.values import Class, Function, Kind
from ..lowering import nodes as ir
from .repair import Scene, Withheld

DEFINITIONS = (ir.FunctionDef, ir.ClassDef, ir.Import, ir.ImportFrom)


def top_statement(statement: ir.Stmt) -> ir.Stmt:
    while statement.block.owner is not None:
        statement = statement.block.owner
    return statement


def top_of(event: Event) -> ir.Stmt | None:
    """The script's top-level statement during which an event of the main process happens."""
    statement = event.site.stack()[0].statement
    return None if statement is None else top_statement(statement)


def root_name(node: ir.Expr) -> str | None:
    while isinstance(node, ir.Attribute | ir.Subscript | ir.Call | ir.Starred):
        node = node.func if isinstance(node, ir.Call) else node.value
    return node.id if isinstance(node, ir.Name) else None


def targets_in(node: ir.Node) -> Iterator[ir.Expr]:
    """What it assigns to or deletes, in its own scope."""
    pending: list[ir.Expr | None] = []
    for each in _own_scope(node):
        if isinstance(each, ir.Assign):
            pending += each.targets
        elif isinstance(each, ir.AugAssign | ir.For | ir.WithItem | ir.Walrus | ir.Delete):
            pending.append(each.target)
    while pending:
        target = pending.pop()
        if isinstance(target, ir.Display):
            pending += target.items
        elif isinstance(target, ir.Starred):
            pending.append(target.value)
        elif target is not None:
            yield target


def _own_scope(node: ir.Node | ir.Block) -> Iterator[ir.Node]:
    if isinstance(node, ir.Node):
        yield node
    if not isinstance(node, ir.FunctionDef | ir.ClassDef | ir.Lambda):
        for child in ir.children(node):
            yield from _own_scope(child)


def bound_in(node: ir.Node) -> set[str]:
    names = {target.id for target in targets_in(node) if isinstance(target, ir.Name)}
    for each in _own_scope(node):
        if isinstance(each, ir.Import | ir.ImportFrom):
            names.update(alias.asname or alias.name.partition(".")[0] for alias in each.aliases)
        elif isinstance(each, ir.FunctionDef | ir.ClassDef):
            names.add(each.name if isinstance(each, ir.ClassDef) else each.code.name)
        elif isinstance(each, ir.Case):
            names.update(each.captures)
    return names


def free_names(node: ir.Node | ir.Block, *, into_functions: bool = True) -> set[str]:
    """The names that it may look up outside itself."""
    if isinstance(node, ir.Name):
        return {node.id}
    if isinstance(node, ir.Code):
        names = set().union(*(free_names(parameter) for parameter in node.parameters))
        return names | (free_names(node.body) - node.names.bound if into_functions else set())
    parts: Iterable[ir.Node | ir.Block] = ir.children(node)
    if isinstance(node, ir.Assign):
        parts = [node.value, *(each for each in node.targets if not isinstance(each, ir.Name))]
    names = set().union(*(free_names(part, into_functions=into_functions) for part in parts))
    if isinstance(node, ir.Comprehension):
        own = {
            each.id for c in node.clauses for each in ir.walk(c.target) if isinstance(each, ir.Name)
        }
        return (names - own) | free_names(node.clauses[0].iterable)
    return names


def names_for_worker(timeline: Timeline, process: Process) -> set[str]:
    """The script's globals that a worker may read: those seen, and those on paths not followed."""
    script = timeline.entry
    names: set[str] = set()
    for each in process.family():
        reads = (read for read in each.all(GlobalRead) if read.owner.kind is Kind.MODULE)
        names.update(str(read.key) for read in reads if getattr(read.owner, "unit", None) is script)
        for frame in timeline.frames_of(each):
            if frame.unit is script and frame.function is not None:
                names |= _globals_of(frame.function)
        unfollowed = not each.resolved or bool(each.all(Opaque))
        for definition in each.payload.definitions:
            if definition.site.unit is script:
                names |= _names_of(definition, whole=unfollowed)
    return names


def _globals_of(function: Function) -> set[str]:
    names, scope = free_names(function.code), function.scope
    while scope.parent is not None:
        names, scope = names - scope.names.bound, scope.parent
    return names


def _names_of(definition: Function | Class, *, whole: bool) -> set[str]:
    if isinstance(definition, Function):
        own = set() if definition.is_local or definition.owner else {definition.code.name}
        return own | _globals_of(definition)
    names = set() if definition.is_local else {definition.name}
    for member in (each for cls in definition.mro for each in cls.attrs.values()):
        if isinstance(member, Function) and (whole or member.code.name in _PICKLE_HOOKS):
            names |= _globals_of(member)
    return names


_PICKLE_HOOKS = ("__setstate__", "__reduce__", "__new__", "__len__", "__getitems__")


def through_functions(script: Unit, names: set[str], *, classes: bool = False) -> set[str]:
    """These names, and all that the script's functions among them go on to use."""
    kinds = (ir.FunctionDef, ir.ClassDef) if classes else (ir.FunctionDef,)
    definitions = [
        each
        for top in script.module.body.statements
        for each in _own_scope(top)
        if isinstance(each, kinds)
    ]
    found = set(names)
    while fresh := [each for each in definitions if bound_in(each) & found]:
        definitions = [each for each in definitions if each not in fresh]
        found.update(*map(free_names, fresh))
    return found


def names_for_importers(scene: Scene, script: Unit) -> set[str]:
    names: set[str] = set()
    for path in sorted(scene.graph.importers(script.path) - {script.path}):
        unit = scene.project.unit(path)
        if unit is None:
            raise Withheld(f"{path.name} imports this script, and cannot be read")
        used = _names_used_by(unit, script.path.stem)
        if used is not None and not used:
            raise Withheld(f"{path.name} imports this script in order to run it")
        names |= used or set()
    return through_functions(script, names, classes=True)


def _names_used_by(importer: Unit, module: str) -> set[str] | None:
    """None if it does not import the module after all."""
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
    return used if imports_it or aliases else None


def may_change(statement: ir.Stmt, names: set[str]) -> bool:
    """Whether its text shows it to set one of the names, or to alter what one holds."""
    if bound_in(statement) & names or any(
        root_name(each) in names for each in targets_in(statement)
    ):
        return True
    for node in _own_scope(statement):
        if isinstance(node, ir.Evaluate) and isinstance(call := node.value, ir.Call):
            if isinstance(call.func, ir.Attribute) and root_name(call.func) in names:
                return True
    return False


def assigning_statements(timeline: Timeline, workers: list[Process]) -> set[ir.Stmt]:
    """The top-level statements whose assignments, at any depth of calls, workers were seen to read."""
    reads = [
        read for worker in workers for each in worker.family() for read in each.all(GlobalRead)
    ]
    slots = {(read.owner, read.key) for read in reads}
    reached = {each for read in reads for each in read.payload.objects}
    changes: list[Event] = [
        each
        for each in timeline.main.all(Assignment)
        if (each.owner, each.key) in slots or each.owner in reached
    ]
    changes += [each for each in timeline.main.all(Write) if each.storages & reached]
    return {top for each in changes if each.at_import and (top := top_of(each))}


def workers_draw(workers: list[Process]) -> bool:
    return any(
        not draw.indirect and isinstance(draw.source, str)
        for worker in workers
        if worker.form is not Form.LOADER and not worker.all(Seed)
        for draw in worker.all(Draw)
    )
