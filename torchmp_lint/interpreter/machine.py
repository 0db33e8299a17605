"""The state of one abstract run, in its parts, and the operations that all handlers use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ..index.modules import Unit
from ..index.project import Index
from ..syntax import nodes as ir
from ..timeline.events import E, Process
from ..timeline.facts import Assigned, ProcessState, SettingKey, State, Tag
from ..timeline.frames import Frame, Site
from ..timeline.path_conditions import ALWAYS, IN_MAIN, Condition, compared, compatible
from ..timeline.values import NONE, Flag, Kind, Obj, Scope, Value, join, known, narrow
from .budget import Budget
from .control import Control
from .invocation import Invocation
from .library import Library
from .store import Store

_O = TypeVar("_O", bound=Obj)
_N = TypeVar("_N")


@dataclass(slots=True)
class Imports:
    """What a run has imported, and where it looks for more."""

    roots: list[str]
    modules: dict[str, Scope] = field(default_factory=dict)
    """By location."""
    changing: set[str] = field(default_factory=set)
    """The attributes and globals that any of them assigns to."""
    files: set[Path] = field(default_factory=set)
    """All that it has read, or tried to."""
    unresolved: set[str] = field(default_factory=set)
    """The names that the project has no module for."""
    has_torch: bool = False


class Machine(ABC):
    """`language` implements the abstract methods, so that the models can call them."""

    def __init__(self, index: Index, library: Library, entry: Unit) -> None:
        self.index, self.library, self.entry = index, library, entry
        self.store = Store()
        self.clock = 1
        self.budget = Budget(self.clock)
        self.imports = Imports(index.resolver.roots(entry.path))
        self.main = Process(0)
        self.frames: list[Frame] = []
        self._world = Scope(Kind.SCOPE, 0)
        """Its state is that of the process: start method, thread count, environment."""
        self._world.process = self.main
        self._world.state[ProcessState.START_METHOD] = NONE
        self._notes: dict[type, object] = {}
        self.here = Control(self.main, Frame(entry, self._world, None), ir.Node(0, 0))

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

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    @property
    def site(self) -> Site:
        here = self.here
        return Site(here.frame, here.frame.statement, here.node)

    @property
    def at_import(self) -> bool:
        here = self.here
        return here.importing or (here.process is self.main and IN_MAIN not in here.path)

    def make(self, cls: type[_O], kind: Kind) -> _O:
        self.clock += 1
        made, here = cls(kind, self.clock), self.here
        made.process, made.loops, made.at_import = here.process, here.loops, self.at_import
        made.site = Site(here.frame, here.frame.statement, here.node)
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

    def state(self, owner: Obj, key: State) -> Value | None:
        value = owner.state.get(key)
        return None if value is None else narrow(value, self.here.path)

    def set_state(self, owner: Obj, key: State | Assigned, value: Value | None) -> None:
        self.store.set(owner, owner.state, key, value)

    def setting(self, key: SettingKey) -> Value | None:
        """A part of the process's own state."""
        value = self._world.state.get(key)
        return None if value is None else narrow(value, self.here.path)

    def configure(self, key: SettingKey, value: Value | None) -> None:
        self.store.set(self._world, self._world.state, key, value)

    def singleton(self, key: Hashable, value: Value) -> Value:
        """The first value that this run has offered under the key."""
        return self.store.remember(self._world, self._world.attrs, key, value)

    def presumed(self, value: Value | None) -> Any:
        """A constant, or a flag's default unless this path is taken only with another value."""
        if isinstance(value, Flag):
            is_default = frozenset({compared(value, "==", value.default)})
            return value.default if compatible(is_default, self.here.path) else None
        return known(value)

    def any_of(self, values: Iterable[Value]) -> Value:
        return join(((ALWAYS, value) for value in values), self.tick()) or self.unknown()

    @contextmanager
    def inside(self, process: Process, path: Condition) -> Iterator[None]:
        """Run as a child process, whose changes the parent never sees."""
        outer = self.here
        self.store.checkpoint(self.tick())
        root = Frame(outer.frame.unit, outer.frame.scope, None)
        self.here = Control(process, root, outer.node, path, loops=process.loops)
        self.here.grad_enabled = outer.grad_enabled
        yield
        self.store.rollback()
        self.here = outer
