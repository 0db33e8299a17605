"""Adds the imports that edits need."""

from __future__ import annotations

from collections.abc import Iterable

from ..index.modules import Unit
from ..models.tables.names import BRINGS_TORCH
from ..settings.schema import RUNTIME, Settings
from ..syntax import nodes as ir
from .layout import line_end, whole_lines, with_comments
from .plan import Need, Splice


def runtime_context(settings: Settings) -> str:
    return f"{RUNTIME}.get_context({'fast=True' if settings.fast_start else ''})"


def import_splices(needs: Iterable[Need], settings: Settings) -> list[Splice]:
    earliest: dict[tuple[Unit, str], int] = {}
    for unit, offset, module in needs:
        earliest[unit, module] = min(offset, earliest.get((unit, module), offset))
    splices = []
    for (unit, module), offset in earliest.items():
        before = [each for each in unit.module.body.statements if each.end <= offset]
        if not any(_binds(each, module) for each in before):
            vendored = module == RUNTIME and settings.runtime_module != RUNTIME
            line = (
                f"import {settings.runtime_module} as {module}" if vendored else f"import {module}"
            )
            at = _place(unit, before, module)
            splices.append(Splice(unit, at, at, line + "\n"))
    return splices


def may_load_torch_early(need: Need) -> bool:
    """Whether the runtime's import would come before settings that torch reads when it loads."""
    unit = need.unit
    if need.module not in (RUNTIME, "torch") or "environ" not in unit.source.code:
        return False
    early = (each for each in unit.module.body.statements if each.end <= need.offset)
    nested = (each for each in ir.walk(unit.module.body) if isinstance(each, ir.Stmt))
    return not any(map(_imports_torch, early)) and any(map(_imports_torch, nested))


def _imports_torch(statement: ir.Stmt) -> bool:
    if isinstance(statement, ir.ImportFrom):
        return statement.module.partition(".")[0] in BRINGS_TORCH
    aliases = statement.aliases if isinstance(statement, ir.Import) else []
    return any(each.name.partition(".")[0] in BRINGS_TORCH for each in aliases)


def _binds(statement: ir.Stmt, name: str) -> bool:
    return isinstance(statement, ir.Import | ir.ImportFrom) and any(
        (alias.asname or alias.name.partition(".")[0]) == name for alias in statement.aliases
    )


def _place(unit: Unit, before: list[ir.Stmt], module: str) -> int:
    """The runtime imports torch, so it goes after torch, and after whatever has to precede that."""
    code, body = unit.source.code, unit.module.body
    imports = [each for each in before if isinstance(each, ir.Import | ir.ImportFrom)]
    plain = [each for each in imports if isinstance(each, ir.Import)]
    if module == RUNTIME:
        after = [each for each in plain if each.aliases[0].name.startswith("torch")] or imports
    else:
        after = plain[:1] or imports
    if not after:
        return with_comments(unit, body.statements[len(before)])
    position = body.statements.index(after[-1])
    _, last = whole_lines(unit, body, position, position)
    return line_end(code, body.statements[last].end)
