"""What each of a script's top-level statements comes upon, at any depth of calls and imports."""

from __future__ import annotations

from collections import defaultdict

from ...syntax import nodes as ir
from ...timeline.events import Assignment
from ...timeline.frames import Frame, Site
from ...timeline.timeline import Timeline
from ...timeline.values import Kind, Obj, objects
from ..changes import may_read
from ..scoping import top_level_at
from .dependents import top_at, top_of


class Encounters:
    def __init__(self, timeline: Timeline) -> None:
        self.library_calls: dict[ir.Stmt | None, list[tuple[Site, str]]] = defaultdict(list)
        self._tables: dict[ir.Stmt | None, set[Obj]] = defaultdict(set)
        self._changers: dict[Obj, set[ir.Stmt]] = defaultdict(set)
        self._setters: dict[ir.Stmt | None, set[ir.Stmt]] = defaultdict(set)
        variables = []
        for each in timeline.main.all(Assignment):
            if each.at_import and (top := top_of(each)):
                if each.owner.kind is Kind.DICT:
                    self._changers[each.owner].add(top)
                elif each.owner.kind is Kind.MODULE and _is_written_out(each, timeline.frames[0]):
                    variables.append((top, each))
        for frame in timeline.frames_of(timeline.main):
            caller = frame.call and top_at(frame.call)
            if isinstance(caller, ir.Import | ir.ImportFrom):
                self._setters[caller] |= {top for top, each in variables if may_read(frame, each)}
            for node, name in frame.library_calls.items():
                top = caller or top_level_at(frame.unit, node.start)
                self.library_calls[top].append((Site(frame, None, node), name))
            for each_node, value in frame.seen:
                if tables := self._changers.keys() & objects(value):
                    self._tables[caller or top_level_at(frame.unit, each_node.start)] |= tables

    def changers_before(self, statement: ir.Stmt) -> list[ir.Stmt]:
        """Of what it meets without naming it: an import may read a table or a module's global."""
        changers = {each for table in self._tables[statement] for each in self._changers[table]}
        changers |= self._setters[statement]
        return sorted((e for e in changers if e.start < statement.start), key=lambda e: e.start)


def _is_written_out(store: Assignment, script: Frame) -> bool:
    """As `config.SIZE = 5` is. A function that sets another module's global may do work as well."""
    return store.site.frame is script and store.owner is not script.scope
