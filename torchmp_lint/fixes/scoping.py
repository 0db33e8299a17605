"""What a piece of lowered code does with names, judging by its text alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..index.modules import Unit
from ..syntax import nodes as ir

DEFINITIONS = (ir.FunctionDef, ir.ClassDef, ir.Import, ir.ImportFrom)


def root_name(node: ir.Expr) -> str | None:
    while isinstance(node, ir.Attribute | ir.Subscript | ir.Call | ir.Starred):
        node = node.func if isinstance(node, ir.Call) else node.value
    return node.id if isinstance(node, ir.Name) else None


def targets_in(node: ir.Node) -> Iterator[ir.Expr]:
    """What it assigns to or deletes, in its own scope."""
    pending: list[ir.Expr | None] = []
    for each in own_scope(node):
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


def own_scope(node: ir.Node | ir.Block) -> Iterator[ir.Node]:
    if isinstance(node, ir.Node):
        yield node
    if not isinstance(node, ir.FunctionDef | ir.ClassDef | ir.Lambda):
        for child in ir.children(node):
            yield from own_scope(child)


def bound_in(node: ir.Node) -> set[str]:
    names = {target.id for target in targets_in(node) if isinstance(target, ir.Name)}
    for each in own_scope(node):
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


def through_functions(script: Unit, names: set[str], *, classes: bool = False) -> set[str]:
    """These names, and all that the script's functions among them go on to use."""
    kinds = (ir.FunctionDef, ir.ClassDef) if classes else (ir.FunctionDef,)
    definitions = [
        each
        for top in script.module.body.statements
        for each in own_scope(top)
        if isinstance(each, kinds)
    ]
    found = set(names)
    while fresh := [each for each in definitions if bound_in(each) & found]:
        definitions = [each for each in definitions if each not in fresh]
        found.update(*map(free_names, fresh))
    return found


def calls_in(statement: ir.Stmt) -> list[ir.Call]:
    return [each for each in ir.walk(statement, into_functions=False) if isinstance(each, ir.Call)]


def stores_into(statement: ir.Stmt, names: set[str]) -> bool:
    """Whether it sets one of the names, or an attribute or item of what one holds."""
    roots = {root_name(target) for target in targets_in(statement)}
    return not names.isdisjoint(roots | bound_in(statement))
