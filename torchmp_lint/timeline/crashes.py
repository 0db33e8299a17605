"""Finds the unrelated bug or the check, if there is one, that ends a run before it gets somewhere.

A path condition knows the tests of `if`, but not of a loop, a handler or a `return` further in. So
"surely" is also read from the text: the statement that raises stands earlier, inside none of those.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..syntax import nodes as ir
from .events import Crash, Process
from .facts import Trait
from .frames import Site
from .path_conditions import Condition, Predicate, implies
from .ranks import holds_of_several_ranks
from .values import Bound, Class, Function, Kind, Obj, Value

_MODES = ("no_grad", "inference_mode", "autocast", "accumulate", "no_sync")
_CONDITIONAL = (ir.Conditional, ir.Boolean, ir.Comprehension, ir.Assert)


def crash_before(
    places: Iterable[tuple[Process, Site]], facts: Condition, *, has_ranks: bool
) -> Crash | None:
    """In every run of which the facts hold."""

    def holds(predicate: Predicate) -> bool:
        if predicate.subject.by_rank is None:
            return implies(facts, predicate)
        return has_ranks and holds_of_several_ranks(predicate)

    for process, site in places:
        if site.stack()[0].unit.source.is_notebook:
            continue  # Its later cells can still be run.
        for crash in (each for each in process.all(Crash) if has_ranks or not each.needs_ranks):
            is_taken = all(map(holds, crash.path))
            if (is_taken or not crash.is_check) and _dominates(crash.site, site, is_taken):
                return crash
    return None


def _dominates(one: Site, other: Site, is_taken: bool) -> bool:
    """Whether every run that gets to the other has been at the one.

    If its path `is_taken`, no `if` leads past it.
    """
    first, second = one.stack(), other.stack()
    depth = next((n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), None)
    if depth is None:
        # The other may be the very call whose arguments do not fit, or inside it.
        return isinstance(one.node, ir.Call) and len(first) <= len(second) and _has_one_meaning(one)
    if first[depth].frame is not second[depth].frame:
        return False
    statement, later = _unconditional(first[depth]), second[depth]
    if isinstance(later.node, ir.Call) and later.node.func is one.node:
        return True  # The other is inside the very method that is missing.
    if statement is None or later.statement is None:
        return False
    # A `with` is done with an item before it runs its body.
    done = first[depth].node if isinstance(statement, ir.With) else statement
    return (
        done.end <= later.statement.start < _around(statement, is_taken)[-1].statements[-1].end
        and all(map(_has_one_meaning, first[depth:]))
        and all(_is_in_every_call(each, is_taken) for each in first[depth + 1 :])
    )


def _around(statement: ir.Stmt, is_taken: bool) -> list[ir.Block]:
    """The blocks, innermost first, whose later statements are reached only through this one."""
    blocks = [statement.block]
    while True:
        match blocks[-1].owner:
            case ir.With(items=items, block=outer) if all(map(_catches_nothing, items)):
                blocks.append(outer)
            case ir.If(block=outer) if is_taken:
                blocks.append(outer)
            case _:
                return blocks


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
        if each is not node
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
    return isinstance(node, ir.Stmt) or (len(callees) == 1 and _is_own_code(callees[0]))


def _is_own_code(callee: Value) -> bool:
    if isinstance(callee, Obj) and callee.kind is Kind.PARTIAL:
        return _is_own_code(callee.attrs["func"])
    return isinstance(callee, Function | Bound | Class)


def _is_in_every_call(site: Site, is_taken: bool) -> bool:
    statement, function = _unconditional(site), site.frame.function
    if statement is None or (function is not None and not _runs_when_called(function)):
        return False
    body = function.code.body if function else site.unit.module.body
    blocks = _around(statement, is_taken)
    # What follows `if test: return` is that test's other arm, so the path tells of it.
    return blocks[-1] is body and all(
        is_taken and isinstance(each.block.owner, ir.If) and each.block.owner.block in blocks
        for each in ir.walk(body, into_functions=False)
        if isinstance(each, ir.Jump) and each.kind == "return" and each.end <= statement.start
    )


def _runs_when_called(function: Function) -> bool:
    """A generator or a coroutine waits, and an unknown decorator may catch what is raised."""
    waits = function.code.names.yields or function.is_async
    return not waits and Trait.OTHER_SIGNATURE not in function.traits
