"""Adds the imports that edits need, and removes those that they leave unused."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..index.modules import Unit
from ..index.project import Index
from ..models.tables.torch_api import THREAD_VARIABLES
from ..settings.schema import RUNTIME, Settings
from ..syntax import nodes as ir
from .guard.importers import as_importer
from .import_order import ImportOrder, imports_torch
from .layout import line_end, line_start
from .plan import Need, Splice

# Importing torch has all the effects that importing these has.
_REMOVABLE = re.compile(r"(torch\.)?multiprocessing\b|concurrent\b")
_SETS_VARIABLE = re.compile(rf"environ\b.*(?:{'|'.join(sorted(THREAD_VARIABLES))})")
# A quoted annotation, or text that is run.
_BEFORE_CODE_IN_STRING = r"(\w: *|-> *|\w\[|\b(eval|exec|cast)\(\s*[fr]?)"


def runtime_context(settings: Settings) -> str:
    return f"{RUNTIME}.get_context({'fast=True' if settings.fast_start else ''})"


def import_splices(needs: Iterable[Need], splices: list[Splice], index: Index) -> list[Splice]:
    earliest: dict[tuple[Unit, str], int] = {}
    for unit, offset, module in needs:
        earliest[unit, module] = min(offset, earliest.get((unit, module), offset))
    added = []
    for (unit, module), offset in earliest.items():
        before = [each for each in unit.module.body.statements if each.end <= offset]
        if not any(_binds(each, module) for each in before):
            source = index.settings.runtime_module if module == RUNTIME else module
            line = f"import {module}" if source == module else f"import {source} as {module}"
            order = ImportOrder(index.resolver, unit, before)
            added.append(order.splice(source, line, loads_torch=module in (RUNTIME, "torch")))
    units = dict.fromkeys(each.unit for each in splices if each.end > each.start and each.text)
    edits = [*added, *splices]
    return added + [each for unit in units for each in _removals(index, unit, edits)]


def may_load_torch_early(need: Need, index: Index) -> bool:
    """Whether the runtime's import would come before settings that torch reads when it loads."""
    unit = need.unit
    if need.module not in (RUNTIME, "torch") or _has_torch_by(unit, need.offset):
        return False
    if "environ" in unit.source.code and any(map(imports_torch, ir.walk(unit.module.body))):
        return True
    others = index.graph.imported_by(index.graph.reaching([unit.path])) - {unit.path}
    return any(_sets_variable_before_torch(index, each) for each in sorted(others))


def _sets_variable_before_torch(index: Index, path: Path) -> bool:
    setting = _SETS_VARIABLE.search(index.modules.outline(path).code)
    unit = index.modules.unit(path) if setting else None
    return setting is not None and unit is not None and not _has_torch_by(unit, setting.start())


def _has_torch_by(unit: Unit, offset: int) -> bool:
    return any(imports_torch(each) for each in unit.module.body.statements if each.end <= offset)


def _bound_by(alias: ir.Alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _binds(statement: ir.Stmt, name: str) -> bool:
    aliases = statement.aliases if isinstance(statement, ir.Import | ir.ImportFrom) else []
    return name in map(_bound_by, aliases)


def _removals(index: Index, unit: Unit, splices: list[Splice]) -> Iterator[Splice]:
    own, code = [each for each in splices if each.unit is unit], unit.source.code
    first = last = 0  # The latest stretch of lines that is removed.
    for statement in unit.module.body.statements:
        if not isinstance(statement, ir.Import | ir.ImportFrom):
            continue
        start, end = line_start(code, statement.start), line_end(code, statement.end)
        prefix = f"{statement.module}." if isinstance(statement, ir.ImportFrom) else ""
        unused = [
            alias
            for alias in statement.aliases
            if _REMOVABLE.match(prefix + alias.name)
            and _loses_last_use(index, unit, _bound_by(alias), own)
        ]
        is_edited = any(each.start < end and start < each.end for each in own)
        if not unused or is_edited or "#" in unit.text(statement):
            continue
        if unused != statement.aliases:
            yield Splice(unit, statement.start, statement.end, _without(unit, statement, unused))
        elif code[start:end].partition("#")[0].strip() == unit.text(statement):
            first, last = first if start == last else start, end
            is_alone = not first or code.endswith("\n\n", 0, first)
            is_gap = is_alone and code.startswith("\n", end)
            is_filled = any(first <= each.start <= end for each in own)
            yield Splice(unit, start, end + (is_gap and not is_filled), "")


def _loses_last_use(index: Index, unit: Unit, name: str, splices: list[Splice]) -> bool:
    word = re.compile(rf"(?<![\w.]){name}\b")
    outline = index.modules.outline(unit.path)
    # The outline has the annotations that the tree lacks, and the tree has f-strings.
    nodes = (each for each in ir.walk(unit.module.body) if isinstance(each, ir.Name))
    uses = {each.start() for each in word.finditer(outline.text)}
    uses |= {each.start for each in nodes if each.id == name}
    for each in ir.walk(unit.module.body):
        if isinstance(each, ir.Import | ir.ImportFrom):
            uses -= set(range(each.start, each.end))
    if not uses or any(word.search(each.text) for each in splices):
        return False
    if not all(any(each.start <= use < each.end for each in splices) for use in uses):
        return False
    importers = (index.modules.unit(path) for path in index.graph.importers(unit.path))
    in_string = rf"""["']{name}["'.]|{_BEFORE_CODE_IN_STRING}["'][^"'\n]*{word.pattern}"""
    return not re.search(in_string, unit.source.code) and not any(
        each is None or ((found := as_importer(each, unit)) and name in found.names)
        for each in importers
    )


def _without(unit: Unit, statement: ir.Stmt, aliases: list[ir.Alias]) -> str:
    head, keyword, names = re.split(r"(\bimport\b)", unit.text(statement), maxsplit=1)
    names = re.sub(r"\s*\\\n\s*", " ", names)
    for alias in aliases:
        spelled = re.escape(alias.name) + (rf"\s+as\s+{alias.asname}" if alias.asname else "")
        names = re.sub(rf"(?<![\w.]){spelled}\s*,\s*|,\s*{spelled}\s*$", "", names, count=1)
        names = re.sub(rf",\s*{spelled}(?=\s*\))", "", names, count=1)
    return head + keyword + re.sub(r"\n[ \t]+\)", "\n)", names)
