"""The runtime needs torch, so its import would stop a program that can do without."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..index.modules import Unit
from ..settings.schema import RUNTIME
from ..syntax import nodes as ir
from ..timeline.timeline import Timeline
from .guard.wrapping import is_guard
from .import_order import imports_torch
from .plan import Plan, position


def check(plan: Plan) -> None:
    units = dict.fromkeys(each.unit for each in plan.needs if each.module in (RUNTIME, "torch"))
    timelines = dict.fromkeys(each for request in plan.requests for each, _ in request.occurrences)
    for unit in units:
        if any(map(imports_torch, unit.module.body.statements)):
            continue
        places = [_condition(unit, each) for each in _imports(unit) if imports_torch(each)]
        for timeline in timelines:
            conditions = list(_conditions(timeline))
            places += conditions if all(conditions) else []
        if place := next(filter(None, places), ""):
            plan.doubt(f"{place} makes torch optional, and {unit.path.name} would always import it")


def _conditions(timeline: Timeline) -> Iterator[str]:
    """For each way in which torch is imported, the place that makes it optional, if any does."""
    modules = dict.fromkeys(each.unit for each in timeline.frames if each.function is None)
    pending = [(timeline.entry, "")]
    seen = {(timeline.entry, False)}
    while pending:
        unit, outer = pending.pop()
        for statement in _imports(unit):
            place = outer or _condition(unit, statement)
            if imports_torch(statement):
                yield place
                continue
            words = set(re.findall(r"\w+", unit.text(statement)))
            for each in modules:
                name = each.path.parent.name if each.path.stem == "__init__" else each.path.stem
                if name in words and (each, bool(place)) not in seen:
                    seen.add((each, bool(place)))
                    pending.append((each, place))


def _imports(unit: Unit) -> list[ir.Stmt]:
    return [e for e in ir.walk(unit.module.body) if isinstance(e, ir.Import | ir.ImportFrom)]


def _condition(unit: Unit, statement: ir.Stmt) -> str:
    while (owner := statement.block.owner) is not None:
        match owner:
            case ir.If() if not is_guard(unit, owner):
                return position(unit, owner)
            case ir.Try() if owner.handlers:
                return position(unit, owner)
            case ir.With() if any("suppress(" in unit.text(each) for each in owner.items):
                return position(unit, owner)
        statement = owner
    return ""
