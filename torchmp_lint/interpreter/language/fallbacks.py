"""A `try` around imports or `torch.device` gives its own values, which a fallback would hide.

Whatever else its handlers do is run as an alternative.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ...syntax import nodes as ir
from ...timeline.path_conditions import ALWAYS, Condition, Subject, truth_of
from ...timeline.platforms import subject_for
from ...timeline.values import Class, External, Function, Scope
from ..branching import branch
from ..machine import Machine
from .variables import home_of

_ALWAYS_THERE = sys.stdlib_module_names | {"torch"}
_EXIT = re.compile(r"(?:sys\.|os\._)?(?:exit|quit)\(")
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


def run_handlers(m: Machine, node: ir.Try, execute: Callable[[list[ir.Stmt]], None]) -> None:
    there, path = _note_optional(m, node), m.here.path
    for handler in node.handlers if there and m.here.exit is None else ():
        if work := _other_work(m, node, handler):
            missing = frozenset(each.negated() for each in there)
            branch(m, [(there, lambda: None), (missing, partial(execute, work))])
            m.here.path = path


def _other_work(m: Machine, node: ir.Try, handler: ir.Case) -> list[ir.Stmt]:
    """What a handler that goes on does, besides finding a stand-in for what the body gives."""
    if raises_again(handler) or _EXIT.match(m.here.frame.unit.text(handler.body.statements[-1])):
        return []
    given = _targets(m, node.body)
    return [
        statement
        for statement in handler.body.statements
        if given.isdisjoint(_targets(m, statement))
        and not any(isinstance(each, _DEFINITIONS) for each in ir.walk(statement))
    ]


def _note_optional(m: Machine, node: ir.Try) -> Condition:
    """What holds if the body succeeds. Nothing, if it always does.

    A library whose name a handler sets too may be missing, so a test of it for None is open.
    """
    replaced = {name for each in node.handlers for name in _targets(m, each.body)}
    there = ALWAYS
    for name in sorted(_targets(m, node.body)):
        scope = home_of(m, name)
        found = scope.attrs.get(name)
        if isinstance(found, External) and found.name.partition(".")[0] not in _ALWAYS_THERE:
            there |= truth_of(subject_for(found.name))
            m.store.set(scope, scope.attrs, name, replace(found, is_optional=name in replaced))
        elif not isinstance(found, External | Scope | Function | Class):
            there |= truth_of(Subject(m.tick()))
    return there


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
