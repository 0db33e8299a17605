"""The guard fix: a script's work goes under `if __name__ == "__main__":`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

from ..analysis.events import (
    Assignment,
    Clock,
    Draw,
    E,
    Event,
    FileWrite,
    GlobalRead,
    Launch,
    Process,
    Seed,
)
from ..analysis.timeline import Timeline
from ..analysis.values import Kind, Obj
from ..knowledge import names
from ..lowering import nodes as ir
from . import layout
from . import script_state as state
from .repair import Problem, Repair, Scene, Splice, Withheld, attempt, where

HEADER = 'if __name__ == "__main__":'
_GUARD_TEST = re.compile(
    r"""\(?\s*(__name__\s*==\s*['"]__main__['"]|['"]__main__['"]\s*==\s*__name__)\s*\)?"""
)


def plan(scene: Scene, problems: list[Problem]) -> Iterator[Repair]:
    by_script: dict[Timeline, list[Problem]] = {}
    for problem in problems:
        by_script.setdefault(problem.occurrences[0][0], []).append(problem)
    for timeline, own in by_script.items():
        yield attempt(own, partial(_fill, scene, timeline))


def _fill(scene: Scene, timeline: Timeline, repair: Repair) -> None:
    repair.message = "put the script's work under a main guard"
    faults = [fault for problem in repair.problems for _, fault in problem.occurrences]
    calls = [fault.event for fault in faults if fault.event is not None]
    if any(problem.code == "TMP204" for problem in repair.problems) and (
        not calls or not all(map(timeline.runs_on_reimport, calls))
    ):
        raise Withheld("only a call at the top level of the script itself can be moved")
    for problem in scene.suppressed:
        if (
            problem.code == "TMP201"
            and any(each is timeline for each, _ in problem.occurrences)
            and len(calls) < len(faults)
        ):
            raise Withheld("another launch of this script is suppressed")
    script = Script(scene, timeline, timeline.main.children)
    if len(calls) == len(faults):
        script.guard(repair, {top for call in calls if (top := state.top_of(call))})
    else:
        script.guard_all_work(repair)


@dataclass
class Script:
    """A script's top level, as the workers that import it again need it."""

    scene: Scene
    timeline: Timeline
    workers: list[Process]
    kept: set[ir.Stmt] = field(default_factory=set)
    """The statements that have to run at import."""

    def __post_init__(self) -> None:
        self.unit = self.timeline.entry
        self.statements = self.unit.module.body.statements
        self.events: dict[ir.Stmt | None, list[Event]] = {}
        for event in self.timeline.main.events:
            if event.at_import:
                self.events.setdefault(state.top_of(event), []).append(event)
        launches = [state.top_of(each) for each in self.timeline.main.all(Launch)]
        self.launches = [n for n, each in enumerate(self.statements) if each in launches]
        self.needed = state.through_functions(
            self.unit,
            set().union(*(state.names_for_worker(self.timeline, w) for w in self.workers)),
        )
        self._keep_for_workers()

    def _keep_for_workers(self) -> None:
        end = self.launches[-1] + 1 if self.launches else len(self.statements)
        self._keep_changers(self.needed, end)
        for statement in state.assigning_statements(self.timeline, self.workers):
            if statement in self.statements[:end]:
                self._keep(statement)
        if state.workers_draw(self.workers) or self._kept_events(Draw):
            for statement in self.statements[:end]:
                if any(isinstance(event, Seed) for event in self.events.get(statement, ())):
                    self._keep(statement)

    def _keep_changers(self, wanted: set[str], end: int) -> None:
        modules = self._imported_names()
        for statement in self.statements[:end]:
            if statement not in self.kept and not self._is_guard(statement):
                if (
                    state.bound_in(statement) & wanted
                    or state.may_change(statement, wanted - modules)
                    or self._passes_to_mutator(statement, wanted - modules)
                ):
                    self._keep(statement)

    def _keep(self, statement: ir.Stmt) -> None:
        """Keep a statement at module level, with all that it needs in order to run there."""
        if statement in self.kept:
            return
        self.kept.add(statement)
        position = self.statements.index(statement)
        first, last = layout.whole_lines(self.unit, statement.block, position, position)
        for neighbour in self.statements[first : last + 1]:
            self._keep(neighbour)
        used = state.free_names(statement, into_functions=False)
        if self._calls(statement) or getattr(statement, "decorators", None):
            used = state.through_functions(self.unit, used, classes=True)
        self._keep_changers(used, position)
        for earlier in self.statements[:position]:
            if any(
                str(each.key) in used
                for each in self.events.get(earlier, ())
                if isinstance(each, Assignment) and each.owner.kind is Kind.MODULE
            ):
                self._keep(earlier)

    def _imported_names(self) -> set[str]:
        imports = (each for each in self.statements if isinstance(each, ir.Import))
        return set().union(*map(state.bound_in, imports))

    def _passes_to_mutator(self, statement: ir.Stmt, wanted: set[str]) -> bool:
        """A library call whose result is dropped, such as `shuffle(rows)`, works on its arguments."""
        if not isinstance(statement, ir.Evaluate) or not isinstance(
            call := statement.value, ir.Call
        ):
            return False
        name = self._library_name(call)
        return (
            name is not None
            and not names.only_reads(name)
            and any(state.root_name(each.value) in wanted for each in call.args)
        )

    def _library_name(self, call: ir.Call) -> str | None:
        return self.timeline.frames[0].library_calls.get(call)

    def _calls(self, statement: ir.Stmt) -> list[ir.Call]:
        return [
            each for each in ir.walk(statement, into_functions=False) if isinstance(each, ir.Call)
        ]

    def _is_guard(self, statement: ir.Stmt) -> bool:
        return isinstance(statement, ir.If) and bool(
            _GUARD_TEST.fullmatch(self.unit.text(statement.test))
        )

    def _kept_events(self, kind: type[E]) -> list[E]:
        kept = (each for each in self.statements if each in self.kept)
        return [
            event for each in kept for event in self.events.get(each, ()) if isinstance(event, kind)
        ]

    def connection(self) -> str:
        """Why workers that import the script would be cut off from their parent, if they would."""
        for read in (
            read
            for worker in self.workers
            for each in worker.family()
            for read in each.all(GlobalRead)
        ):
            if read.connection is not None:
                return (
                    f"a worker reaches `{read.key}` as a global ({where(read.site)}), and would silently"
                    " get its own under spawn; pass it as an argument first"
                )
        return ""

    def set_only_in_guard(self) -> str:
        """Whether workers may use a global, on a path not followed, that importing does not set."""
        guards = [each for each in self.statements if self._is_guard(each)]
        outside = set().union(
            *(state.bound_in(each) for each in self.statements if each not in guards)
        )
        own = {each.key for worker in self.workers for each in worker.all(Assignment)}
        lost = sorted(set().union(*map(state.bound_in, guards)) & self.needed - outside - own)
        return (
            f"a spawned worker would lose `{lost[0]}`; pass it as an argument first" if lost else ""
        )

    def unrepeatable(self) -> str:
        """Why the globals that workers read would differ from the parent's, if they would."""
        seeded: set[object] = set()
        for event in (event for each in self.statements for event in self.events.get(each, ())):
            is_kept = state.top_of(event) in self.kept and not isinstance(
                state.top_of(event), ir.Import | ir.ImportFrom
            )
            if isinstance(event, Seed) and is_kept and event.is_constant:
                seeded.add(event.source)
            elif isinstance(event, Draw) and not is_kept:
                seeded.discard(event.source)
            elif is_kept and (
                isinstance(event, Clock)
                or (isinstance(event, Draw) and not self._is_seeded(event, seeded))
            ):
                return (
                    f"each worker would compute a different value at {where(event.site.stack()[0])}"
                )
        return ""

    def _is_seeded(self, draw: Draw, seeded: set[object]) -> bool:
        return draw.source in seeded or (
            isinstance(draw.source, Obj) and "seeded" in draw.source.state
        )

    def guard_all_work(self, repair: Repair) -> set[ir.Stmt]:
        """Returns the statements that it has guarded."""
        if reason := self.connection():
            raise Withheld(reason)
        if reason := self.unrepeatable():
            repair.doubt(reason)
        for_workers = set(self.kept)
        self._keep_changers(state.names_for_importers(self.scene, self.unit), len(self.statements))
        inert = self._keep_definitions_and_set_up()
        self._check_launches(for_workers)
        for write in self._kept_events(FileWrite):
            repair.doubt(f"each worker would write the file of {where(write.site)} again")
        guards = {each for each in self.statements if self._is_guard(each)}
        work = set(self.statements) - self.kept - inert - guards
        return self.guard(repair, work, (inert - self.kept) | guards)

    def _keep_definitions_and_set_up(self) -> set[ir.Stmt]:
        """Returns the statements that do no work, and so may stand on either side."""
        inert: set[ir.Stmt] = set()
        results: set[str] = set()
        for statement in self.statements:
            called = [self._library_name(call) or "" for call in self._calls(statement)]
            independent = not state.free_names(statement) & results
            if isinstance(statement, state.DEFINITIONS) or any(
                name.startswith("sys.path.") for name in called
            ):
                self._keep(statement)
            elif independent and self._sets_up(statement, called):
                self._keep(statement)
            elif (
                independent
                and isinstance(statement, ir.Assign | ir.Pass)
                and all(map(names.is_inert, called))
                and (statement in self.kept or not state.may_change(statement, self.needed))
            ):
                inert.add(statement)
            elif statement not in self.kept:
                results |= state.bound_in(statement)
        return inert

    def _sets_up(self, statement: ir.Stmt, called: list[str]) -> bool:
        """Whether it only imports, defines, or configures the interpreter or a library."""
        if not all(
            names.sets_up_process(name) or names.is_inert(name) or name == "builtins.print"
            for name in called
        ):
            return False
        if isinstance(statement, ir.Evaluate) and isinstance(statement.value, ir.Constant):
            return statement is self.statements[0]
        targets = (each for each in state.targets_in(statement) if not isinstance(each, ir.Name))
        return (
            any(map(names.sets_up_process, called))
            or any(state.root_name(each) in self._imported_names() for each in targets)
            or any(isinstance(each, state.DEFINITIONS) for each in ir.walk(statement))
        )

    def _check_launches(self, for_workers: set[ir.Stmt]) -> None:
        for launch in self._kept_events(Launch):
            raise Withheld(
                f"workers, importers or definitions use what the statement of {where(launch.site.stack()[0])} sets"
            )
        earlier = self.statements[: self.launches[0]] if self.launches else []
        set_before = set().union(*map(state.bound_in, earlier))
        for statement in for_workers.difference(earlier):
            if changed := sorted(state.bound_in(statement) & set_before & self.needed):
                raise Withheld(
                    f"workers read the global `{changed[0]}`, which changes between launches"
                )

    def guard(
        self, repair: Repair, work: set[ir.Stmt], neutral: Collection[ir.Stmt] = ()
    ) -> set[ir.Stmt]:
        runs: list[list[ir.Stmt]] = [[]]
        for statement in self.statements:
            joins = self._is_guard(statement) and self._can_join(statement)
            if (
                statement in work
                or joins
                or (runs[-1] and statement in neutral and not self._is_guard(statement))
            ):
                runs[-1].append(statement)
            elif runs[-1]:
                runs.append([])
        guarded: set[ir.Stmt] = set()
        for run in runs:
            while run and run[-1] not in work and not self._is_guard(run[-1]):
                run.pop()
            if work.intersection(run):
                self._wrap(repair, run)
                guarded.update(run)
        return guarded

    def _can_join(self, guard: ir.Stmt) -> bool:
        assert isinstance(guard, ir.If)
        code = self.unit.source.code
        header = code[guard.test.end : layout.line_end(code, guard.test.end)]
        return (
            guard.orelse is None
            and header.strip() == ":"
            and self._step(guard) == layout.indent_step(self.unit)
        )

    def _step(self, guard: ir.If) -> str:
        return layout.indentation(self.unit.source.code, guard.body.statements[0].start)

    def _wrap(self, repair: Repair, run: list[ir.Stmt]) -> None:
        unit, code, block = self.unit, self.unit.source.code, self.unit.module.body
        first, last = layout.whole_lines(
            unit, block, *(self.statements.index(each) for each in (run[0], run[-1]))
        )
        run = self.statements[first : last + 1]
        step = layout.indent_step(unit)
        start = layout.with_comments(unit, run[0])
        guards = [each for each in run if isinstance(each, ir.If) and self._is_guard(each)]
        if guards and guards[0] is run[0]:
            start = layout.line_end(code, guards.pop(0).end)
        else:
            header = f"if {unit.text(guards[0].test)}:" if guards else _header(code)
            repair.insert(unit, start, header + "\n")
        for guard in guards:
            header_start = layout.line_start(code, guard.start)
            layout.indent(repair, unit, start, header_start, "", step)
            repair.splices.append(
                Splice(unit, header_start, layout.line_end(code, guard.test.end), "")
            )
            start = layout.line_end(code, guard.end)
        layout.indent(repair, unit, start, run[-1].end, "", step)


def _header(code: str) -> str:
    """In the quotes that the file prefers."""
    return HEADER.replace('"', "'") if code.count("'") > code.count('"') else HEADER
