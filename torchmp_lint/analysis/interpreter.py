"""Runs one program: a script, or a library function with unknown arguments."""

from __future__ import annotations

from ..lowering import nodes as ir
from .conditions import IN_MAIN
from .language import dispatch, expressions, imports, iteration, members, statements
from .library.start_methods import by_main
from .machine import Invocation, Machine
from .project import Project, Unit
from .timeline import Timeline
from .values import NONE, Class, Const, Kind, Obj, Value, alternatives, objects


class _Interpreter(Machine):
    def __init__(self, project: Project, entry: Unit, budget: int) -> None:
        super().__init__(project, entry, budget)
        self.world.state["start method"] = NONE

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

    def import_module(self, name: str) -> Value:
        return imports.absolute(self, name)

    def timeline(self, function: str | None) -> Timeline:
        return Timeline(
            self.entry,
            function,
            self.main,
            self.frames,
            self.project.settings,
            self.clock,
            self.cut_at,
            self.torch_imported,
        )


def run_script(project: Project, unit: Unit, budget: int) -> Timeline:
    m = _Interpreter(project, unit, budget)
    # Spawn imports neither a notebook nor a package's `__main__.py` again.
    is_package_main = unit.path.name == "__main__.py" and project.is_package(str(unit.path.parent))
    if unit.source.is_notebook or is_package_main:
        m.path = frozenset({IN_MAIN})
    name = by_main(m, Const("__main__"), Const("__mp_main__"))
    imports.run_module(m, imports.new_module(m, unit, name))
    return m.timeline(None)


def run_function(
    project: Project, unit: Unit, owner: str | None, name: str, budget: int
) -> Timeline:
    """Call a function, or a method of a new instance of `owner`, as a library's user might."""
    m = _Interpreter(project, unit, budget)
    m.path = frozenset({IN_MAIN})
    holder = imports.load(m, str(unit.path))
    if owner is not None:
        classes = [
            each for each in alternatives(m.attribute(holder, owner)) if isinstance(each, Class)
        ]
        holder = m.invoke(classes[0], Invocation(open=True)) if classes else m.unknown()
    if name != "__init__":
        result = m.invoke(m.attribute(holder, name), Invocation(open=True))
        for generator in objects(result, Kind.ITERATOR):
            m.as_list(generator)
    return m.timeline(name if owner is None else f"{owner}.{name}")
