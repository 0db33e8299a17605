"""Processes, and the things that they do."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..lowering import nodes as ir
from .conditions import Condition
from .values import CONTAINERS, NOTHING, PRIMITIVES, Class, Function, Kind, Obj, Scope, Table, Value

if TYPE_CHECKING:
    from .project import Unit


@dataclass(slots=True, eq=False)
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
    on_yield: Callable[[Value], None] | None = None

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

    def stack(self) -> list[Site]:
        """The calls that lead here in this process, outermost first, and this site last."""
        sites = [self]
        while (call := sites[-1].frame.call) is not None:
            sites.append(call)
        return sites[::-1]

    def at(self, node: ir.Node) -> Site:
        return Site(self.frame, self.statement, node)


@dataclass(slots=True, eq=False)
class Loop:
    """One run of a loop, or the several workers that one call starts."""

    born: int
    site: Site
    count: int | None = None
    mirrors: set[Loop] = field(default_factory=set)
    """Earlier loops whose products it takes one at a time."""
    picks: set[Obj] = field(default_factory=set)
    """Objects of which it takes a different one in each pass."""
    picked_apart: bool = False
    """Whether the program takes its products one by one, by constant indexes."""
    over_parameters: bool = False
    """Whether its passes visit the parts of one update rather than repeat it."""
    is_while: bool = False
    polls: bool = False
    """Whether its own test asks about a channel or a process."""
    endless: bool = False


@dataclass(slots=True, eq=False)
class Thread:
    """One besides a process's main thread. Its events are recorded where it starts."""

    joined: int | None = None


class Start(Enum):
    FORK = "fork"
    SPAWN = "spawn"
    FORKSERVER = "forkserver"
    DEFAULT = "default"
    RUNTIME = "runtime"
    UNKNOWN = "unknown"


class Form(Enum):
    MAIN = "main process"
    PROCESS = "Process"
    SPAWN = "mp.spawn"
    FORK = "os.fork"
    POOL = "Pool"
    EXECUTOR = "executor"
    LOADER = "DataLoader"
    MANAGER = "Manager"


@dataclass(slots=True, eq=False)
class Payload:
    """All that pickling some values would take along."""

    objects: list[Obj] = field(default_factory=list)
    definitions: list[Function | Class] = field(default_factory=list)
    unpicklable: list[Obj | Function] = field(default_factory=list)
    """What stock pickle refuses, leaving out what a `__getstate__` or wrapper may deal with."""
    unknown: list[Obj] = field(default_factory=list)
    """What may or may not pickle."""
    on_cuda: dict[Obj, Cuda] = field(default_factory=dict)
    """Storages that may be on CUDA, and that `share_cuda` has not seen."""
    non_leaves: list[Obj] = field(default_factory=list)

    @property
    def has_tensors(self) -> bool:
        kinds = (Kind.TENSOR, Kind.MODEL)
        return any(each.kind in kinds and each.name != "numpy" for each in self.objects)

    @property
    def may_be_large(self) -> bool:
        """Whether it is more than a few scalars."""
        return any(
            each.kind is Kind.MODEL
            or (each.kind in CONTAINERS and not each.exact and (each.length or 100) > 20)
            or (each.name == "numpy" and (each.size or 0) > 8_000)
            for each in self.objects
        )


@dataclass(slots=True, eq=False)
class Process:
    """A process, several alike, or the work of one pool task."""

    number: int
    form: Form
    launch: Launch | None = None
    begin: Event | None = None
    """When its work begins: the launch, or the submission of the task."""
    loops: tuple[Loop, ...] = ()
    """The loops, of any ancestor, in which it is started."""
    crew: Loop | None = None
    target: Value | None = None
    resolved: bool = True
    reads_foreign_stream: bool = False
    payload: Payload = field(default_factory=Payload)
    joins: list[Event] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    children: list[Process] = field(default_factory=list)
    _by_kind: dict[type, list[Any]] = field(default_factory=dict)

    @property
    def parent(self) -> Process | None:
        return self.begin.process if self.begin else None

    def all(self, kind: type[E]) -> list[E]:
        """Its events of one kind, in order. For use once the process has been run."""
        if kind not in self._by_kind:
            self._by_kind[kind] = [event for event in self.events if isinstance(event, kind)]
        return self._by_kind[kind]

    def family(self) -> Iterator[Process]:
        yield self
        for child in self.children:
            yield from child.family()


@dataclass(eq=False, repr=False)
class Event:
    process: Process = field(init=False)
    index: int = field(init=False)
    site: Site = field(init=False)
    path: Condition = field(init=False)
    loops: tuple[Loop, ...] = field(init=False)
    locks: frozenset[Obj] = field(init=False)
    thread: Thread | None = field(init=False)
    at_import: bool = field(init=False)
    """Whether it also happens when a spawned worker imports the program."""

    @property
    def own_loops(self) -> tuple[Loop, ...]:
        return self.loops[len(self.process.loops) :]


E = TypeVar("E", bound=Event)


@dataclass(eq=False, repr=False)
class Launch(Event):
    form: Form
    handle: Obj
    """The Process, pool or loader. Its site is the line that findings call the launch."""
    starts: list[tuple[Condition, Start]]
    from_flag: bool = False
    daemon: bool = False
    count: int | None = 1
    bad_call: str = ""
    """Why the target cannot be called as the launch would call it."""
    lacks_comma: bool = False


@dataclass(eq=False, repr=False)
class Send(Event):
    """Values go to another process: as its arguments, in a task, or through a channel."""

    how: str
    payload: Payload
    cargo: list[tuple[ir.Expr, Value, Payload]]
    """The value and payload of each expression of the call at `call`."""
    call: Site
    launch: Launch | None = None
    channel: Obj | None = None
    is_task: bool = False
    bad_call: str = ""
    """For a task, why its function cannot be called as the pool would call it."""
    by_file_name: bool = False
    """Whether the sharing strategy is `file_system`."""


@dataclass(eq=False, repr=False)
class Wait(Event):
    """Blocks on, or polls, another process."""

    what: str
    channel: Obj | None = None
    timed: bool = False
    seconds: float | None = None
    """The timeout, if it is known."""


@dataclass(eq=False, repr=False)
class Join(Wait):
    pass


@dataclass(eq=False, repr=False)
class Signal(Event):
    """Lets a `Wait` on the channel go on."""

    channel: Obj


@dataclass(eq=False, repr=False)
class Peek(Event):
    """Gets or sets a `Value` or an `Array`, which takes its lock for a moment."""

    value: Obj


@dataclass(eq=False, repr=False)
class Sleep(Event):
    seconds: float | None


@dataclass(eq=False, repr=False)
class Opaque(Event):
    """A call into code that the analysis cannot see."""

    given: frozenset[Obj] = NOTHING
    """The storages that it was handed."""


@dataclass(eq=False, repr=False)
class Autograd(Event):
    graph: frozenset[Read]


@dataclass(eq=False, repr=False)
class Cuda(Event):
    what: str
    uses: bool
    """False if it only initialises CUDA."""


@dataclass(eq=False, repr=False)
class Parallel(Event):
    """An operation that runs on the OpenMP thread pool."""

    what: str


@dataclass(eq=False, repr=False)
class Share(Event):
    storages: frozenset[Obj]


@dataclass(eq=False, repr=False)
class Unshare(Event):
    """Shared storages are replaced by private ones."""

    lost: dict[Obj, Event]
    what: str
    sets_values: bool
    """Whether it is itself an update, rather than a conversion."""


@dataclass(eq=False, repr=False)
class Access(Event):
    storages: frozenset[Obj]
    shared: dict[Obj, Event] = field(init=False)
    """Those in shared memory, each with the `Share` or `Send` that put it there."""
    inputs: frozenset[Read | Loop] = NOTHING
    part: Hashable = None

    def is_really_shared(self, storage: Obj) -> bool:
        """False for an argument that only spawn would have shared."""
        cause = self.shared.get(storage)
        return cause is not None and not (isinstance(cause, Send) and cause.how == "arguments")


@dataclass(eq=False, repr=False)
class Read(Access):
    is_forward: bool = False
    is_copy: bool = False
    is_alias: bool = False
    """`state_dict()` or `parameters()`: nothing is read until the result is used."""
    updates_statistics: bool = False


@dataclass(eq=False, repr=False)
class Write(Access):
    pass


@dataclass(eq=False, repr=False)
class Step(Write):
    optimizer: Obj | None = None
    private_state: str = ""
    """A piece of the optimizer's state that is not in shared memory."""


@dataclass(eq=False, repr=False)
class HandOver(Access):
    """Sets the gradients of these storages."""


@dataclass(eq=False, repr=False)
class Export(Event):
    """Values leave the process by a file or by a collective operation."""

    payload: Payload
    to_file: bool = False


@dataclass(eq=False, repr=False)
class Copy(Event):
    """A deep copy of one or more models."""

    originals: dict[Obj, Obj]
    """For each new storage, the one that it copies."""
    share: Event | None
    single_threaded: bool


@dataclass(eq=False, repr=False)
class Assignment(Event):
    """The program sets a global, or changes an object that importing it makes."""

    owner: Obj
    key: Hashable


@dataclass(eq=False, repr=False)
class GlobalRead(Event):
    """A worker reads state that it was not handed."""

    owner: Obj
    key: Hashable
    value: Value
    assignments: list[Assignment]
    inner_changes: list[Assignment]
    """Changes to parts of the value, which the worker may or may not look at."""
    payload: Payload
    shared: list[Obj]
    """The shared storages in the value."""

    @property
    def comes_along(self) -> bool:
        """Whether it is read by a function that can only be sent together with its globals."""
        function = self.site.frame.function
        if function is None or function.site.frame.scope.process is self.process:
            return False
        is_own = isinstance(self.owner, Scope) and self.owner.unit is self.site.unit
        return self.site.unit.source.is_notebook or (function.travels_by_value and is_own)

    @property
    def parent_only_assignment(self) -> Assignment | None:
        """One that importing does not repeat, by code that the worker does not run as well."""
        running = {site.frame.function.code for site in self.site.stack() if site.frame.function}
        for assignment in self.assignments:
            function = assignment.site.frame.function
            if not assignment.at_import and not (function and function.code in running):
                return assignment
        return None

    @property
    def connection(self) -> Obj | None:
        """A shared model, lock or queue in the value. One made anew would connect to nothing."""
        primitives = [
            each
            for each in self.payload.objects
            if each.kind in (*PRIMITIVES, Kind.PIPE, Kind.PROXY)
            and each.process is not self.process
            and each.name.startswith(("multiprocessing", "proxy"))
        ]
        return next(iter(self.shared or primitives), None)


@dataclass(eq=False, repr=False)
class DatasetChange(Event):
    """Changes an object that persistent DataLoader workers have a copy of."""

    loader: Obj
    owner: Obj
    key: Hashable


@dataclass(eq=False, repr=False)
class Draw(Event):
    source: str | Obj
    """A library's name for its global generator, or a generator object."""
    indirect: bool = False
    """Whether it is a side effect, as of building a layer."""


@dataclass(eq=False, repr=False)
class Seed(Event):
    source: str | Obj
    is_constant: bool
    is_drawn: bool = False
    """Whether the seed comes from the generator itself, and so sets no copy of it apart."""


@dataclass(eq=False, repr=False)
class Clock(Event):
    """Gets a value that differs from one run or process to the next."""


@dataclass(eq=False, repr=False)
class Hashing(Clock):
    """Depends on the seed of string hashes."""

    is_order: bool = False
    """Whether it only goes through a set."""


@dataclass(eq=False, repr=False)
class Setting(Event):
    """Sets up the interpreter or a library, for this process and those that it forks."""

    name: str


@dataclass(eq=False, repr=False)
class FileWrite(Event):
    pass


@dataclass(eq=False, repr=False)
class FileRead(Event):
    handle: Obj


@dataclass(eq=False, repr=False)
class WorkerInfo(Event):
    pass


@dataclass(eq=False, repr=False)
class SetStartMethod(Event):
    tolerated: bool
    """Whether it is forced, caught or checked first."""
    fixed_by: Event | None


@dataclass(eq=False, repr=False)
class ShareByName(Event):
    """Chooses the `file_system` sharing strategy."""


@dataclass(eq=False, repr=False)
class FixStartMethod(Event):
    pass


@dataclass(eq=False, repr=False)
class MakePrimitive(Event):
    primitive: Obj
    starts: list[tuple[Condition, Start]]
