"""What an expression stands for in some runs of its code, even where the analysis skipped it."""

from __future__ import annotations

import builtins
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..models.tables import names
from ..syntax import nodes as ir
from ..timeline.frames import Frame, Site
from ..timeline.values import (
    Bound,
    Choice,
    Class,
    External,
    Function,
    Kind,
    Method,
    Obj,
    Scope,
    Value,
    alternatives,
)


class Lookup:
    def __init__(self, runs: Sequence[Frame]) -> None:
        self.runs = runs
        self._seen: dict[ir.Node, dict[Value, None]] = defaultdict(dict)
        self._callees: dict[ir.Node, dict[Value, None]] = defaultdict(dict)
        for run in runs:
            for node, value in run.seen:
                self._seen[node].update(dict.fromkeys(alternatives(value)))
            for call, callee, result in run.calls:
                self._callees[call].update(dict.fromkeys(alternatives(callee)))
                self._seen[call].update(dict.fromkeys(alternatives(result)))

    def was_evaluated(self, node: ir.Expr) -> bool:
        return node in self._seen

    def callees(self, call: ir.Call) -> list[Value]:
        return list(self._callees[call]) if call in self._callees else self.values(call.func)

    def values(self, node: ir.Expr) -> list[Value]:
        """Empty if nothing is known of it."""
        if node in self._seen:
            return list(self._seen[node])
        if isinstance(node, ir.Lambda):
            sites = (Site(run, None, node) for run in self.runs)
            return [Function(node.code, at.frame.scope, {}, at, True, False) for at in sites]
        if isinstance(node, ir.Name):
            return [each for run in self.runs for each in alternatives(variable(run, node.id))]
        if isinstance(node, ir.Attribute):
            return [each for owner in self.values(node.value) for each in _member(owner, node.name)]
        if isinstance(node, ir.Subscript):
            owners = (each for each in self.values(node.value) if isinstance(each, Obj))
            return [
                each for o in owners for item in o.items.values() for each in alternatives(item)
            ]
        return []


def variable(run: Frame, name: str) -> Value | None:
    """What a name held when the run ended."""
    scope: Scope | None = run.scope
    while scope is not None:
        if name in scope.attrs or name in scope.names.bound:
            return scope.attrs.get(name)
        scope = scope.parent
    return External(f"builtins.{name}") if hasattr(builtins, name) else None


def is_set_on_every_path(value: Value | None) -> bool:
    if not isinstance(value, Choice):
        return value is not None
    conditions = [condition for condition, _ in value.options]
    alone = {predicate for each in conditions if len(each) == 1 for predicate in each}
    return not all(conditions) or any(predicate.negated() in alone for predicate in alone)


def _member(owner: Value, name: str) -> Iterator[Value]:
    if isinstance(owner, External):
        yield External(names.member(owner.name, name))
    elif isinstance(owner, Obj) and name in owner.attrs:
        yield from alternatives(owner.attrs[name])
    elif (cls := owner if isinstance(owner, Class) else getattr(owner, "cls", None)) and (
        found := cls.find(name)
    ):
        for each in alternatives(found):
            yield Bound(each, owner) if isinstance(each, Function) else each
    elif not (isinstance(owner, Obj) and owner.kind is Kind.MODULE):
        yield Method(owner, name)
