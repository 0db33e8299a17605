"""Decides which of a script's top-level statements have to run when it is imported."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import pairwise

from ...models.tables.call_effects import Product, behaviour_of
from ...models.tables.calls import LOGGING_METHODS
from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.effects import Effect
from ...timeline.events import (
    Assignment,
    E,
    Event,
    FileWrite,
    Launch,
    Process,
    Seed,
    Setting,
)
from ...timeline.facts import Reach
from ...timeline.frames import Site
from ...timeline.timeline import Timeline
from ...timeline.values import Kind, Obj
from .. import layout, scoping
from ..changes import changes_before, changes_to
from ..unfollowed import Footprints
from . import dependents
from .encounters import Encounters
from .holdings import Holdings
from .items import changed_by_loops
from .wrapping import is_guard

# Without them, a worker would import or compute something else.
VITAL = ("sys.path.", "torch.set_default_")
_OF_DEVICES = ("torch.backends.cud", "torch.cuda.")
_MAKE_FOLDERS = ("os.makedirs", "os.mkdir", "os.path.exists", "os.path.isdir")


class TopLevel:
    """On creation, `kept` holds what these workers need."""

    def __init__(self, timeline: Timeline, workers: list[Process]) -> None:
        self.timeline, self.workers, self.unit = timeline, workers, timeline.entry
        self.statements = self.unit.module.body.statements
        self.position = {each: n for n, each in enumerate(self.statements)}
        self.guards = {each for each in self.statements if is_guard(self.unit, each)}
        self.definitions = scoping.Definitions(self.unit)
        self.kept: set[ir.Stmt] = set()
        self.events: dict[ir.Stmt | None, list[Event]] = defaultdict(list)
        for event in timeline.main.events:
            if event.at_import:
                self.events[dependents.top_of(event)].append(event)
        self._launching = {dependents.top_of(each) for each in timeline.main.all(Launch)}
        self.launches = [each for each in self.statements if each in self._launching]
        imports = (each for each in self.statements if isinstance(each, ir.Import))
        self._modules: set[str] = set().union(*map(scoping.bound_in, imports))
        self.on_one_line: dict[ir.Stmt, list[ir.Stmt]] = defaultdict(list)
        for first, second in pairwise(self.statements):
            if layout.share_a_line(self.unit.source.code, first, second):
                self.on_one_line[first].append(second)
                self.on_one_line[second].append(first)
        # For each name, the statements that may change it and are not yet kept for it, in order.
        self._changers: dict[str, deque[ir.Stmt]] = defaultdict(deque)
        self.holdings, self.encounters = Holdings(timeline.frames[0]), Encounters(timeline)
        self._changed_in_place: dict[ir.Stmt | None, set[Obj]] = defaultdict(set)
        for change in changes_to(timeline, self.holdings.all()):
            if not change.is_unknown and change.top not in self._launching:
                self._changed_in_place[change.top].add(change.changed)
        for statement in self.statements:
            for name in () if statement in self.guards else self._changed_by(statement):
                self._changers[name].append(statement)
        self._drawn_from = dependents.drawn_from(workers)
        self.footprints = Footprints()
        self.unseen_reads = self.footprints.of(dependents.unfollowed_calls(workers)).reads
        self.changes = changes_before(timeline, workers)
        self.needed = self.names_for_workers()
        # What the script changes after its last launch, no worker sees.
        self._end = self.position[self.launches[-1]] + 1 if self.launches else len(self.statements)
        self._keep_for_workers()

    def names_for_workers(self, *, by_value: bool = False) -> set[str]:
        found = (
            dependents.names_for_worker(self.timeline, worker, by_value=by_value)
            for worker in self.workers
        )
        module = self.timeline.frames[0].scope
        unseen = {name for owner, name in self.unseen_reads if owner is module and not by_value}
        return self.definitions.follow(unseen.union(*found), set(), classes=False)

    def kept_events(self, kind: type[E]) -> list[E]:
        events = (
            event for each in self.statements if each in self.kept for event in self.events[each]
        )
        return [event for event in events if isinstance(event, kind)]

    def before(self, statement: ir.Stmt) -> list[ir.Stmt]:
        return self.statements[: self.position[statement]]

    def site(self, node: ir.Node) -> Site:
        return Site(self.timeline.frames[0], None, node)

    def library_name(self, call: ir.Call) -> str:
        return self.timeline.frames[0].library_name(call)

    def _keep_for_workers(self) -> None:
        self.keep_changers(self.needed, self._end)
        changing = dependents.assigning_statements(self.timeline, self.workers, self.unseen_reads)
        changing |= {
            each.top
            for each in self.changes
            if each.top and not each.is_unknown and each.top not in self._launching
        }
        self._keep(
            e for e in self.statements[: self._end] if e in changing and e not in self.guards
        )
        self._keep_seeds()

    def _keep_seeds(self) -> None:
        draws = any(each.effect & Effect.DRAW for each in self.kept_events(Event))
        if draws or self._drawn_from:
            self._keep(
                each
                for each in self.statements[: self._end]
                if any(isinstance(event, Seed) for event in self.events[each])
                if draws or not self._would_repeat_draws(each)
            )

    def keep_changers(self, wanted: set[str], end: int | None = None) -> None:
        self._keep(self._take_changers(wanted, len(self.statements) if end is None else end))

    def _take_changers(self, wanted: set[str], end: int) -> list[ir.Stmt]:
        found = []
        for name in wanted:
            waiting = self._changers.get(name)
            while waiting and self.position[waiting[0]] < end:
                found.append(waiting.popleft())
        return found

    def _changed_by(self, statement: ir.Stmt) -> set[str]:
        roots = {scoping.root_name(target) for target in scoping.targets_in(statement)}
        if statement not in self._launching:
            roots |= changed_by_loops(self.timeline.frames[0], statement)
            for each in scoping.own_scope(statement):
                if isinstance(each, ir.Evaluate) and isinstance(each.value, ir.Call):
                    roots |= self._worked_on(each.value)
        assigned = {
            str(event.key)
            for event in self.events[statement]
            if isinstance(event, Assignment) and event.owner.kind is Kind.MODULE
        }
        if changed := self._changed_in_place.get(statement):
            roots |= self.holdings.holders(changed)
        return set(filter(None, roots - self._modules)) | scoping.bound_in(statement) | assigned

    def _worked_on(self, call: ir.Call) -> set[str | None]:
        """A call whose result is dropped, such as `shuffle(rows)`, is made for what it changes."""
        roots: set[str | None] = set()
        if isinstance(call.func, ir.Attribute) and call.func.name not in LOGGING_METHODS:
            roots.add(scoping.root_name(call.func))
        if (name := self.library_name(call)) and not behaviour_of(name).keeps_arguments:
            roots.update(scoping.root_name(each.value) for each in call.args)
        return roots

    def _keep(self, statements: Iterable[ir.Stmt]) -> None:
        """Keep statements at module level, with all that they need in order to run there."""
        pending = list(statements)
        while pending:
            statement = pending.pop()
            if statement not in self.kept:
                self.kept.add(statement)
                pending += self.on_one_line[statement]
                pending += self._take_changers(self.uses(statement), self.position[statement])
                pending += self.encounters.changers_before(statement)

    def uses(self, statement: ir.Stmt) -> set[str]:
        """The globals that running the statement may look up."""
        used = scoping.free_names(statement, into_functions=False)
        used |= scoping.annotation_names(self.unit, statement)
        if scoping.calls_in(statement) or getattr(statement, "decorators", None):
            return self.definitions.follow(used, set())
        return used

    def keep_definitions_and_set_up(self) -> set[ir.Stmt]:
        """Returns the statements that do no work, and so may stand on either side of a guard."""
        inert: set[ir.Stmt] = set()
        results: set[str] = set()
        for statement in self.statements:
            if statement in self.guards:
                continue
            called = [self.library_name(call) for call in scoping.calls_in(statement)]
            independent = results.isdisjoint(scoping.free_names(statement))
            may_set_up = independent and statement not in self._launching
            sets_up = may_set_up and self._sets_up(statement, called)
            if (
                isinstance(statement, scoping.DEFINITIONS)
                or any(map(_is_vital, called))
                or (independent and not called and _is_metadata(statement))
                or (sets_up and self._matters_to_workers(statement))
            ):
                self._keep([statement])
            elif self._would_repeat_draws(statement):
                continue
            elif sets_up or (independent and self._is_inert(statement, called)):
                inert.add(statement)
            elif statement not in self.kept:
                results |= scoping.bound_in(statement)
        self._keep_seeds()
        return inert - self.kept

    def _would_repeat_draws(self, statement: ir.Stmt) -> bool:
        """Whether all that it does is a seeding that forked workers drop, and spawned ones keep."""
        fresh = {each for each in self._drawn_from if not each.survives_fork}
        are_fresh = [isinstance(e, Seed) and e.source in fresh for e in self.events[statement]]
        return bool(are_fresh) and all(are_fresh) and not scoping.bound_in(statement)

    def _is_inert(self, statement: ir.Stmt, called: list[str]) -> bool:
        if self.makes_folder(statement):
            return True
        is_comment = isinstance(statement, ir.Evaluate) and isinstance(statement.value, ir.Constant)
        return (
            (is_comment or isinstance(statement, ir.Assign | ir.Pass))
            and all(behaviour_of(name).product is Product.CONSTANT for name in called)
            and not scoping.stores_into(statement, self.needed)
        )

    def makes_folder(self, statement: ir.Stmt) -> bool:
        """Whether it only makes a folder that is missing, so that running it again does nothing."""
        called = {self.library_name(call) for call in scoping.calls_in(statement)}
        others = called.difference(_MAKE_FOLDERS)
        return (
            not called.isdisjoint(_MAKE_FOLDERS[:2])
            and all(behaviour_of(name).product is Product.CONSTANT for name in others)
            and not any(isinstance(each, ir.Jump | ir.Assert) for each in ir.walk(statement))
            and not scoping.bound_in(statement)
            and not any(isinstance(each, FileWrite) for each in self.events[statement])
        )

    def _sets_up(self, statement: ir.Stmt, called: list[str]) -> bool:
        """Whether it only imports, defines, or configures the interpreter or a library."""
        if isinstance(statement, ir.Evaluate) and isinstance(statement.value, ir.Constant):
            return statement is self.statements[0]
        events = [each for each in self.events[statement] if isinstance(each, Setting | Seed)]
        configuring = {each.site.node for each in events if _is_set_up(each)}
        for call, name in zip(scoping.calls_in(statement), called, strict=True):
            behaviour = behaviour_of(name)
            is_light = behaviour.product is Product.CONSTANT or behaviour.effect is Effect.PRINT
            if not (is_light or call in configuring):
                return False
        targets = (each for each in scoping.targets_in(statement) if not isinstance(each, ir.Name))
        return (
            bool(configuring)
            or "logging.getLogger" in called
            or any(scoping.root_name(each) in self._modules for each in targets)
            or _defines(statement)
        )

    def _matters_to_workers(self, set_up: ir.Stmt) -> bool:
        events = [each for each in self.events[set_up] if isinstance(each, Setting | Seed)]
        only_load = all(each.form is Form.LOADER for each in self.workers)
        return (
            not events
            or _defines(set_up)
            or any(
                isinstance(each, Setting)
                and (each.reach is not Reach.SPAWN or each.name.startswith("sys.path"))
                and not (only_load and each.name.startswith(_OF_DEVICES))
                for each in events
            )
        )


def _is_metadata(statement: ir.Stmt) -> bool:
    """`__all__`, `__version__` and their like, which tools look for at module level."""
    names = scoping.bound_in(statement) if isinstance(statement, ir.Assign) else set()
    return bool(names) and all(each.startswith("__") and each.endswith("__") for each in names)


def _defines(statement: ir.Stmt) -> bool:
    return any(isinstance(each, scoping.DEFINITIONS) for each in scoping.own_scope(statement))


def _is_set_up(event: Setting | Seed) -> bool:
    """Drawing a plot also changes a library's state, and is work."""
    if isinstance(event, Seed):
        return True
    is_plot = event.name.startswith(("matplotlib.pyplot.", "seaborn.")) and "rc" not in event.name
    return event.reach is not Reach.FORK and not is_plot


def _is_vital(name: str) -> bool:
    return name.startswith(VITAL) or behaviour_of(name).product is Product.CLASS
