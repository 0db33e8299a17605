"""Where in the program something happens: its call stack, loops and thread."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ..index.modules import TOP_LEVEL, CodeId, Unit
from ..syntax import nodes as ir
from .path_conditions import Condition
from .values import NOTHING, Function, Obj, Scope, Table, Value

if TYPE_CHECKING:
    from .events import Launch, Process


@dataclass(slots=True, eq=False, repr=False)
class Frame:
    """One call of a function, or one run of a module's top level."""

    unit: Unit
    scope: Scope
    call: Site | None
    function: Function | None = None
    receiver: Value | None = None
    statement: ir.Stmt | None = None
    arguments: Table = field(default_factory=dict)
    seen: list[tuple[ir.Expr, Value]] = field(default_factory=list)
    """What its names, attributes and subscripts evaluated to, for fixes to refer to them."""
    results: list[tuple[Condition, Value]] = field(default_factory=list)
    library_calls: dict[ir.Call, str] = field(default_factory=dict)
    calls: list[tuple[ir.Call, Value, Value]] = field(default_factory=list)
    """Each call that it made, with the callee and the result."""
    on_yield: Callable[[Value], None] | None = None

    @property
    def code_id(self) -> CodeId:
        return CodeId(self.unit.path, self.function.code.start if self.function else TOP_LEVEL)

    def library_name(self, node: ir.Node | None) -> str:
        """The library function that a node has called in this run. Empty for any other node."""
        return self.library_calls.get(node, "") if isinstance(node, ir.Call) else ""

    def called_from(self, call: Site | None) -> Frame:
        """The same run, as a part of another call stack."""
        return Frame(
            self.unit,
            self.scope,
            call,
            self.function,
            self.receiver,
            self.statement,
            self.arguments,
            self.seen,
            self.results,
            self.library_calls,
            self.calls,
        )

    @property
    def is_root(self) -> bool:
        """Whether it only stands in, until a process or library entry makes its first call."""
        return self.function is None and self.statement is None


class Site(NamedTuple):
    frame: Frame
    statement: ir.Stmt | None
    node: ir.Node

    @property
    def unit(self) -> Unit:
        return self.frame.unit

    @property
    def library_name(self) -> str:
        return self.frame.library_name(self.node)

    def stack(self) -> list[Site]:
        """The calls that lead here in this process, outermost first, and this site last."""
        sites = [self]
        while (call := sites[-1].frame.call) is not None:
            sites.append(call)
        return sites[::-1]

    def at(self, node: ir.Node) -> Site:
        return Site(self.frame, self.statement, node)


site_of: Callable[[tuple[Frame, ir.Stmt | None, ir.Node]], Site] = partial(tuple.__new__, Site)
"""It spares the Python-level `__new__` of `Site(...)`, where one is made at every step."""


@dataclass(slots=True, eq=False)
class Loop:
    """One run of a loop, or the several workers that one call starts."""

    born: int
    site: Site
    count: int | None = None
    mirrors: frozenset[Loop] = NOTHING
    """Earlier loops whose products it takes one at a time."""
    picks: frozenset[Obj] = NOTHING
    """Objects of which it takes a different one in each pass."""
    picked_apart: bool = False
    """Whether the program takes its products one by one, by constant indexes."""
    over_parameters: bool = False
    """Whether its passes visit the parts of one update rather than repeat it."""
    over_data: bool = False
    """Whether it stands for the items of a collection that the program has not put together."""
    is_while: bool = False
    polls: bool = False
    """Whether its own test asks about a channel or a process."""
    endless: bool = False
    loader: Launch | None = None
    """The workers from which it takes a batch in each pass."""
    in_hash_order: bool = False

    @property
    def process(self) -> Process:
        return self.site.frame.scope.process


@dataclass(slots=True, eq=False)
class Thread:
    """One besides a process's main thread. Its events are recorded where it starts."""

    joined: int | None = None
