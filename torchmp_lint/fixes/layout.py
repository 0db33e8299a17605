"""Puts statements under a new header, changing nothing but indentation."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from ..index.modules import Unit
from ..syntax import nodes as ir
from ..timeline.frames import Site
from .plan import Plan, Splice, Withheld

_FORMATTERS_WIDTH = 88
_USUAL_WIDTHS = (79, _FORMATTERS_WIDTH, 100, 120)
# Such a comment holds only for the line that it is on.
_PRAGMA = re.compile(r"#.*\b(noqa|nosec|type:|pylint:|pyright:|pragma:|fmt:)", re.IGNORECASE)


def line_start(code: str, offset: int) -> int:
    return code.rfind("\n", 0, offset) + 1


def line_end(code: str, offset: int) -> int:
    """The offset just after the line feed."""
    return code.index("\n", offset) + 1


def indentation(code: str, offset: int) -> str:
    line = code[line_start(code, offset) : line_end(code, offset)]
    return line[: len(line) - len(line.lstrip(" \t\f"))].rpartition("\f")[2]


def indent_step(unit: Unit) -> str:
    """One level of indentation, as the file writes it."""
    for statement in unit.module.body.statements:
        body = statement.code.body if isinstance(statement, ir.FunctionDef) else None
        for block in [body] if isinstance(body, ir.Block) else ir.blocks_of(statement):
            if not block.inline and (
                step := indentation(unit.source.code, block.statements[0].start)
            ):
                return step
    return "    "


def share_a_line(code: str, first: ir.Stmt, second: ir.Stmt) -> bool:
    between = code[first.end : second.start]
    return "\n" not in between.replace("\\\n", "") and "#" not in between


def whole_lines(unit: Unit, block: ir.Block, first: int, last: int) -> tuple[int, int]:
    """Widen a range of statements over those that semicolons join to it."""
    code, statements = unit.source.code, block.statements
    while first > 0 and share_a_line(code, statements[first - 1], statements[first]):
        first -= 1
    while last + 1 < len(statements) and share_a_line(code, statements[last], statements[last + 1]):
        last += 1
    return first, last


def with_comments(unit: Unit, statement: ir.Stmt) -> int:
    """The start of the statement's line, or of the comments that stand right above it."""
    code = unit.source.code
    position = statement.block.statements.index(statement)
    floor = max(
        unit.source.cell_start(statement.start),
        statement.block.statements[position - 1].end if position else 0,
    )
    start, indent = line_start(code, statement.start), indentation(code, statement.start)
    while start > floor:
        above = line_start(code, start - 1)
        line = code[above:start]
        is_header = code.count("\n", 0, above) < 2 and (line.startswith("#!") or "coding" in line)
        if (
            above < floor
            or is_header
            or not line.startswith(indent + "#")
            or line.startswith("# %%")
        ):
            break
        start = above
    return start


def indent(plan: Plan, unit: Unit, start: int, end: int, current: str, step: str) -> None:
    """Indent the lines from `start` through the one that holds `end`, but not those of strings."""
    code = unit.source.code
    if unit.source.cell_start(start) != unit.source.cell_start(end):
        raise Withheld("the statements are in different cells")
    strings = [(a, b) for a, b in unit.module.long_strings if b > start and a < end]
    while start < end:
        following = line_end(code, start)
        line = code[start:following]
        if line.strip() and not any(a < start < b for a, b in strings):
            at = start + len(line) - len(line.lstrip("\f"))
            if at > start and not code.endswith("\\\n", 0, start):
                # libcst takes no indentation after a form feed, which so gets a line of its own.
                plan.insert(unit, at, "\n" + step)
            else:
                plan.insert(unit, at + len(current) * code.startswith(current, at), step)
        start = following


def wrap(plan: Plan, unit: Unit, statements: Sequence[ir.Stmt], header: str) -> None:
    code, first, last = unit.source.code, statements[0], statements[-1]
    current, owner = indentation(code, first.start), first.block.owner
    step = current.removeprefix(indentation(code, owner.start)) if owner else ""
    step = step if step and not isinstance(owner, ir.Match) else indent_step(unit)
    if first.block.inline:
        # `if done: update()` first needs lines of its own.
        current = (
            indentation(code, first.start if isinstance(owner, ir.Match | None) else owner.start)
            + step
        )
        colon = len(code[: first.start].rstrip(" \t\\\n"))
        plan.splices.append(
            Splice(unit, colon, first.start, f"\n{current}{header}\n{current}{step}")
        )
        return
    start = with_comments(unit, first)
    plan.insert(unit, start, f"{current}{header}\n")
    indent(plan, unit, start, _with_inner_comments(unit, last, current), current, step)


def _with_inner_comments(unit: Unit, statement: ir.Stmt, current: str) -> int:
    """Its end, or that of the comments which close its last block."""
    code, end = unit.source.code, statement.end
    deeper = re.compile(rf"{current}[ \t]+#.*")
    while comment := deeper.match(code, line_end(code, end)):
        if unit.source.cell_start(comment.start()) != unit.source.cell_start(end):
            break
        end = comment.end()
    return end


def width(unit: Unit) -> int:
    """How long the file lets its lines be."""
    longest = max(map(len, unit.source.code.split("\n")))
    return next((each for each in _USUAL_WIDTHS if longest <= each), longest)


def would_overflow(call: Site, growth: int) -> bool:
    """Whether a call on one line would get too long for its file, and can be given more lines."""
    code, node = call.unit.source.code, call.node
    if node not in _outermost(call.statement):
        return False
    start, end = line_start(code, node.start), line_end(code, node.end)
    line = code[start:end].rstrip()
    return (
        "\n" not in line
        and ";" not in code[start : node.start] + code[node.end : end].partition("#")[0]
        and not _PRAGMA.search(code, node.end, end)
        and len(line) + growth > width(call.unit)
    )


def _outermost(statement: ir.Stmt | None) -> list[ir.Node | None]:
    """The expressions at whose brackets a formatter would break the statement's line."""
    if isinstance(statement, ir.With):
        return [] if statement.body.inline else [statement.items[-1].manager]
    return [
        statement.iterable if isinstance(statement, ir.For) else getattr(statement, "value", None)
    ]


def one_argument_a_line(plan: Plan, unit: Unit, call: ir.Call, *more: str) -> None:
    """Lay a call out as the formatters do, with `more` arguments at its end."""
    code = unit.source.code
    outer = "\n" + indentation(code, call.start)
    inner = outer + indent_step(unit)
    match call.args:
        case [] | [ir.Argument(value=ir.Comprehension(kind="generator"))]:
            plan.insert(unit, call.close, "".join(f", {each}" for each in more))
            return
    opening = code.index("(", call.func.end) + 1
    plan.splices.append(Splice(unit, opening, call.args[0].start, inner))
    for first, second in pairwise(call.args):
        plan.splices.append(Splice(unit, first.end, second.start, "," + inner))
    ending = "".join(f",{inner}{each}" for each in more) + "," + outer
    plan.splices.append(Splice(unit, call.args[-1].end, call.close, ending))


def keyword_argument(unit: Unit, keyword: str, value: str, indent: str) -> str:
    """For a line of its own. A value that is too long for that goes in parentheses below."""
    if len(f"{indent}{keyword}={value},") <= max(width(unit), _FORMATTERS_WIDTH):
        return f"{keyword}={value}"
    return f"{keyword}=(\n{indent}{indent_step(unit)}{value}\n{indent})"
