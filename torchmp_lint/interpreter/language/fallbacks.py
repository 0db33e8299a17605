"""A `try` around imports or `torch.device` is taken to succeed, or its fallback would hide them."""

from __future__ import annotations

import sys
from dataclasses import replace

from ...syntax import nodes as ir
from ...timeline.values import External
from ..machine import Machine
from .variables import home_of

_ALWAYS_THERE = sys.stdlib_module_names | {"torch"}
_DEFINITIONS = (ir.Import, ir.ImportFrom, ir.FunctionDef, ir.ClassDef)


def succeeds(m: Machine, node: ir.Try) -> bool:
    """Once its body has been run."""
    return all(
        m.here.frame.library_name(each.value) == "torch.device"
        if isinstance(each, ir.Assign)
        else isinstance(each, ir.Import | ir.ImportFrom)
        for each in node.body.statements
    )


def raises_again(handler: ir.Case) -> bool:
    last = handler.body.statements[-1]
    return isinstance(last, ir.Jump) and last.kind == "raise"


def other_work(m: Machine, node: ir.Try, handler: ir.Case) -> list[ir.Stmt]:
    """What the handler does besides finding a stand-in for what the body gives."""
    given = _targets(m, node.body)
    return [
        statement
        for statement in handler.body.statements
        if given.isdisjoint(_targets(m, statement))
        and not any(isinstance(each, _DEFINITIONS) for each in ir.walk(statement))
    ]


def note_optional(m: Machine, node: ir.Try) -> None:
    """A library whose name a handler sets too may be missing, so a test for None is open."""
    replaced = {name for each in node.handlers for name in _targets(m, each.body)}
    for name in sorted(replaced & _targets(m, node.body)):
        scope = home_of(m, name)
        library = scope.attrs.get(name)
        if isinstance(library, External) and library.name.partition(".")[0] not in _ALWAYS_THERE:
            m.store.set(scope, scope.attrs, name, replace(library, is_optional=True))


def _targets(m: Machine, code: ir.Block | ir.Stmt) -> set[str]:
    """What it imports or assigns to, as that is written."""
    found: set[str] = set()
    for node in ir.walk(code, into_functions=False):
        if isinstance(node, ir.Import | ir.ImportFrom):
            found.update(each.asname or each.name.partition(".")[0] for each in node.aliases)
        for target in node.targets if isinstance(node, ir.Assign) else ():
            parts = target.items if isinstance(target, ir.Display) else [target]
            found.update(map(m.here.frame.unit.text, parts))
    return found
