"""The same-context fix: a lock or queue is made from the context that starts the process."""

from __future__ import annotations

from collections.abc import Iterator

from ..rules.catalogue import Violation
from ..settings.launchers import Start
from ..settings.schema import RUNTIME
from ..syntax import nodes as ir
from ..timeline.events import MakePrimitive
from ..timeline.frames import Site
from ..timeline.timeline import Timeline
from ..timeline.values import (
    Const,
    External,
    Value,
)
from .constructors import plain_call
from .evidence import Evidence
from .imports import runtime_context
from .lookup import variable
from .plan import Need, Plan, Withheld, one_by_one, where
from .scoping import targets_in


@one_by_one
def planner(evidence: Evidence, plan: Plan, timeline: Timeline, violation: Violation) -> None:
    assert violation.launch is not None
    assert isinstance(violation.event, MakePrimitive)
    plan.message = "make it from the launch's context"
    site = violation.at
    if site.node is violation.launch.handle.site.node:
        raise Withheld("the library makes it")
    if (found := plain_call(evidence, plan, site, violation.event.primitive)) is None:
        raise Withheld(f"{where(site)} does not always make the same kind of object")
    func, member = found[0].func, found[1]
    methods = {start for _, start in violation.launch.starts}
    # What spawn makes works under every start method.
    method = "forkserver" if methods == {Start.FORKSERVER} else "spawn"
    if context := _context_in_scope(evidence, site, methods):
        plan.replace(site.unit, func, f"{context}.{member}")
    elif Start.RUNTIME in methods:
        plan.replace(site.unit, func, f"{runtime_context(evidence.index.settings)}.{member}")
        plan.needs.append(Need(site.unit, func.start, RUNTIME))
    elif isinstance(func, ir.Attribute) and isinstance(func.value, ir.Name):
        plan.insert(site.unit, func.value.end, f'.get_context("{method}")')
    elif site.frame.function and "multiprocessing" in site.frame.function.code.names.bound:
        raise Withheld(f"`multiprocessing` is a local name at {where(site)}")
    else:
        plan.replace(site.unit, func, f'multiprocessing.get_context("{method}").{member}')
        plan.needs.append(Need(site.unit, func.start, "multiprocessing"))


def _context_in_scope(evidence: Evidence, site: Site, methods: set[Start]) -> str | None:
    """A variable that is set once, before this line, to the context of the launch."""
    function, top = site.frame.function, site.unit.module.body
    runs = evidence.runs_of(site.frame)
    earlier = list(_earlier_statements(site.statement))
    if function is not None:
        # A global has to be set before the function can first be called.
        definition = next(each for each in top.statements if each.end >= function.code.end)
        earlier += _earlier_statements(definition)
    for statement in earlier:
        match statement:
            case ir.Assign(targets=[ir.Name(id=name)]) if _is_bound_once(site, name):
                found = {_start_of(variable(run, name)) for run in runs}
                if found == methods and len(found) == 1:
                    return name
    return None


def _earlier_statements(statement: ir.Stmt | None) -> Iterator[ir.Stmt]:
    """Those of its function that have run whenever it does, nearest first."""
    while statement is not None:
        siblings = statement.block.statements
        yield from reversed(siblings[: siblings.index(statement)])
        statement = statement.block.owner
        if isinstance(statement, ir.FunctionDef | ir.ClassDef):
            return


def _is_bound_once(site: Site, name: str) -> bool:
    function = site.frame.function
    is_local = function is not None and name in function.code.names.bound
    body = function.code.body if function and is_local else site.unit.module.body
    if function and any(each.name == name for each in function.code.parameters):
        return False
    statements = body.statements if isinstance(body, ir.Block) else []
    targets = [each for statement in statements for each in targets_in(statement)]
    count = sum(isinstance(each, ir.Name) and each.id == name for each in targets)
    return count == 1 and name not in site.unit.module.changing


def _start_of(value: Value | None) -> Start | None:
    if not isinstance(value, External) or value.name != "multiprocessing":
        return None
    method = value.context.value if isinstance(value.context, Const) else None
    pickling = (Start.SPAWN, Start.FORKSERVER, Start.RUNTIME)
    return next((each for each in pickling if method in (each, each.value)), None)
