"""What every launch form has in common: the launch, what is sent, and running the child."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ...knowledge.names import is_plain
from ...lowering import nodes as ir
from ..events import Event, Form, Join, Launch, Loop, Payload, Process, Send, Site, Start
from ..heap import length, spread, spread_keywords
from ..machine import Invocation, Machine
from ..payloads import payload
from ..values import (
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
    known,
    marks,
)
from . import effects
from .start_methods import comes_from_flag, fix_default, starts

_MAX_DEPTH = 3
_MAX_RERUNS = 2

Cargo = Sequence[tuple[ir.Expr, Value]]


@dataclass
class Children:
    by_handle: dict[Obj, list[Process]] = field(default_factory=dict)
    bodies: dict[Process, Callable[[], None]] = field(default_factory=dict)
    stale: dict[Process, bool] = field(default_factory=dict)
    """Children that read a channel before something of interest was put on it."""
    reruns: dict[Process, int] = field(default_factory=dict)


def launch(m: Machine, form: Form, handle: Obj, method: Value | None, count: int | None) -> Launch:
    m.launch_count += 1
    event = m.emit(Launch(form, handle, starts(m, method), comes_from_flag(m, method), count=count))
    if any(start is not Start.RUNTIME for _, start in event.starts):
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


def send(m: Machine, how: str, values: Iterable[Value], cargo: Cargo, call: Site) -> Send:
    loads = [(node, value, payload(m, [value])) for node, value in cargo]
    return m.emit(Send(how, payload(m, values), loads, call))


def send_arguments(
    m: Machine, started: Launch, values: Iterable[Value], cargo: Cargo, call: Site
) -> Payload:
    sent = send(m, "arguments", values, cargo, call)
    sent.launch = started
    pickling = {Start.SPAWN, Start.FORKSERVER}
    if m.project.settings.default_start_method != "fork":
        pickling.add(Start.DEFAULT)
    if started.form is not Form.LOADER and any(start in pickling for _, start in started.starts):
        effects.share_by_pickling(m, sent.payload.objects, sent)
    return sent.payload


def child(m: Machine, started: Launch, begin: Event, count: int | None = 1) -> Process:
    """Add a process, or `count` like it, to the timeline."""
    crew = None if count == 1 else Loop(m.tick(), m.site, count)
    loops = (*m.loops, crew) if crew else m.loops
    process = Process(m.process_count, started.form, started, begin, loops, crew)
    m.process_count += 1
    m.process.children.append(process)
    m.notes(Children).by_handle.setdefault(started.handle, []).append(process)
    return process


def rank(m: Machine, process: Process) -> Value:
    """The number by which one of a crew knows itself."""
    if process.crew is None:
        return Const(0)
    number = m.new(Kind.DATA, "rank")
    number.index_of, number.origin = process.crew, frozenset({process.crew})
    return number


def run(m: Machine, process: Process, body: Callable[[], object]) -> None:
    assert process.launch is not None
    methods = {start for _, start in process.launch.starts}
    path = m.path

    def as_child() -> None:
        with m.inside(process):
            m.path = path
            if methods <= {Start.SPAWN, Start.FORKSERVER}:
                m.set_state(m.world, "start method", Const("spawn"))
                m.grad_enabled = True
                choices = marks(m.world.state.get("sharing strategy"), path)
                if not any(each.at_import for each in choices):
                    m.set_state(m.world, "sharing strategy", None)
            body()

    depth, ancestor = 0, process.parent
    while ancestor is not None:
        depth, ancestor = depth + 1, ancestor.parent
    if depth <= _MAX_DEPTH:
        m.notes(Children).bodies[process] = as_child
        as_child()
        refresh(m)


def refresh(m: Machine) -> None:
    """Run again the children that have since been sent something."""
    children = m.notes(Children)
    for process in [each for each in children.stale if each.parent is m.process]:
        if children.stale.pop(process, None) is None:
            continue
        children.reruns[process] = children.reruns.get(process, 0) + 1
        if children.reruns[process] <= _MAX_RERUNS and process in children.bodies:
            process.events.clear()
            process.children.clear()
            children.bodies[process]()


def call_target(m: Machine, target: Value, call: Invocation) -> Value:
    m.process.target = m.process.target or target
    m.process.resolved &= is_resolved(target)
    return m.invoke(target, call)


def is_resolved(target: Value) -> bool:
    for option in alternatives(target):
        if isinstance(option, External) and not is_plain(option.name):
            return False
        if isinstance(option, Obj) and option.kind is Kind.PARTIAL:
            return is_resolved(option.attrs["func"])
        if isinstance(option, Obj) and option.kind in VAGUE and option.cls is None:
            return False
    return True


def seconds(value: Value | None) -> float | None:
    return number if type(number := known(value)) in (int, float) else None


def join(m: Machine, processes: Iterable[Process], what: str, timeout: Value | None = None) -> None:
    timed = timeout not in (None, NONE)
    event = m.emit(Join(what, timed=timed, seconds=seconds(timeout)))
    polling = timed and any(isinstance(loop.site.statement, ir.While) for loop in event.own_loops)
    for process in () if polling else processes:
        if process.parent is m.process:
            process.joins.append(event)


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


def mismatch(target: Value, call: Invocation) -> str:
    """Why a function certainly cannot take these arguments."""
    function = target.function if isinstance(target, Bound) else target
    if not isinstance(function, Function) or call.open or "unknown" in function.decorators:
        return ""
    parameters = function.code.parameters
    kinds = {parameter.kind for parameter in parameters}
    positional = [p.name for p in parameters if p.kind == "positional"]
    given = len(call.args) + isinstance(target, Bound)
    name = f"`{function.code.name}`"
    if given > len(positional) and "*" not in kinds:
        return f"{name} takes {len(positional)} positional arguments and is given {given}"
    for keyword in call.kwargs:
        if keyword in positional[:given]:
            return f"{name} is given `{keyword}` twice"
        if "**" not in kinds and all(keyword != p.name for p in parameters):
            return f"{name} has no parameter `{keyword}`"
    for p in parameters:
        filled = p.name in positional[:given] or p.name in call.kwargs or p.default is not None
        if p.kind in ("positional", "keyword") and not filled:
            return f"{name} is not given its parameter `{p.name}`"
    return ""


def not_a_sequence(args: Value | None) -> bool:
    """Whether `args=` is certainly one value where a tuple was meant."""
    if isinstance(args, Obj):
        iterable = (*SEQUENCES, *VAGUE, Kind.ITERATOR, Kind.INSTANCE)
        return args.kind not in iterable or args.name == "rank"
    return isinstance(args, Function | Bound) or known(args) is not None
