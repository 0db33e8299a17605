"""A loop that changes its items also changes every global that holds the same items."""

from __future__ import annotations

from ...models.tables.calls import CHANGING_METHODS
from ...syntax import nodes as ir
from ...timeline.frames import Frame
from .. import scoping

_PASS_ITEMS_ON = ("sorted", "reversed", "filter", "list", "enumerate", "zip")
_WALKS = ("modules", "named_modules", "children", "named_children", "values", "items")
_CHANGE = CHANGING_METHODS | {"eval", "train", "pop", "setdefault", "clear", "sort"}


def changed_by_loops(top_level: Frame, statement: ir.Stmt) -> set[str]:
    """As `rows` is by a loop over `sorted(rows)`."""
    loops = (each for each in scoping.own_scope(statement) if isinstance(each, ir.For))
    pending = [each.iterable for each in loops if _changes_items(each)]
    found: set[str] = set()
    while pending:
        items = pending.pop()
        if not isinstance(items, ir.Name):
            pending += _sources(top_level, items)
        elif items.id not in found:
            found.add(items.id)
            earlier = (e for e in statement.block.statements if e.start < statement.start)
            binders = (each for each in earlier if items.id in scoping.bound_in(each))
            pending += [each.value for each in binders if isinstance(each, ir.Assign)]
    return found


def _changes_items(loop: ir.For) -> bool:
    changed = [each for each in scoping.targets_in(loop) if not isinstance(each, ir.Name)]
    for each in scoping.own_scope(loop.body):
        match each:
            case ir.Evaluate(value=ir.Call(func=ir.Attribute(name=name) as method)):
                changed += [method] if name in _CHANGE or name.endswith("_") else []
    items = ir.names_in(loop.target)
    return not items.isdisjoint(map(scoping.root_name, changed))


def _sources(top_level: Frame, items: ir.Expr) -> list[ir.Expr]:
    match items:
        case ir.Comprehension(element=ir.Name(), clauses=[clause, *_]):
            return [clause.iterable]
        case ir.Call(func=ir.Attribute(value=owner, name=name)) if name in _WALKS:
            return [owner]
        case ir.Call() if top_level.library_name(items).removeprefix("builtins.") in _PASS_ITEMS_ON:
            return [each.value for each in items.args if each.keyword is None]
    return []
