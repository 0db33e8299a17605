"""Decides which of a script's top-level statements have to run when it is imported."""

from __future__ import annotations

from ...models.tables import names
from ...models.tables.calls import LOGGING_METHODS
from ...syntax import nodes as ir
from ...timeline.events import Assignment, Draw, E, Event, Launch, Process, Seed
from ...timeline.timeline import Timeline
from ...timeline.values import Kind
from .. import layout, scoping
from . import dependents
from .wrapping import is_guard


class TopLevel:
    """On creation, `kept` holds what these workers need."""

    def __init__(self, timeline: Timeline, workers: list[Process]) -> None:
        self.timeline, self.workers, self.unit = timeline, workers, timeline.entry
        self.statements = self.unit.module.body.statements
        self.guards = {each for each in self.statements if is_guard(self.unit, each)}
        self.kept: set[ir.Stmt] = set()
        self.events: dict[ir.Stmt | None, list[Event]] = {each: [] for each in self.statements}
        for event in timeline.main.events:
            if event.at_import:
                self.events.setdefault(dependents.top_of(event), []).append(event)
        launching = {dependents.top_of(each) for each in timeline.main.all(Launch)}
        self.launches = [each for each in self.statements if each in launching]
        imports = (each for each in self.statements if isinstance(each, ir.Import))
        self._modules: set[str] = set().union(*map(scoping.bound_in, imports))
        self.needed = self.names_for_workers()
        self._keep_for_workers()

    def names_for_workers(self, *, by_value: bool = False) -> set[str]:
        found = (
            dependents.names_for_worker(self.timeline, worker, by_value=by_value)
            for worker in self.workers
        )
        return scoping.through_functions(self.unit, set().union(*found))

    def kept_events(self, kind: type[E]) -> list[E]:
        events = (
            event for each in self.statements if each in self.kept for event in self.events[each]
        )
        return [event for event in events if isinstance(event, kind)]

    def before(self, statement: ir.Stmt) -> list[ir.Stmt]:
        return self.statements[: self.statements.index(statement)]

    def _keep_for_workers(self) -> None:
        # What the script changes after its last launch, no worker sees.
        seen = (
            [*self.before(self.launches[-1]), self.launches[-1]]
            if self.launches
            else self.statements
        )
        self.keep_changers(self.needed, seen)
        assigning = dependents.assigning_statements(self.timeline, self.workers)
        for statement in seen:
            if statement in assigning:
                self._keep(statement)
        if dependents.workers_draw(self.workers) or self.kept_events(Draw):
            for statement in seen:
                if any(isinstance(event, Seed) for event in self.events[statement]):
                    self._keep(statement)

    def keep_changers(self, wanted: set[str], among: list[ir.Stmt]) -> None:
        for statement in among:
            if statement not in self.kept | self.guards and self._may_change(statement, wanted):
                self._keep(statement)

    def _may_change(self, statement: ir.Stmt, wanted: set[str]) -> bool:
        values = wanted - self._modules
        if scoping.bound_in(statement) & wanted or scoping.stores_into(statement, values):
            return True
        for event in self.events[statement]:
            if (
                isinstance(event, Assignment)
                and event.owner.kind is Kind.MODULE
                and event.key in wanted
            ):
                return True
        dropped = (
            each.value for each in scoping.own_scope(statement) if isinstance(each, ir.Evaluate)
        )
        return statement not in self.launches and any(
            self._works_on(each, values) for each in dropped
        )

    def _works_on(self, call: ir.Expr, wanted: set[str]) -> bool:
        """A call whose result is dropped, such as `shuffle(rows)`, is made for what it changes."""
        if not isinstance(call, ir.Call):
            return False
        if isinstance(call.func, ir.Attribute) and scoping.root_name(call.func) in wanted:
            return call.func.name not in LOGGING_METHODS
        name = self._library_name(call)
        given = {scoping.root_name(each.value) for each in call.args}
        return bool(name) and not names.only_reads(name) and not wanted.isdisjoint(given)

    def _keep(self, statement: ir.Stmt) -> None:
        """Keep a statement at module level, with all that it needs in order to run there."""
        if statement in self.kept:
            return
        self.kept.add(statement)
        position = self.statements.index(statement)
        first, last = layout.whole_lines(self.unit, statement.block, position, position)
        for neighbour in self.statements[first : last + 1]:
            self._keep(neighbour)
        used = scoping.free_names(statement, into_functions=False)
        if scoping.calls_in(statement) or getattr(statement, "decorators", None):
            used = scoping.through_functions(self.unit, used, classes=True)
        if used:
            self.keep_changers(used, self.statements[:position])

    def _library_name(self, call: ir.Call) -> str:
        return self.timeline.frames[0].library_calls.get(call, "")

    def keep_definitions_and_set_up(self) -> set[ir.Stmt]:
        """Returns the statements that do no work, and so may stand on either side of a guard."""
        inert: set[ir.Stmt] = set()
        results: set[str] = set()
        for statement in self.statements:
            called = [self._library_name(call) for call in scoping.calls_in(statement)]
            independent = not scoping.free_names(statement) & results
            is_vital = isinstance(statement, scoping.DEFINITIONS) or any(
                map(names.is_vital, called)
            )
            if statement in self.guards:
                continue
            if is_vital or (independent and self._sets_up(statement, called)):
                self._keep(statement)
            elif independent and self._is_inert(statement, called):
                inert.add(statement)
            elif statement not in self.kept:
                results |= scoping.bound_in(statement)
        return inert - self.kept

    def _is_inert(self, statement: ir.Stmt, called: list[str]) -> bool:
        is_comment = isinstance(statement, ir.Evaluate) and isinstance(statement.value, ir.Constant)
        return (
            (is_comment or isinstance(statement, ir.Assign | ir.Pass))
            and all(map(names.is_inert, called))
            and not scoping.stores_into(statement, self.needed)
        )

    def _sets_up(self, statement: ir.Stmt, called: list[str]) -> bool:
        """Whether it only imports, defines, or configures the interpreter or a library."""
        others = {
            name for name in called if not (names.sets_up_process(name) or names.is_inert(name))
        }
        if others - {"builtins.print"}:
            return False
        if isinstance(statement, ir.Evaluate) and isinstance(statement.value, ir.Constant):
            return statement is self.statements[0]
        targets = (each for each in scoping.targets_in(statement) if not isinstance(each, ir.Name))
        return (
            any(map(names.sets_up_process, called))
            or any(scoping.root_name(each) in self._modules for each in targets)
            or any(isinstance(each, scoping.DEFINITIONS) for each in ir.walk(statement))
        )
