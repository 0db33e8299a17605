"""What every launch form has in common: the launch, what is sent, and running the child."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from ...interpreter import budget
from ...interpreter.heap import contents, length, spread, spread_keywords
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...settings.launchers import Form, Start
from ...syntax import nodes as ir
from ...timeline.events import (
    Event,
    Join,
    Launch,
    Obstacle,
    Opaque,
    Payload,
    Process,
    Route,
    Send,
    Share,
    WaitFor,
    Workers,
)
from ...timeline.facts import ProcessState, State, Tag
from ...timeline.frames import Loop, Site
from ...timeline.values import (
    FALSE,
    NONE,
    SEQUENCES,
    VAGUE,
    Bound,
    Const,
    External,
    Function,
    Kind,
    Obj,
    Value,
    alternatives,
    configured_at,
    known,
    marks,
)
from ..tables.calls import is_listed
from ..tables.names import is_harmless
from ..torch import memory
from .arguments import Arguments
from .counts import is_several
from .start_methods import (
    comes_from_flag,
    fix_default,
    methods_of,
    minds_daemon,
    own_default,
    starts,
)

_MAX_DEPTH = 3
_MAX_RERUNS = 2
_LOKY = Const("loky")

Cargo = Sequence[tuple[ir.Expr, Value]]


@dataclass
class Children:
    count: int = 0
    by_handle: dict[Obj, list[Process]] = field(default_factory=dict)
    bodies: dict[Process, Callable[[], None]] = field(default_factory=dict)
    stale: dict[Process, bool] = field(default_factory=dict)
    """Children that read a channel before something of interest was put on it."""
    followed: set[Hashable] = field(default_factory=set)
    reruns: dict[Process, int] = field(default_factory=dict)


def launch(
    m: Machine, given: Arguments, handle: Obj, count: int | None, method: Value | None = None
) -> Launch:
    """`method` is a context or the name of a start method, chosen apart from these arguments."""
    launcher = given.launcher
    method = method or given.get(launcher.context)
    if method in (None, NONE) and launcher.default_of:
        method = given.call.context or own_default(m, launcher.default_of)
    elif method in (None, NONE):
        is_default = launcher.start is Start.DEFAULT
        method = given.call.context if is_default else Const(launcher.start.value)
    event = m.emit(Launch(launcher, handle, starts(m, method), comes_from_flag(m, method)))
    event.count, event.daemon = count, known(given.get(launcher.daemon)) is True
    chosen = [given.get(launcher.workers), given.get(launcher.daemon), *methods_of(m, method)]
    event.configured = configured_at(chosen)
    asked = given.get(launcher.workers)
    event.several = is_several(asked)
    if launcher.workers_are_optional and count is None and known(asked) != -1:
        event.workers = Workers.UNKNOWN
    event.is_left_to_loky = method in (None, NONE) and methods_of(m, method) == [_LOKY]
    event.minds_daemon = minds_daemon(m)
    if launcher.uses_multiprocessing and any(
        start not in (Start.RUNTIME, Start.FORK) for _, start in event.starts
    ):
        fix_default(m)
    return event


def cargo_of(call: Invocation) -> Cargo:
    return [pair for argument, value in call.written for pair in opened(argument.value, value)]


def opened(node: ir.Expr, value: Value) -> Cargo:
    """An expression with its value or, for a literal container, each of its elements."""
    inner: list[ir.Expr] = []
    if isinstance(node, ir.Display):
        inner = node.items
    elif isinstance(node, ir.DictDisplay) and None not in node.keys:
        inner = node.values
    if (
        inner
        and isinstance(value, Obj)
        and len(inner) == len(value.items) == length(value)
        and not any(isinstance(each, ir.Starred) for each in inner)
    ):
        return [
            pair for each in zip(inner, value.items.values(), strict=True) for pair in opened(*each)
        ]
    return [(node, value)]


def send(m: Machine, route: Route, values: Iterable[Value], cargo: Cargo, call: Site) -> Send:
    loads = [(node, value, payload(m, [value])) for node, value in cargo]
    return m.emit(Send(route, payload(m, values), loads, call))


def send_arguments(
    m: Machine, started: Launch, values: Iterable[Value], cargo: Cargo, call: Site
) -> Payload:
    sent = send(m, Route.ARGUMENTS, values, cargo, call)
    sent.launch, sent.pickler = started, started.launcher.pickler
    pickling = {Start.SPAWN, Start.FORKSERVER}
    if not all(host.forks_by_default for host in m.index.settings.hosts):
        pickling.add(Start.DEFAULT)
    if started.form is not Form.LOADER and any(start in pickling for _, start in started.starts):
        memory.share_by_pickling(m, sent.payload.objects, sent)
    return sent.payload


def child(m: Machine, started: Launch, begin: Event, count: int | None = 1) -> Process:
    """Add a process, or `count` like it, to the timeline."""
    worker_loop = None if count == 1 else Loop(m.tick(), m.site, count)
    loops = (*m.here.loops, worker_loop) if worker_loop else m.here.loops
    children = m.notes(Children)
    children.count += 1
    process = Process(children.count, started, begin, loops, worker_loop)
    m.here.process.children.append(process)
    children.by_handle.setdefault(started.handle, []).append(process)
    return process


def rank(m: Machine, process: Process) -> Value:
    """The number by which one of several workers knows itself."""
    if process.worker_loop is None:
        return Const(0)
    number = m.new(Kind.DATA, tag=Tag.COUNTER)
    number.index_of, number.origin = process.worker_loop, frozenset({process.worker_loop})
    return number


def run(m: Machine, process: Process, body: Callable[[], object]) -> None:
    assert process.launch is not None
    methods = {start for _, start in process.launch.starts}
    path = m.here.path

    def as_child() -> None:
        with m.inside(process, path):
            if methods <= {Start.SPAWN, Start.FORKSERVER}:
                m.configure(ProcessState.START_METHOD, Const("spawn"))
                m.here.grad_enabled = True
                choices = marks(m.setting(ProcessState.SHARING_BY_NAME), path)
                if not any(each.at_import for each in choices):
                    m.configure(ProcessState.SHARING_BY_NAME, None)
            elif methods <= {Start.FORK, Start.DEFAULT}:
                for hook in contents(m, m.setting(ProcessState.AFTER_FORK)):
                    m.call(hook)
            _arrive(m, methods)
            body()
            m.library.finish(m)

    depth, ancestor = 0, process.parent
    while ancestor is not None:
        depth, ancestor = depth + 1, ancestor.parent
    # In a large program, one launch that has been followed stands for its repeats.
    line = (
        process.launch.handle.site.node,
        process.begin and process.begin.site.node,
        *(each.site.node for each in process.payload.definitions),
    )
    followed = m.notes(Children).followed
    if line not in followed and _is_too_late(m, process.launch):
        process.launch.obstacle, process.resolved = Obstacle.TOO_LATE, False
    if process.launch.obstacle is Obstacle.TOO_LATE or (m.is_summarising and line in followed):
        with m.inside(process, path):
            m.emit(Opaque())
    elif depth <= _MAX_DEPTH:
        followed.add(line)
        m.notes(Children).bodies[process] = as_child
        as_child()
        refresh(m)


def _is_too_late(m: Machine, started: Launch) -> bool:
    """Each script that uses a library would otherwise interpret the library's workers again."""
    is_late = started.form is Form.PROCESS and m.steps > budget.LARGE_LAUNCHES_UNTIL
    return (is_late or m.budget.defers_launches) and m.is_large(started.handle.site.unit)


def _arrive(m: Machine, methods: set[Start]) -> None:
    """What a library's way of starting a worker changes in it."""
    process = m.here.process
    assert process.launch is not None
    launcher = process.launch.launcher
    if (launcher.ranks and launcher.package != "accelerate") or methods == {Start.FRESH}:
        # Each gets a share of the cores, which may well be one.
        m.configure(ProcessState.THREADS, m.data())
    if methods == {Start.FRESH}:
        m.here.grad_enabled = True
        # Ray leaves the default alone. A library that has no entry may have one of its own.
        defaults: dict[str, Value | None] = {"ray": None, "joblib": _LOKY}
        m.configure(ProcessState.START_METHOD, defaults.get(launcher.package, m.data()))
        m.configure(ProcessState.START_METHOD_FIXED, None)
        shares = (each for each in process.launch.process.events if isinstance(each, Share))
        receive_copies(m, (storage for share in shares for storage in share.storages))
    if launcher.pickler.shares_tensors:
        return
    if isinstance(process.begin, Send):
        receive_copies(m, process.begin.payload.objects)
    elif methods.isdisjoint({Start.FORK, Start.DEFAULT, Start.UNKNOWN}):
        receive_copies(m, process.payload.objects)


def receive_copies(m: Machine, sent: Iterable[Obj]) -> None:
    """In a worker: these came by value, so none of them is in shared memory here."""
    for each in sent:
        if each.kind in (Kind.MODEL, Kind.TENSOR):
            share = next(marks(each.state.get(State.SHARED), m.here.path), None)
            m.here.process.copies[each] = m.here.process.copies.get(each) or share
            if share is not None:
                # An entry that is no Mark keeps its accesses on the timeline.
                m.set_state(each, State.SHARED, FALSE)


def refresh(m: Machine) -> None:
    """Run again the children that have since been sent something."""
    children = m.notes(Children)
    for process in [each for each in children.stale if each.parent is m.here.process]:
        if children.stale.pop(process, None) is None:
            continue
        children.reruns[process] = children.reruns.get(process, 0) + 1
        limit = 1 if m.is_summarising else _MAX_RERUNS
        if children.reruns[process] <= limit and process in children.bodies:
            process.events.clear()
            process.children.clear()
            process.group = None
            children.bodies[process]()


def call_target(m: Machine, target: Value, call: Invocation) -> Value:
    m.here.process.target = m.here.process.target or target
    m.here.process.resolved &= is_resolved(target)
    return m.invoke(target, call)


def is_resolved(target: Value) -> bool:
    for option in alternatives(target):
        name = option.name if isinstance(option, External) else ""
        if name and not is_harmless(name) and not is_listed(name):
            return False
        if isinstance(option, Obj) and option.kind is Kind.PARTIAL:
            return is_resolved(option.attrs["func"])
        if isinstance(option, Obj) and option.kind in VAGUE and option.cls is None:
            return False
    return True


def seconds(value: Value | None) -> float | None:
    return number if type(number := known(value)) in (int, float) else None


def join(
    m: Machine, processes: Iterable[Process], until: WaitFor, timeout: Value | None = None
) -> Join:
    timed = timeout not in (None, NONE)
    event = m.emit(Join(until, timed=timed, seconds=seconds(timeout)))
    polling = timed and any(isinstance(loop.site.statement, ir.While) for loop in event.own_loops)
    for process in () if polling else processes:
        if process.parent is m.here.process:
            process.joins.append(event)
    return event


def started_by(m: Machine, handle: Obj) -> list[Process]:
    return m.notes(Children).by_handle.get(handle, [])


def arguments(m: Machine, args: Value | None, kwargs: Value | None) -> Invocation:
    """The call `target(*args, **kwargs)`."""
    call = Invocation()
    if args is not None:
        spread(m, call, args)
    if kwargs is not None and kwargs != NONE:
        spread_keywords(m, call, kwargs)
    return call


def not_a_sequence(args: Value | None) -> bool:
    """Whether `args=` is certainly one value where a tuple was meant."""
    if isinstance(args, Obj):
        iterable = (*SEQUENCES, *VAGUE, Kind.ITERATOR, Kind.INSTANCE)
        return args.kind not in iterable or args.tag is Tag.COUNTER
    return isinstance(args, Function | Bound) or known(args) is not None
