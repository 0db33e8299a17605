"""What a fix is given, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ..analysis.events import Access, Event, Frame, Site
from ..analysis.import_graph import ImportGraph
from ..analysis.project import Project, Unit
from ..analysis.timeline import Timeline
from ..analysis.values import Obj, Value
from ..lowering import nodes as ir
from ..rules.catalogue import Fault


class Splice(NamedTuple):
    unit: Unit
    start: int
    end: int
    text: str


class Need(NamedTuple):
    """A module that the code at an offset has to have imported."""

    unit: Unit
    offset: int
    module: str


@dataclass(eq=False)
class Problem:
    """One finding, with each program and path by which it is reached."""

    code: str
    occurrences: Sequence[tuple[Timeline, Fault]]


@dataclass(eq=False)
class Repair:
    problems: list[Problem]
    message: str = ""
    splices: list[Splice] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    unsafe: str = ""
    """Why it cannot be shown to be safe."""
    withheld: str = ""
    examined: set[ir.Node] = field(default_factory=set)
    """What a planner has dealt with for an earlier occurrence."""

    def replace(self, unit: Unit, node: ir.Node, text: str) -> None:
        self.splices.append(Splice(unit, node.start, node.end, text))

    def insert(self, unit: Unit, offset: int, text: str) -> None:
        self.splices.append(Splice(unit, offset, offset, text))

    def surround(self, unit: Unit, first: ir.Node, last: ir.Node, before: str, after: str) -> None:
        self.insert(unit, first.start, before)
        self.insert(unit, last.end, after)

    def call_on(self, unit: Unit, node: ir.Expr, method: str) -> None:
        if isinstance(node, ir.Name | ir.Attribute | ir.Subscript | ir.Call):
            self.insert(unit, node.end, f".{method}()")
        else:
            self.surround(unit, node, node, "(", f").{method}()")

    def doubt(self, reason: str) -> None:
        self.unsafe = self.unsafe or reason


class Withheld(Exception):
    """No edit can be shown to remove the fault. The message says why."""


@dataclass
class Scene:
    """All that is known of the project."""

    project: Project
    graph: ImportGraph
    timelines: list[Timeline]
    suppressed: list[Problem]

    @cached_property
    def frames(self) -> dict[object, list[Frame]]:
        """Every run of each function, and of each file's top level."""
        found: dict[object, list[Frame]] = {}
        for timeline in self.timelines:
            for frame in timeline.frames:
                found.setdefault(body_of(frame), []).append(frame)
        return found

    @cached_property
    def during(self) -> dict[ir.Stmt, list[Event]]:
        """What happens while each statement runs, its calls included, in any program."""
        found: dict[ir.Stmt, list[Event]] = {}
        for timeline in self.timelines:
            for event in timeline.all(Event):
                for site in event.site.stack():
                    if site.statement is not None:
                        found.setdefault(site.statement, []).append(event)
        return found

    @cached_property
    def held_over_shared_tensors(self) -> set[Obj]:
        """The program's own locks, inside which a fix may take the runtime's."""
        accesses = (each for timeline in self.timelines for each in timeline.all(Access))
        return {lock for access in accesses if access.shared for lock in access.locks}

    def values_at(self, frame: Frame, node: ir.Expr) -> list[Value]:
        """What an expression evaluates to, in every run of the frame's code."""
        runs = self.frames[body_of(frame)]
        return [value for run in runs for each, value in run.seen if each is node]

    def library_name(self, site: Site) -> str | None:
        """The library function that the call at a site always calls."""
        if not isinstance(site.node, ir.Call):
            return None
        frames = self.frames.get(body_of(site.frame), [site.frame])
        names = {
            frame.library_calls[site.node] for frame in frames if site.node in frame.library_calls
        }
        return names.pop() if len(names) == 1 else None


def body_of(frame: Frame) -> object:
    return frame.function.code if frame.function else frame.unit


def where(site: Site) -> str:
    location = site.unit.source.location(site.node.start, site.node.start)
    cell = f"cell {location.cell}:" if location.cell else ""
    return f"{site.unit.path.name}:{cell}{location.start.row}"


Planner = Callable[[Scene, list[Problem]], Iterator[Repair]]


def attempt(problems: list[Problem], fill: Callable[[Repair], None]) -> Repair:
    repair = Repair(problems)
    try:
        fill(repair)
    except Withheld as reason:
        return Repair(problems, withheld=str(reason))
    return repair


def one_by_one(fill: Callable[[Scene, Repair, Timeline, Fault], None]) -> Planner:
    """A planner for a fix that deals with each finding on its own."""

    def plan(scene: Scene, problems: list[Problem]) -> Iterator[Repair]:
        for problem in problems:

            def fill_all(repair: Repair, problem: Problem = problem) -> None:
                for timeline, fault in problem.occurrences:
                    fill(scene, repair, timeline, fault)

            yield attempt([problem], fill_all)

    return plan
