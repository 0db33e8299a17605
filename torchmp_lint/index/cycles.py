"""Groups the modules that import one another at their top levels."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from ..syntax import nodes as ir
from ..syntax.outline import Import
from .import_graph import ImportGraph
from .modules import Modules
from .resolver import Resolver, package_folder


class Cycles:
    def __init__(self, modules: Modules, resolver: Resolver, graph: ImportGraph) -> None:
        self._modules, self._resolver, self._graph = modules, resolver, graph
        self._groups: dict[str, tuple[str, ...]] = {}

    def roots(self, location: str) -> list[str]:
        """The import path under which a module is looked at apart from any program."""
        return self._resolver.roots(self._resolver.top(Path(location)))

    def group(self, location: str) -> tuple[str, ...]:
        """The files in a cycle with this one, or it alone. Outer packages come first."""
        if location not in self._groups:
            self._search(location, {}, [])
        return self._groups[location]

    def _search(self, location: str, lowest: dict[str, int], stack: list[str]) -> None:
        """Tarjan's search for strongly connected components."""
        own, depth = len(lowest), len(stack)
        lowest[location] = own
        stack.append(location)
        for other in self._imported(location):
            if other not in lowest and other not in self._groups:
                self._search(other, lowest, stack)
            if other not in self._groups:
                lowest[location] = min(lowest[location], lowest[other])
        if lowest[location] == own:
            group = tuple(sorted(stack[depth:], key=_outermost_first))
            self._groups.update(dict.fromkeys(group, group))
            del stack[depth:]

    def _imported(self, location: str) -> Iterator[str]:
        path, roots = Path(location), self.roots(location)
        unit = self._modules.unit(path)
        for statement in _imports_in(unit.module.body) if unit else ():
            found = self._graph.loaded(statement, path, roots)
            yield from (each for each in found if each.endswith(".py"))


def _outermost_first(location: str) -> tuple[object, ...]:
    return package_folder(location) is None, location.count(os.sep), location


def _imports_in(block: ir.Block) -> Iterator[Import]:
    for each in block.statements:
        if isinstance(each, ir.Import):
            yield from (Import(each.start, each.end, alias.name, (), ()) for alias in each.aliases)
        elif isinstance(each, ir.ImportFrom):
            names = tuple(alias.name for alias in each.aliases)
            yield Import(each.start, each.end, "." * each.level + each.module, names, ())
        elif isinstance(each, ir.If):
            for arm in (None if _is_false_on_import(each.test) else each.body, each.orelse):
                yield from _imports_in(arm) if arm else ()
        elif isinstance(each, ir.Try | ir.With):
            yield from _imports_in(each.body)


def _is_false_on_import(test: ir.Expr) -> bool:
    match test:
        case ir.Name(id="TYPE_CHECKING") | ir.Attribute(name="TYPE_CHECKING"):
            return True
        case ir.Operation(
            op="==", operands=[ir.Name(id="__name__"), ir.Constant(value="__main__")]
        ):
            return True
    return False
