"""Writes guards around top-level statements, joining the guards that are there."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import pairwise

from ...index.modules import Unit
from ...syntax import nodes as ir
from .. import layout
from ..plan import Plan, Splice

_HEADER = 'if __name__ == "__main__":'
_TESTS = ("__name__==__main__", "__main__==__name__")
_BLANK_LINES = re.compile(r"(?:[ \t]*\n)*")


@dataclass(frozen=True)
class Run:
    """The statements of one guard, and those among them that move above it."""

    guarded: list[ir.Stmt] = field(default_factory=list)
    raised: list[ir.Stmt] = field(default_factory=list)


def is_guard(unit: Unit, statement: ir.Stmt) -> bool:
    if not isinstance(statement, ir.If):
        return False
    return re.sub(r"""[\s()'"]""", "", unit.text(statement.test)) in _TESTS


def can_join(unit: Unit, statement: ir.Stmt) -> bool:
    if not isinstance(statement, ir.If) or not is_guard(unit, statement):
        return False
    code, end = unit.source.code, statement.test.end
    step = layout.indentation(code, statement.body.statements[0].start)
    is_bare = code[end : layout.line_end(code, end)].strip() == ":"
    return is_bare and statement.orelse is None and step == layout.indent_step(unit)


def guard(plan: Plan, unit: Unit, runs: list[Run]) -> None:
    """Call it last: the plan's edits to a statement that moves go along with it."""
    for run in runs:
        _wrap(plan, unit, run)


def _wrap(plan: Plan, unit: Unit, run: Run) -> None:
    code, block, step = unit.source.code, unit.module.body, layout.indent_step(unit)
    ends = map(block.statements.index, (run.guarded[0], run.guarded[-1]))
    first, last = layout.whole_lines(unit, block, *ends)
    statements, raised = block.statements[first : last + 1], set(run.raised)
    guards = [each for each in statements if isinstance(each, ir.If) and is_guard(unit, each)]
    start = layout.with_comments(unit, statements[0])
    above = block.statements[first - 1] if first else None
    heading, cuts = _raise(plan, unit, run.raised, above, start)
    if guards and guards[0] is statements[0]:
        if heading:
            plan.insert(unit, start, heading)
        start = layout.line_end(code, guards.pop(0).end)
    else:
        quote = "'" if code.count("'") > code.count('"') else '"'
        header = f"if {unit.text(guards[0].test)}:" if guards else _HEADER.replace('"', quote)
        plan.insert(unit, start, f"{heading}{header}\n")
    # Each is a stretch that is not indented, and whether it is dropped as well.
    skipped = [(cut, True) for cut in cuts]
    for joined in guards:
        body = layout.line_end(code, joined.test.end)
        skipped.append(((layout.line_start(code, joined.start), body), True))
        skipped.append(((body, layout.line_end(code, joined.end)), False))
    for earlier, later in pairwise(statements):
        gap = layout.line_end(code, earlier.end)
        if later not in raised and gap <= later.start and (extra := _extra_blank_lines(code, gap)):
            skipped.append(((gap, extra), True))
    for (cut_start, cut_end), is_dropped in sorted(skipped):
        layout.indent(plan, unit, start, cut_start, "", step)
        if is_dropped:
            plan.splices.append(Splice(unit, cut_start, cut_end, ""))
        start = cut_end
    layout.indent(plan, unit, start, statements[-1].end, "", step)


def _after_blank_lines(code: str, offset: int) -> int:
    blank = _BLANK_LINES.match(code, offset)
    return blank.end() if blank else offset


def _extra_blank_lines(code: str, offset: int) -> int:
    """Where the last blank line of several starts, or 0. Inside a block, one is enough."""
    last = layout.line_start(code, _after_blank_lines(code, offset) - 1)
    return last if last > offset else 0


def _raise(
    plan: Plan, unit: Unit, raised: list[ir.Stmt], above: ir.Stmt | None, start: int
) -> tuple[str, list[tuple[int, int]]]:
    """The text that goes above the guard, and the stretches that it comes from."""
    if not raised:
        return "", []
    code, statements = unit.source.code, unit.module.body.statements
    wanted = set(raised)
    text, cuts = "", []
    blank = code[len(code[:start].rstrip()) : start].count("\n") - 1 if start else 2
    for earlier, statement in pairwise(statements):
        if statement not in wanted:
            continue
        cut_start, cut_end = (layout.line_end(code, each.end) for each in (earlier, statement))
        cut_end = _with_indented_comments(code, cut_end)
        cut_start = _with_indented_comments(code, cut_start)
        own_start = _after_blank_lines(code, cut_start)
        gap = (
            2 if _is_definition(statement) or _is_definition(above) else int(own_start > cut_start)
        )
        text += "\n" * (gap - blank) + _take(plan, unit, own_start, cut_end)
        cuts.append((cut_start, cut_end))
        above, blank = statement, 0
    return text + "\n" * (2 if _is_definition(above) else 1), cuts


def _with_indented_comments(code: str, offset: int) -> int:
    """Comments at the end of a body belong to it."""
    while code[offset : offset + 1] in (" ", "\t"):
        end = layout.line_end(code, offset)
        if not code[offset:end].lstrip().startswith("#"):
            break
        offset = end
    return offset


def _is_definition(statement: ir.Stmt | None) -> bool:
    return isinstance(statement, ir.FunctionDef | ir.ClassDef)


def _take(plan: Plan, unit: Unit, start: int, end: int) -> str:
    """A stretch of the code, with the plan's edits to it. They leave the plan."""
    inside = {e: None for e in plan.splices if e.unit is unit and start <= e.start < end}
    plan.splices[:] = [each for each in plan.splices if each not in inside]
    text = ""
    for splice in sorted(inside, key=lambda each: (each.start, each.end)):
        text += unit.source.code[start : splice.start] + splice.text
        start = splice.end
    return text + unit.source.code[start:end]
