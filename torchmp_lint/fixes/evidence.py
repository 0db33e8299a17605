"""What a planner can find out about the project, beyond the violations that it is given."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

from ..index.modules import TOP_LEVEL, CodeId, Unit
from ..index.project import Index
from ..rules.catalogue import Violation
from ..syntax import nodes as ir
from ..timeline.events import Event
from ..timeline.frames import Frame, Site
from ..timeline.timeline import Timeline
from ..timeline.values import Value

_T = TypeVar("_T")


@dataclass(eq=False)
class FixRequest:
    """One finding, with each program and path by which it is reached."""

    code: str
    occurrences: Sequence[tuple[Timeline, Violation]]


class Evidence:
    """An edit changes every program that runs the code, so it answers for all of them."""

    def __init__(
        self,
        index: Index,
        timelines_running: Callable[[CodeId], list[Timeline]],
        scripts_running: Callable[[CodeId, Set[Path]], list[Timeline]],
        suppressed: list[FixRequest],
    ) -> None:
        self.index, self.suppressed = index, suppressed
        self.timelines_running = cache(timelines_running)
        """The programs that run some code, and have a launch or a finding."""
        self.scripts_running = scripts_running
        """Those among some scripts that run it, with or without a launch."""
        self._answers: dict[Hashable, object] = {}

    def once(self, function: Callable[..., _T], *arguments: Hashable) -> _T:
        """Call a function, unless it has had these arguments. Each finding asks much the same."""
        if (key := (function, *arguments)) not in self._answers:
            self._answers[key] = function(*arguments)
        return cast("_T", self._answers[key])

    def runs_of(self, frame: Frame) -> list[Frame]:
        """Every run of the frame's function, or of its file's top level."""
        return self.runs_of_code(frame.code_id)

    def runs_of_code(self, code: CodeId, beside: CodeId | None = None) -> list[Frame]:
        """In all programs, or in those that run the other code too."""
        timelines = self.timelines_running(beside or code)
        return [run for each in timelines for run in self.once(_frames_by_code, each)[code]]

    def calls_during(self, code: CodeId, statements: Set[ir.Stmt]) -> list[Frame]:
        """The calls, at any depth, that these statements of a function make."""
        found: list[Frame] = []
        for timeline in self.timelines_running(code):
            called = self.once(_frames_by_statement, timeline)
            numbers = {n for each in statements for n in called.get(each, ())}
            found += [timeline.frames[n] for n in sorted(numbers)]
        return found

    def events_during(self, unit: Unit, statement: ir.Stmt) -> list[Event]:
        """What happens while a statement runs, its calls included."""
        owner = statement.block.owner
        while owner is not None and not isinstance(owner, ir.FunctionDef):
            owner = owner.block.owner
        timelines = self.timelines_running(
            CodeId(unit.path, owner.code.start if owner else TOP_LEVEL)
        )
        tables = (self.once(_events_by_statement, each) for each in timelines)
        return [event for each in tables for event in each.get(statement, ())]

    def values_at(self, frame: Frame, node: ir.Expr) -> list[Value]:
        """What an expression evaluates to, in every run of the frame's code."""
        return [value for run in self.runs_of(frame) for each, value in run.seen if each is node]

    def library_name(self, site: Site) -> str | None:
        """The library function that the call at a site always calls."""
        if not isinstance(site.node, ir.Call):
            return None
        calls = (run.library_calls for run in self.runs_of(site.frame) or [site.frame])
        names = {each[site.node] for each in calls if site.node in each}
        return names.pop() if len(names) == 1 else None


def _frames_by_code(timeline: Timeline) -> dict[CodeId, list[Frame]]:
    found: dict[CodeId, list[Frame]] = defaultdict(list)
    for frame in timeline.frames:
        found[frame.code_id].append(frame)
    return found


def _events_by_statement(timeline: Timeline) -> dict[ir.Stmt | None, list[Event]]:
    found: dict[ir.Stmt | None, list[Event]] = defaultdict(list)
    for event in timeline.all(Event):
        for site in event.site.stack():
            found[site.statement].append(event)
    return found


def _frames_by_statement(timeline: Timeline) -> dict[ir.Stmt | None, list[int]]:
    found: dict[ir.Stmt | None, list[int]] = defaultdict(list)
    for number, frame in enumerate(timeline.frames):
        for site in frame.call.stack() if frame.call else ():
            found[site.statement].append(number)
    return found
