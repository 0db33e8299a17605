"""Runs of statements that one `with` can hold, and what forbids holding a lock over one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...index.modules import TOP_LEVEL, CodeId, Unit
from ...syntax import nodes as ir
from ...timeline.events import Access, Event, Launch, Peek, Send, Sleep, Wait, Write
from ...timeline.frames import Loop, Site
from ...timeline.happens_before import repeating_loops
from ...timeline.values import Kind, objects
from ..evidence import Evidence
from ..layout import whole_lines
from ..plan import position, where


@dataclass(frozen=True)
class Span:
    unit: Unit
    block: ir.Block
    first: int
    last: int

    @property
    def statements(self) -> list[ir.Stmt]:
        return self.block.statements[self.first : self.last + 1]

    @cached_property
    def code_id(self) -> CodeId:
        *_, outermost = _ancestry(self.statements[0])
        function = outermost.owner
        return CodeId(
            self.unit.path,
            function.code.start if isinstance(function, ir.FunctionDef) else TOP_LEVEL,
        )

    @cached_property
    def nested(self) -> set[ir.Stmt]:
        """Its statements, and all that are inside them."""
        nodes = (node for each in self.statements for node in ir.walk(each, into_functions=False))
        return {node for node in nodes if isinstance(node, ir.Stmt)}

    def entry(self, site: Site) -> Site | None:
        """Where the calls that lead to a site pass through this span."""
        return next((each for each in site.stack() if each.statement in self.nested), None)

    def repeating(self, event: Event) -> list[Loop]:
        """The loops within the span that repeat an event."""
        return [e for e in repeating_loops(event) if e.count != 1 and self.entry(e.site)]

    def events(self, evidence: Evidence) -> list[Event]:
        found = {event for each in self.nested for event in evidence.events_during(self.unit, each)}
        return sorted(
            found, key=lambda event: (event.site.unit.path, event.site.node.start, event.index)
        )


def around(unit: Unit, statements: Iterable[ir.Stmt]) -> Span:
    """The least span that holds these statements of one function."""
    chains = [_ancestry(statement) for statement in statements]
    block = next(
        each for each in chains[0] if not each.is_elif and all(each in chain for chain in chains)
    )
    positions = [block.statements.index(chain[block]) for chain in chains]
    return Span(unit, block, *whole_lines(unit, block, min(positions), max(positions)))


def _ancestry(statement: ir.Stmt) -> dict[ir.Block, ir.Stmt]:
    chain = {statement.block: statement}
    while (owner := statement.block.owner) is not None and not isinstance(owner, ir.FunctionDef):
        statement = chain[owner.block] = owner
    return chain


def common_sites(sites: Sequence[Site]) -> list[Site] | None:
    """The sites as seen from the innermost call that has statements and leads to them all."""
    for level in reversed(list(zip(*(site.stack() for site in sites), strict=False))):
        if all(site.frame is level[0].frame and site.statement is not None for site in level):
            return list(level)
    return None


def is_in_model(site: Site) -> bool:
    return any(objects(each.frame.receiver, Kind.MODEL) for each in site.stack())


def span_of(sites: Sequence[Site]) -> Span:
    return around(sites[0].unit, [site.statement for site in sites if site.statement is not None])


def obstacle(evidence: Evidence, span: Span) -> str:
    """Why a lock over the span could hang the program, or keep the other workers out."""
    nodes = (node for each in span.statements for node in ir.walk(each, into_functions=False))
    for node in nodes:
        if isinstance(node, ir.Yield):
            return f"the lock would be held across the `yield` at {position(span.unit, node)}"
        if isinstance(node, ir.While) and all(
            isinstance(each, ir.Pass | ir.Jump) for each in node.body.statements
        ):
            at = position(span.unit, node)
            return f"the lock would be held while {at} waits for something to happen"
    events = span.events(evidence)
    working = {loop for each in events if isinstance(each, Access) for loop in each.own_loops}
    for event in events:
        if isinstance(event, Wait | Launch | Send):
            return f"the lock would be held while {where(event.site)} waits on another process"
        if isinstance(event, Sleep | Peek) and any(
            span.entry(loop.site) and _may_poll(loop, is_working=loop in working)
            for loop in event.own_loops
        ):
            return f"the lock would be held while {where(event.site)} waits for something to happen"
        if any(lock.kind is Kind.RUNTIME_LOCK for lock in event.locks):
            return f"the lock would nest with one that is held at {where(event.site)}"
        if not isinstance(event, Access) or not event.shared:
            continue
        for loop in event.own_loops:
            repeats = loop in span.repeating(event)
            is_polled = loop.is_while and any(
                site.statement is loop.site.statement for site in event.site.stack()
            )
            if repeats and (isinstance(event, Write) or is_polled):
                return f"the lock would be held over the whole loop of {where(loop.site)}"
    return ""


def _may_poll(loop: Loop, *, is_working: bool) -> bool:
    statement = loop.site.statement
    if loop.is_while or not isinstance(statement, ir.For):
        return loop.is_while
    return not is_working and any(isinstance(each, ir.Jump) for each in ir.walk(statement.body))
