"""The state of an abstract run: where it is, what holds there, and what has happened."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeVar

from ..lowering import nodes as ir
from .conditions import ALWAYS, IN_MAIN, Condition, Fact, Subject, compatible
from .events import E, Form, Frame, Loop, Process, Read, Site, Thread
from .platforms import subject_for
from .project import Project, Unit
from .store import Store, Writes
from .values import NONE, Choice, External, Flag, Kind, Obj, Scope, Value, join, known, narrow

_O = TypeVar("_O", bound=Obj)
Arm = tuple[Condition, Callable[[], Value | None]]


class Exit(IntEnum):
    """Why the current path has stopped, from the nearest resumption to the farthest."""

    LOOP = 1
    RETURN = 2
    RAISE = 3
    PROCESS = 4


@dataclass(slots=True)
class Invocation:
    """The arguments of a call."""

    args: list[Value] = field(default_factory=list)
    kwargs: dict[str, Value] = field(default_factory=dict)
    open: bool = False
    """Whether a `*` or `**` brought more than is known."""
    written: Sequence[tuple[ir.Argument, Value]] = ()
    name: str = ""
    """The library function or method that is called."""
    context: Value | None = None

    def get(self, position: int | None, *keywords: str) -> Value | None:
        if position is not None and position < len(self.args):
            return self.args[position]
        return next((self.kwargs[name] for name in keywords if name in self.kwargs), None)

    @property
    def values(self) -> list[Value]:
        return [*self.args, *self.kwargs.values()]

    @property
    def last_name(self) -> str:
        return self.name.rpartition(".")[2]

    def with_args(self, args: Iterable[Value]) -> Invocation:
        return Invocation(list(args), self.kwargs, self.open, self.written, self.name, self.context)


@dataclass(slots=True)
class _Outcome:
    facts: Condition
    exit: Exit | None
    value: Value | None
    locks: frozenset[Obj]
    writes: Writes


class Machine(ABC):
    """The interpreter implements the abstract methods; the library's models call them."""

    def __init__(self, project: Project, entry: Unit, budget: int) -> None:
        self.project = project
        self.entry = entry
        self.budget = budget
        """Steps, one for each statement, value and event, after which calls are skimmed."""
        self.store = Store()
        self.clock = 1
        self.cut_at: int | None = None
        """When the budget first kept a call from being followed."""
        self.main = self.process = Process(0, Form.MAIN)
        self.process_count = 1
        self.launch_count = 0

        self.path: Condition = ALWAYS
        self.exit: Exit | None = None
        self.loops: tuple[Loop, ...] = ()
        self.locks: frozenset[Obj] = frozenset()
        self.thread: Thread | None = None
        self.grad_enabled = True
        self.importing = False
        self.catching = False
        self.forwards: tuple[Read, ...] = ()
        self.stepping: Callable[[], None] | None = None
        """Inside an optimizer's own `step`, records a write as the step of its caller."""
        self.last_return: Site | None = None
        self.active: list[tuple[ir.Code, Value | None]] = []

        self.node: ir.Node = ir.Node(0, 0)
        self.frame = Frame(entry, Scope(Kind.SCOPE, 0), None)
        self.frames: list[Frame] = []
        self.world = Obj(Kind.DATA, 0)
        """Holds the process's own settings: start method, thread count, environment."""
        self.torch_imported = False
        self.roots = project.roots(entry.path)
        self.modules: dict[str, Scope] = {}
        self.changing: set[str] = set(entry.module.changing)
        self._notes: dict[type, object] = {}
        self._subjects: dict[Hashable, Subject] = {}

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

    def call(self, callee: Value, *args: Value) -> Value:
        return self.invoke(callee, Invocation(list(args)))

    def call_method(self, receiver: Value, name: str, *args: Value) -> Value:
        return self.call(self.attribute(receiver, name), *args)

    def notes(self, kind: type[_N]) -> _N:
        """This run's one instance of a class in which a module keeps its own records."""
        found = self._notes.get(kind)
        if not isinstance(found, kind):
            found = self._notes[kind] = kind()
        return found

    def subject(self, key: Hashable) -> Subject:
        """Stands for something that is the same throughout the program."""
        if key not in self._subjects:
            self._subjects[key] = subject_for(key.name) if isinstance(key, External) else Subject()
        return self._subjects[key]

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    @property
    def site(self) -> Site:
        return Site(self.frame, self.frame.statement, self.node)

    @property
    def at_import(self) -> bool:
        return self.importing or (self.process is self.main and IN_MAIN not in self.path)

    def make(self, cls: type[_O], kind: Kind, name: str = "") -> _O:
        self.clock += 1
        made = cls(kind, self.clock)
        made.process, made.site, made.loops = self.process, self.site, self.loops
        made.at_import, made.name = self.at_import, name
        return made

    def new(self, kind: Kind, name: str = "") -> Obj:
        return self.make(Obj, kind, name)

    def unknown(self) -> Obj:
        return self.make(Obj, Kind.UNKNOWN)

    def data(self) -> Obj:
        return self.make(Obj, Kind.DATA)

    def emit(self, event: E, site: Site | None = None) -> E:
        event.process, event.index, event.site = self.process, self.tick(), site or self.site
        event.path, event.loops, event.locks = self.path, self.loops, self.locks
        event.thread, event.at_import = self.thread, self.at_import
        self.process.events.append(event)
        return event

    def state(self, owner: Obj, key: Hashable) -> Value | None:
        value = owner.state.get(key)
        return None if value is None else narrow(value, self.path)

    def set_state(self, owner: Obj, key: Hashable, value: Value | None) -> None:
        self.store.set(owner, owner.state, key, value)

    def presumed(self, value: Value | None) -> Any:
        """A constant, or a flag's default unless this path is taken only with another value."""
        if isinstance(value, Flag):
            is_default = frozenset({Fact(value, "==", value.default, True)})
            return value.default if compatible(is_default, self.path) else None
        return known(value)

    def any_of(self, values: Iterable[Value]) -> Value:
        return join(((ALWAYS, value) for value in values), self.tick()) or self.unknown()

    def each(self, value: Value, act: Callable[[Value], Value | None]) -> Value:
        """Act on each thing that the value may be, under the condition that it is that."""
        if not isinstance(value, Choice):
            return act(value) or NONE
        arms: list[Arm] = [
            (condition, _applied(act, option))
            for condition, option in value.options
            if compatible(condition, self.path)
        ]
        path = self.path
        result = self.branch(arms) if arms else self.unknown()
        self.path = path
        return result or NONE

    def branch(self, arms: Sequence[Arm]) -> Value | None:
        """Run each arm from the present state, and go on from the merger of their ends."""
        outer, locks = self.path, self.locks
        if len(arms) == 1:
            self.path = outer | arms[0][0]
            return arms[0][1]()
        outcomes = []
        for facts, run in arms:
            self.path, self.locks, self.exit = outer | facts, locks, None
            self.store.checkpoint(self.tick())
            value = run()
            writes = self.store.rollback()
            outcomes.append(_Outcome(self.path - outer, self.exit, value, self.locks, writes))
        self._merge([o for o in outcomes if o.exit is None or o.exit < Exit.RAISE])
        live = [outcome for outcome in outcomes if outcome.exit is None]
        if not live:
            self.path, self.exit = outer, min(o.exit for o in outcomes if o.exit is not None)
            self.locks = locks.intersection(*(outcome.locks for outcome in outcomes))
            return None
        self.path = outer | frozenset.intersection(*(outcome.facts for outcome in live))
        self.exit = None
        # A lock taken under a condition counts as held until some arm releases it.
        kept = locks.intersection(*(outcome.locks for outcome in live))
        self.locks = kept.union(*(outcome.locks - locks for outcome in live))
        if len(live) == 1:
            return live[0].value
        return join(((o.facts, o.value) for o in live if o.value is not None), self.tick())

    def _merge(self, outcomes: list[_Outcome]) -> None:
        slots = {slot: write for outcome in outcomes for slot, write in outcome.writes.items()}
        for slot, (owner, table, key, value) in slots.items():
            if len(outcomes) > 1:
                old = table.get(key)
                ends = (
                    (o.facts, o.writes[slot].value if slot in o.writes else old) for o in outcomes
                )
                value = join(((facts, end) for facts, end in ends if end is not None), self.tick())
            self.store.set(owner, table, key, value)

    @contextmanager
    def inside(self, process: Process) -> Iterator[None]:
        """Run as a child process, whose changes the parent never sees."""
        saved = self.process, self.frame, self.node, self.path, self.loops, self.locks, self.exit
        modes = self.grad_enabled, self.importing, self.catching, self.forwards, self.stepping
        running = self.active, self.thread
        self.store.checkpoint(self.tick())
        self.process, self.loops, self.locks, self.exit = process, process.loops, frozenset(), None
        self.frame = Frame(self.frame.unit, self.frame.scope, None)
        self.importing, self.catching, self.forwards, self.stepping = False, False, (), None
        self.active, self.thread = [], None
        yield
        self.store.rollback()
        self.process, self.frame, self.node, self.path, self.loops, self.locks, self.exit = saved
        self.grad_enabled, self.importing, self.catching, self.forwards, self.stepping = modes
        self.active, self.thread = running


_N = TypeVar("_N")


def _applied(act: Callable[[Value], Value | None], value: Value) -> Callable[[], Value]:
    return lambda: act(value) or NONE
