"""Finds the unrelated bug, if there is one, that surely ends a process before it gets somewhere.

A path condition may have forgotten facts, so "surely" is read from the text: the statement that
raises stands earlier in a block around the place, and no test or `return` leads past it.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..syntax import nodes as ir
from .events import Crash, Process
from .facts import Trait
from .frames import Site
from .values import Bound, Class, Function, Obj

_MODES = ("no_grad", "inference_mode", "autocast", "accumulate", "no_sync")
_CONDITIONAL = (ir.Conditional, ir.Boolean, ir.Comprehension, ir.Assert)


def crash_before(places: Iterable[tuple[Process, Site]], *, has_ranks: bool) -> Crash | None:
    found = (
        crash
        for process, site in places
        for crash in process.all(Crash)
        if has_ranks or not crash.needs_ranks
        if not site.stack()[0].unit.source.is_notebook  # Its later cells can still be run.
        if _dominates(crash.site.stack(), site.stack())
    )
    return next(found, None)


def _dominates(first: list[Site], second: list[Site]) -> bool:
    """Whether every run that gets to the second call stack has been at the first."""
    depth = next((n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    if depth is None or first[depth].frame is not second[depth].frame:
        return False
    statement, later = _unconditional(first[depth]), second[depth].statement
    return (
        statement is not None
        and later is not None
        and statement.end <= later.start < _surely_run(statement).statements[-1].end
        and all(map(_has_one_meaning, first[depth:]))
        and all(map(_is_in_every_call, first[depth + 1 :]))
    )


def _surely_run(statement: ir.Stmt) -> ir.Block:
    """The outermost block whose later statements are reached only through this one."""
    block = statement.block
    while isinstance(owner := block.owner, ir.With) and all(map(_catches_nothing, owner.items)):
        block = owner.block
    return block


def _catches_nothing(item: ir.WithItem) -> bool:
    match item.manager:
        case ir.Call(func=ir.Attribute(name=name) | ir.Name(id=name)):
            return name in _MODES
    return False


def _unconditional(site: Site) -> ir.Stmt | None:
    """Its statement, unless that can end without having evaluated it."""
    statement, node = site.statement, site.node
    if statement is None or any(
        isinstance(each, _CONDITIONAL) and each.start <= node.start < each.end
        for each in ir.walk(statement, into_functions=False)
    ):
        return None
    return statement


def _has_one_meaning(site: Site) -> bool:
    """A library may or may not call what it is given, and a choice may be something else."""
    frame, node = site.frame, site.node
    if isinstance(node, ir.Attribute):
        owners = [value for each, value in frame.seen if each is node.value]
        return bool(owners) and all(isinstance(each, Obj) for each in owners)
    callees = [callee for each, callee, _ in frame.calls if each is node]
    return isinstance(node, ir.Import | ir.ImportFrom) or (
        len(callees) == 1 and isinstance(callees[0], Function | Bound | Class)
    )


def _is_in_every_call(site: Site) -> bool:
    statement, function = _unconditional(site), site.frame.function
    body = function.code.body if function else site.unit.module.body
    return (
        statement is not None
        and _surely_run(statement) is body
        and (function is None or _runs_when_called(function))
        and not any(
            isinstance(each, ir.Jump) and each.kind == "return" and each.end <= statement.start
            for each in ir.walk(body, into_functions=False)
        )
    )


def _runs_when_called(function: Function) -> bool:
    """A generator or a coroutine waits, and an unknown decorator may catch what is raised."""
    waits = function.code.names.yields or function.is_async
    return not waits and Trait.OTHER_SIGNATURE not in function.traits
