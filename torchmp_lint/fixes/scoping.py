"""What a piece of lowered code does with names, judging by its text alone."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache

from ..index.modules import Unit
from ..syntax import nodes as ir

DEFINITIONS = (ir.FunctionDef, ir.ClassDef, ir.Import, ir.ImportFrom)
_STRING_OR_NAME = re.compile(r"""#.*|"[^"]*"|'[^']*'|(?<![\w.])([^\W\d]\w*)""")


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


def annotation_names(unit: Unit, statement: ir.Stmt) -> set[str]:
    """What running it looks up for the annotations of variables, which the tree leaves out."""
    found: set[str] = set()
    for each in ir.walk(statement, into_functions=False):
        if isinstance(each, ir.Assign):
            text = unit.source.code[each.targets[-1].end : each.value.start]
        else:
            text = unit.text(each).partition(":")[2] if isinstance(each, ir.Pass) else ""
        found.update(filter(None, _STRING_OR_NAME.findall(text)))
    return found


class Definitions:
    """A script's functions and classes, with the globals that each goes on to use."""

    def __init__(self, script: Unit) -> None:
        self._by_name: dict[str, list[ir.FunctionDef | ir.ClassDef]] = {}
        for each in own_scope(script.module.body):
            if isinstance(each, ir.FunctionDef | ir.ClassDef):
                self._by_name.setdefault(bound_in(each).pop(), []).append(each)
        self._uses = cache(free_names)

    def follow(self, names: Iterable[str], found: set[str], *, classes: bool = True) -> set[str]:
        """Add the names to `found`, with all that their definitions use. Returns what is new."""
        fresh: set[str] = set()
        pending = list(names)
        while pending:
            name = pending.pop()
            if name not in found:
                found.add(name)
                fresh.add(name)
                for each in self._by_name.get(name, ()):
                    if classes or isinstance(each, ir.FunctionDef):
                        pending += self._uses(each)
        return fresh


def calls_in(statement: ir.Stmt) -> list[ir.Call]:
    return [each for each in ir.walk(statement, into_functions=False) if isinstance(each, ir.Call)]


def stores_into(statement: ir.Stmt, names: set[str]) -> bool:
    """Whether it sets one of the names, or an attribute or item of what one holds."""
    roots = {root_name(target) for target in targets_in(statement)}
    return not names.isdisjoint(roots | bound_in(statement))


def top_level_of(statement: ir.Stmt) -> ir.Stmt:
    while statement.block.owner is not None:
        statement = statement.block.owner
    return statement


def top_level_at(unit: Unit, offset: int) -> ir.Stmt:
    statements = unit.module.body.statements
    return statements[bisect_right(statements, offset, key=lambda each: each.end)]
