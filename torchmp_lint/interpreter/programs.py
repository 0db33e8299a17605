"""Runs one program: a script, or a function with unknown arguments."""

from __future__ import annotations

from functools import reduce
from pathlib import Path
from typing import NamedTuple

from ..index.entry_points import Program
from ..index.project import Index
from ..syntax import nodes as ir
from ..timeline.facts import ProcessState
from ..timeline.path_conditions import IN_MAIN
from ..timeline.timeline import Timeline
from ..timeline.values import (
    NONE,
    Class,
    Const,
    Kind,
    Obj,
    Value,
    alternatives,
    known,
    narrow,
    objects,
)
from .heap import leaves
from .invocation import Invocation
from .journal import Journal
from .language import dispatch, expressions, imports, iteration, members, statements
from .library import Library
from .machine import Machine
from .module_summaries import ModuleSummaries
from .symbols import by_main


class _Interpreter(Machine):
    def evaluate(self, node: ir.Expr) -> Value:
        return expressions.evaluate(self, node)

    def execute(self, block: ir.Block) -> None:
        statements.execute(self, block.statements)

    def invoke(self, callee: Value, call: Invocation) -> Value:
        return dispatch.invoke(self, callee, call)

    def attribute(self, value: Value, name: str) -> Value:
        return members.attribute(self, value, name)

    def set_attribute(self, target: Value, name: str, value: Value) -> None:
        members.set_attribute(self, target, name, value)

    def as_list(self, value: Value) -> Obj:
        return iteration.as_list(self, value)

    def load(self, location: str) -> Value:
        return imports.load(self, location)

    def import_module(self, name: str) -> Value:
        return imports.by_name(self, name)


class Run(NamedTuple):
    timeline: Timeline
    journal: Journal
    """Its changes to the summaries' objects, which have to be swapped out before the next run."""
    loaded: set[Path]
    """The files that it imported, or tried to."""
    steps: int
    start_method: str
    """The default that it has surely set, if any."""


def run(index: Index, library: Library, summaries: ModuleSummaries | None, program: Program) -> Run:
    unit = index.modules.unit(program.path)
    assert unit is not None
    m = _Interpreter(index, library, summaries, unit)
    if program.arguments:
        m.configure(ProcessState.ARGUMENTS, Const(program.arguments))
    if program.worker_counts:
        m.configure(ProcessState.WORKER_COUNTS, Const(program.worker_counts))
    if program.overrides:
        m.configure(ProcessState.OVERRIDES, Const(program.overrides))
    if program.is_run_as_ranks:
        m.configure(ProcessState.RUN_AS_RANKS, Const(True))
    if program.start_method:
        m.configure(ProcessState.START_METHOD, Const(program.start_method))
    if program.guesses:
        m.configure(ProcessState.GUESSES, Const(program.guesses))
    if program.service is not None:
        m.here.path = frozenset({IN_MAIN})
        library.serve(m, program.service)
    elif program.function is None:
        _run_script(m)
    elif program.is_command:
        _run_command(m, program.function)
    else:
        _run_function(m, program.owner, program.function, program.section)
    library.finish(m)
    timeline = Timeline(
        unit,
        ".".join(filter(None, (program.owner, program.function))) or None,
        m.main,
        m.frames,
        index.settings,
        m.budget.cut_at,
        m.imports.has_torch,
        frozenset({unit.path, *m.imports.files, *index.graph.imported_by(m.imports.searched)}),
        frozenset(m.imports.unresolved),
    )
    method = known(
        narrow(m.world.state.get(ProcessState.START_METHOD) or NONE, frozenset({IN_MAIN}))
    )
    chosen = method if method in ("spawn", "forkserver") else ""
    return Run(timeline, m.store.journal, m.imports.files, m.steps, chosen)


def _run_script(m: Machine) -> None:
    # Spawn imports neither a notebook nor a package's `__main__.py` again.
    path = m.entry.path
    is_package_main = path.name == "__main__.py" and m.index.resolver.is_package(str(path.parent))
    if m.entry.source.is_notebook or is_package_main:
        m.here.path = frozenset({IN_MAIN})
    name = by_main(m, Const("__main__"), Const("__mp_main__"))
    imports.run_module(m, imports.new_module(m, m.entry, name))


def _run_command(m: Machine, name: str) -> None:
    """The script that an installer writes for it has a main guard."""
    m.here.path = frozenset({IN_MAIN})
    m.call(reduce(m.attribute, name.split("."), imports.load(m, str(m.entry.path))))


def _run_function(m: Machine, owner: str | None, name: str, section: Path | None) -> None:
    """Call a function, or a method of a new instance of `owner`, as a library's user might."""
    m.here.path = frozenset({IN_MAIN})
    m.imports.roots = m.index.cycles.roots(str(m.entry.path))
    holder = imports.load(m, str(m.entry.path))
    if owner is not None:
        classes = [
            each for each in alternatives(m.attribute(holder, owner)) if isinstance(each, Class)
        ]
        # What its `__init__` launches is the business of another program.
        m.budget.defers_launches = name != "__init__"
        holder = _instance_of(m, classes[0], section) if classes else m.unknown()
        m.budget.defers_launches = False
    if name == "__init__":
        results = [value for each in objects(holder) for value in (each, *each.attrs.values())]
    else:
        for each in objects(holder) if owner is not None else ():
            m.library.prepare(m, each, name)
            _fill_placeholders(m, each)
        results = [m.invoke(m.attribute(holder, name), Invocation(open=True))]
        for each in objects(holder) if owner is not None else ():
            results += m.library.follow_up(m, each, name)
    # The caller is handed these in order to iterate over them.
    records = (each for each in leaves(m, results) if each.cls and each.cls.fields)
    fields = [value for record in records for value in record.attrs.values()]
    for each in leaves(m, [*results, *fields]):
        if each.kind in (Kind.ITERATOR, Kind.LOADER):
            m.as_list(each)


def _fill_placeholders(m: Machine, instance: Obj) -> None:
    """An attribute that starts as None may have been set by the time a method is called."""
    for name, value in list(instance.attrs.items()):
        if value == NONE and name in m.imports.changing:
            m.store.set(instance, instance.attrs, name, m.any_of([NONE, m.unknown()]))


def _instance_of(m: Machine, cls: Class, section: Path | None) -> Value:
    """No line of the project makes it, so reports point to its class."""
    if cls.site.unit is m.entry:
        m.here.node = cls.site.node
    configured = m.library.settings_in(m, section) if section else {}
    return m.invoke(cls, Invocation(kwargs=configured, open=True))
