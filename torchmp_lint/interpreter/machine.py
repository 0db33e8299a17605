"""The state of one abstract run, in its parts, and the operations that all handlers use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from ..index import callers
from ..index.modules import Unit
from ..index.project import Index
from ..syntax import nodes as ir
from ..timeline.events import E, Event, Process
from ..timeline.facts import Assigned, SettingKey, State, Tag
from ..timeline.frames import Frame, Site, site_of
from ..timeline.path_conditions import ALWAYS, IN_MAIN, Condition
from ..timeline.values import Flag, Kind, Obj, Value, join, known, narrow
from . import budget
from .budget import Budget
from .control import Control
from .environment import Imports, World
from .invocation import Invocation
from .library import Library
from .store import Store

if TYPE_CHECKING:
    from .module_summaries import ModuleSummaries

_O = TypeVar("_O", bound=Obj)
_N = TypeVar("_N")


class Machine(ABC):
    """`language` implements the abstract methods, so that the models can call them."""

    def __init__(
        self, index: Index, library: Library, summaries: ModuleSummaries | None, entry: Unit
    ) -> None:
        self.index, self.library, self.entry = index, library, entry
        self.summaries = summaries
        self.store = Store()
        self.clock = 1
        self.budget = Budget(self.clock)
        self.imports = Imports(index.resolver.roots(entry.path))
        self.main = Process(0)
        self.frames: list[Frame] = []
        self.kinds: set[Kind] = set()
        """Of all the objects that it has made."""
        self.world = World(self.main)
        self._notes: dict[type, Any] = {}
        self.here = Control(self.main, Frame(entry, self.world, None), ir.Node(0, 0))

    @abstractmethod
    def evaluate(self, node: ir.Expr) -> Value: ...

    @abstractmethod
    def execute(self, block: ir.Block) -> None: ...

    @abstractmethod
    def invoke(self, callee: Value, call: Invocation) -> Value: ...

    @abstractmethod
    def attribute(self, value: Value, name: str) -> Value: ...

    @abstractmethod
    def set_attribute(self, target: Value, name: str, value: Value) -> None: ...

    @abstractmethod
    def as_list(self, value: Value) -> Obj:
        """Iterate over the value, and return a list or tuple of what it yields."""

    @abstractmethod
    def import_module(self, name: str) -> Value: ...

    @abstractmethod
    def load(self, location: str) -> Value:
        """Import the module in a file."""

    def call(self, callee: Value, *args: Value) -> Value:
        return self.invoke(callee, Invocation(list(args)))

    def call_method(self, receiver: Value, name: str, *args: Value) -> Value:
        return self.call(self.attribute(receiver, name), *args)

    def notes(self, kind: type[_N]) -> _N:
        """This run's one instance of a class in which a module keeps its own records."""
        if kind not in self._notes:
            self._notes[kind] = kind()
        found: _N = self._notes[kind]
        return found

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    @property
    def site(self) -> Site:
        here = self.here
        return site_of((here.frame, here.frame.statement, here.node))

    @property
    def at_import(self) -> bool:
        here = self.here
        return here.importing or (here.process is self.main and IN_MAIN not in here.path)

    @property
    def own_path(self) -> Condition:
        """The path, except in an import: other programs may be given what that makes."""
        return ALWAYS if self.here.importing else self.here.path

    def make(self, cls: type[_O], kind: Kind) -> _O:
        self.clock += 1
        self.kinds.add(kind)
        made, here = cls(kind, self.clock), self.here
        made.process, made.loops, made.at_import = here.process, here.loops, self.at_import
        made.site = site_of((here.frame, here.frame.statement, here.node))
        made.path = self.own_path
        return made

    def new(self, kind: Kind, maker: str = "", tag: Tag | None = None) -> Obj:
        made = self.make(Obj, kind)
        made.maker, made.tag = maker, tag
        return made

    def unknown(self) -> Obj:
        return self.make(Obj, Kind.UNKNOWN)

    def data(self) -> Obj:
        return self.make(Obj, Kind.DATA)

    def emit(self, event: E, site: Site | None = None) -> E:
        here = self.here
        event.process, event.index, event.site = here.process, self.tick(), site or self.site
        event.path, event.loops, event.locks = here.path, here.loops, here.locks
        event.thread, event.at_import = here.thread, self.at_import
        here.process.events.append(event)
        return event

    def emit_again(
        self, events: Iterable[Event], moved: Callable[[Site], Site], path: Condition
    ) -> list[Event]:
        """Copies of what an import did in another run. There are many, so this spares `emit`."""
        here, copies = self.here, []
        for event in events:
            self.clock += 1
            copy = replace(
                event,
                process=here.process,
                index=self.clock,
                site=moved(event.site),
                path=path | event.path if path else event.path,
                loops=here.loops,
                locks=here.locks,
                thread=here.thread,
                at_import=True,
            )
            copies.append(copy)
        here.process.events += copies
        return copies

    def state(self, owner: Obj, key: State) -> Value | None:
        value = owner.state.get(key)
        return None if value is None else narrow(value, self.here.path)

    def set_state(self, owner: Obj, key: State | Assigned, value: Value | None) -> None:
        self.store.set(owner, owner.state, key, value)

    def setting(self, key: SettingKey) -> Value | None:
        """A part of the process's own state."""
        value = self.world.state.get(key)
        if key not in self.world.written:
            self.world.read.setdefault(key, value)
        return None if value is None else narrow(value, self.here.path)

    def configure(self, key: SettingKey, value: Value | None) -> None:
        self.world.written[key] = None
        self.store.set(self.world, self.world.state, key, value)

    def singleton(self, key: Hashable, value: Value) -> Value:
        """The first value that this run has offered under the key."""
        return self.store.remember(self.world, self.world.attrs, key, value)

    def presumed(self, value: Value | None) -> Any:
        """A constant, or a flag's default unless this path is taken only with another value."""
        if isinstance(value, Flag):
            return value.default if value.may_be_default(self.here.path) else None
        return known(value)

    def any_of(self, values: Iterable[Value]) -> Value:
        return join(((ALWAYS, value) for value in values), self.tick()) or self.unknown()

    @property
    def steps(self) -> int:
        return self.clock - self.budget.start

    def is_out_of_steps(self) -> bool:
        """If so, the caller leaves its work undone, and the program is cut short."""
        if is_out := self.steps > budget.STEPS:
            self.budget.cut_at = self.budget.cut_at or self.clock
        return is_out

    def summarises(self, unit: Unit) -> bool:
        """Whether the time is past in which all of a file's code is followed."""
        # A top level runs once for all programs, and what its decorators do must not be lost.
        is_scarce = not self.budget.is_for_import and self.is_large(unit)
        share = budget.LARGE_PACKAGE_SHARE if is_scarce else 1
        begun = self.here.begun
        is_new = begun is not None and (self.steps - begun) * share <= budget.WORKER_ALLOWANCE
        excused = (
            0 if is_scarce else min(self.budget.in_alternatives, budget.ALTERNATIVES_ALLOWANCE)
        )
        return (self.steps - excused) * share > budget.SUMMARISE_AFTER and not is_new

    @property
    def is_summarising(self) -> bool:
        return self.summarises(self.here.frame.unit)

    def is_large(self, unit: Unit) -> bool:
        """Whether the file is of a package that the program has imported very much of."""
        return self.imports.sizes[self.index.resolver.top(unit.path)] > callers.LARGE_PACKAGE

    @contextmanager
    def own_budget(self) -> Iterator[None]:
        """The import that runs inside costs the code around it nothing."""
        spent, was_for_import = self.steps, self.budget.is_for_import
        self.budget.start, self.budget.is_for_import = self.clock, True
        yield
        self.budget.start, self.budget.is_for_import = self.clock - spent, was_for_import

    @contextmanager
    def inside(self, process: Process, path: Condition) -> Iterator[None]:
        """Run as a child process, whose changes the parent never sees."""
        outer = self.here
        self.store.checkpoint(self.tick())
        root = Frame(outer.frame.unit, outer.frame.scope, None)
        self.here = Control(process, root, outer.node, path, loops=process.loops)
        self.here.grad_enabled = outer.grad_enabled
        self.here.begun = self.steps
        yield
        self.store.rollback()
        self.here = outer
