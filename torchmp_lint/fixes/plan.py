"""What a planner answers: splices, and how far they can be trusted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..index.modules import Unit
from ..rules.catalogue import Violation
from ..syntax import nodes as ir
from ..timeline.frames import Site
from ..timeline.timeline import Timeline
from ..timeline.values import Obj
from .evidence import Evidence, FixRequest

_NAME_WIDTH = 40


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
class Plan:
    requests: list[FixRequest]
    message: str = ""
    splices: list[Splice] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    unsafe: str = ""
    """Why it cannot be shown to be safe."""
    withheld: str = ""
    carried: str = ""
    """Something that workers get only because the runtime carries it."""
    examined: set[ir.Node] = field(default_factory=set)
    """What a planner has dealt with for an earlier occurrence."""

    def replace(self, unit: Unit, node: ir.Node, text: str) -> None:
        """Parentheses go with the node, and may have been all that set it off from a keyword."""
        code = unit.source.code
        before = " " * code[node.start - 1 : node.start].isalnum()
        after = " " * code[node.end : node.end + 1].isalnum()
        self.splices.append(Splice(unit, node.start, node.end, before + text + after))

    def delete(self, unit: Unit, start: int, end: int) -> None:
        self.splices.append(Splice(unit, start, end, ""))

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


def place_in(path: Path, text: str, offset: int) -> str:
    """As `where`, for a file that is only searched."""
    return f"{path.name}:{text.count(chr(10), 0, offset) + 1}"


def where(site: Site) -> str:
    return position(site.unit, site.node)


def named(made: Obj) -> str:
    """An object as its user knows it: by its variable, or else by the code that makes it."""
    site = made.site
    node = site.node
    if isinstance(site.statement, ir.Assign) and site.statement.value is node:
        node = site.statement.targets[0]
    text = site.unit.text(node)
    if len(text) > _NAME_WIDTH or "\n" in text:
        head = site.unit.text(node.func) if isinstance(node, ir.Call) else text
        text = head.partition("\n")[0][:_NAME_WIDTH] + ("..." if head == text else "(...)")
    return f"`{text}` ({where(site)})"


def position(unit: Unit, node: ir.Node) -> str:
    location = unit.source.location(node.start, node.start)
    cell = f"cell {location.cell}:" if location.cell else ""
    return f"{unit.path.name}:{cell}{location.start.row}"


Planner = Callable[[Evidence, list[FixRequest]], Iterator[Plan]]


def attempt(requests: list[FixRequest], fill: Callable[[Plan], None]) -> Plan:
    plan = Plan(requests)
    try:
        fill(plan)
    except Withheld as reason:
        return Plan(requests, withheld=str(reason))
    return plan


def one_by_one(fill: Callable[[Evidence, Plan, Timeline, Violation], None]) -> Planner:
    """A planner for a fix that deals with each finding on its own."""

    def planner(evidence: Evidence, requests: list[FixRequest]) -> Iterator[Plan]:
        for request in requests:

            def fill_all(plan: Plan, request: FixRequest = request) -> None:
                for timeline, violation in request.occurrences:
                    fill(evidence, plan, timeline, violation)

            yield attempt([request], fill_all)

    return planner
