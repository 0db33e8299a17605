"""Puts top-level statements under guards, in their order, joining the guards that are there."""

from __future__ import annotations

import re
from collections.abc import Collection

from ...index.modules import Unit
from ...syntax import nodes as ir
from .. import layout
from ..plan import Plan, Splice

_HEADER = 'if __name__ == "__main__":'
_TESTS = ("__name__==__main__", "__main__==__name__")


def is_guard(unit: Unit, statement: ir.Stmt) -> bool:
    if not isinstance(statement, ir.If):
        return False
    return re.sub(r"""[\s()'"]""", "", unit.text(statement.test)) in _TESTS


def guard(
    plan: Plan, unit: Unit, work: Collection[ir.Stmt], inert: Collection[ir.Stmt] = ()
) -> set[ir.Stmt]:
    """Guard the work, with the inert statements that lie within it. Returns all that it guards."""
    runs: list[list[ir.Stmt]] = [[]]
    for statement in unit.module.body.statements:
        if statement in work or _can_join(unit, statement) or (runs[-1] and statement in inert):
            runs[-1].append(statement)
        elif runs[-1]:
            runs.append([])
    guarded: set[ir.Stmt] = set()
    for run in runs:
        while run and run[-1] in inert:
            run.pop()
        if any(statement in work for statement in run):
            _wrap(plan, unit, run)
            guarded.update(run)
    return guarded


def _can_join(unit: Unit, statement: ir.Stmt) -> bool:
    if not isinstance(statement, ir.If) or not is_guard(unit, statement):
        return False
    code, end = unit.source.code, statement.test.end
    step = layout.indentation(code, statement.body.statements[0].start)
    is_bare = code[end : layout.line_end(code, end)].strip() == ":"
    return is_bare and statement.orelse is None and step == layout.indent_step(unit)


def _wrap(plan: Plan, unit: Unit, run: list[ir.Stmt]) -> None:
    code, block, step = unit.source.code, unit.module.body, layout.indent_step(unit)
    first, last = layout.whole_lines(unit, block, *map(block.statements.index, (run[0], run[-1])))
    run = block.statements[first : last + 1]
    start = layout.with_comments(unit, run[0])
    guards = [each for each in run if isinstance(each, ir.If) and is_guard(unit, each)]
    if guards and guards[0] is run[0]:
        start = layout.line_end(code, guards.pop(0).end)
    elif guards:
        plan.insert(unit, start, f"if {unit.text(guards[0].test)}:\n")
    else:
        quote = "'" if code.count("'") > code.count('"') else '"'
        plan.insert(unit, start, _HEADER.replace('"', quote) + "\n")
    for joined in guards:
        header = layout.line_start(code, joined.start)
        layout.indent(plan, unit, start, header, "", step)
        plan.splices.append(Splice(unit, header, layout.line_end(code, joined.test.end), ""))
        start = layout.line_end(code, joined.end)
    layout.indent(plan, unit, start, run[-1].end, "", step)
