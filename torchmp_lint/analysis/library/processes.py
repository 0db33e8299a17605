"""`Process` and its subclasses, `mp.spawn`, `os.fork`, and threads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ...knowledge.calls import Meaning
from ...lowering import nodes as ir
from ..conditions import Condition, truth_of
from ..events import Form, Frame, Launch, Thread, Wait
from ..machine import Exit, Invocation, Machine
from ..values import NONE, TRUE, Const, Kind, Obj, Value, known
from . import launching
from .registry import ANY_METHOD, attributes, function, method

_RUNNABLE = (Kind.PROCESS, Kind.THREAD)
_IN_CHILD = {("", None, False), ("==", 0, True), (">", 0, False)}


@dataclass
class _Records:
    cargo: dict[Obj, launching.Cargo] = field(default_factory=dict)
    forks: dict[object, Launch] = field(default_factory=dict)
    """By the process id that `os.fork` returned."""
    threads: dict[Obj, Thread] = field(default_factory=dict)


def constructed(m: Machine, process: Obj, call: Invocation, context: Value | None) -> None:
    """Note the call that makes a Process, which for a subclass is not the call of `__init__`."""
    m.notes(_Records).cargo[process] = launching.cargo_of(call)
    if context is not None:
        process.state["context"] = context


@function(Meaning.PROCESS, Meaning.THREAD)
def _build(m: Machine, call: Invocation) -> Value:
    made = m.new(Kind.THREAD if call.last_name == "Thread" else Kind.PROCESS, call.name)
    constructed(m, made, call, call.context)
    _initialise(m, made, call)
    return made


@method(_RUNNABLE, "__init__")
def _initialise(m: Machine, process: Obj, call: Invocation) -> None:
    for name, position in (("target", 1), ("args", 3), ("kwargs", 4)):
        if (value := call.get(position, name)) is not None:
            m.set_attribute(process, f"_{name}", value)
    if (daemon := call.get(None, "daemon")) is not None:
        m.set_attribute(process, "daemon", daemon)


def _planned_call(m: Machine, process: Obj) -> Invocation:
    return launching.arguments(m, process.attrs.get("_args"), process.attrs.get("_kwargs"))


@method(_RUNNABLE, "run")
def _run(m: Machine, process: Obj, call: Invocation) -> None:
    target = process.attrs.get("_target", NONE)
    if target == NONE:
        return
    if process.kind is Kind.THREAD:
        m.invoke(target, _planned_call(m, process))
    else:
        launching.call_target(m, target, _planned_call(m, process))


@method(Kind.PROCESS, "start")
def _start(m: Machine, handle: Obj, call: Invocation) -> None:
    started = launching.launch(m, Form.PROCESS, handle, handle.state.get("context"), 1)
    started.daemon = known(handle.attrs.get("daemon")) is True
    overridden = handle.cls is not None and handle.cls.find("run") is not None
    if not overridden:
        _check_call(m, started, handle)
    cargo = m.notes(_Records).cargo.get(handle, ())
    sent = launching.send_arguments(m, started, [handle], cargo, handle.site)
    process = launching.child(m, started, started)
    process.payload = sent
    if overridden:
        process.target = m.attribute(handle, "run")
    launching.run(m, process, lambda: m.call_method(handle, "run"))
    if process.loops == handle.loops and not any(loop.count != 1 for loop in started.own_loops):
        m.set_state(handle, "started", TRUE)


def _check_call(m: Machine, started: Launch, handle: Obj) -> None:
    target = handle.attrs.get("_target")
    written = handle.site.node.args if isinstance(handle.site.node, ir.Call) else []
    literal = any(a.keyword == "target" and isinstance(a.value, ir.Constant) for a in written)
    if not literal and handle.cls is None and target is not None and _not_callable(target):
        started.bad_call = "the target is no function, but the result of calling one in the parent"
    elif launching.not_a_sequence(handle.attrs.get("_args")):
        started.bad_call, started.lacks_comma = "`args` is one value, not a tuple", True
    elif target is not None:
        started.bad_call = launching.mismatch(target, _planned_call(m, handle))


def _not_callable(value: Value) -> bool:
    inert = (Kind.TENSOR, Kind.LIST, Kind.TUPLE, Kind.DICT)
    return isinstance(value, Const) or (isinstance(value, Obj) and value.kind in inert)


@method(Kind.PROCESS, "join terminate kill")
def _join(m: Machine, handle: Obj, call: Invocation) -> Value:
    alive = handle.state.get("alive")
    is_dead = isinstance(alive, Obj) and truth_of(alive, False) <= m.path
    what = "is_alive" if is_dead else call.name
    launching.join(m, launching.started_by(m, handle), what, call.get(0, "timeout"))
    return m.data()


@method(Kind.PROCESS, "is_alive")
def _is_alive(m: Machine, handle: Obj, call: Invocation) -> Value:
    m.emit(Wait("is_alive", handle, timed=True))
    handle.state["alive"] = m.data()
    return handle.state["alive"]


@attributes(*_RUNNABLE)
def _attribute(m: Machine, handle: Obj, name: str) -> Value | None:
    if name == "exitcode":
        m.emit(Wait("exitcode", handle, timed=True))
    return m.data() if name in ("exitcode", "name", "pid", "ident", "daemon") else None


@method(Kind.THREAD, "start")
def _start_thread(m: Machine, thread: Obj, call: Invocation) -> None:
    started = m.notes(_Records).threads[thread] = Thread()
    in_thread(m, lambda: m.call_method(thread, "run"), started)


def in_thread(m: Machine, body: Callable[[], Value], thread: Thread | None = None) -> Value:
    """A thread's target runs in the process that starts it, but holds none of its locks."""
    m.emit(Wait("a thread"))
    saved = m.locks, m.path, m.grad_enabled, m.thread
    m.locks, m.grad_enabled, m.thread = frozenset(), True, thread or Thread(joined=m.clock)
    result = body()
    (m.locks, m.path, m.grad_enabled, m.thread), m.exit = saved, None
    return result


@method(Kind.THREAD, "join")
def _join_thread(m: Machine, thread: Obj, call: Invocation) -> None:
    joining = m.emit(Wait("join"))
    if started := m.notes(_Records).threads.get(thread):
        started.joined = started.joined or joining.index


@method(_RUNNABLE, ANY_METHOD)
def _any_method(m: Machine, handle: Obj, call: Invocation) -> Value:
    return m.data()


@function(Meaning.SPAWN)
def _spawn(m: Machine, call: Invocation) -> Value:
    handle = m.new(Kind.PROCESS, call.name)
    target, args = call.get(0, "fn") or m.unknown(), call.get(1, "args")
    nprocs = m.presumed(call.get(2, "nprocs") or Const(1))
    count = nprocs if type(nprocs) is int else None
    how = call.get(5, "start_method") if call.last_name == "start_processes" else None
    started = launching.launch(m, Form.SPAWN, handle, how or Const("spawn"), count)
    started.daemon = known(call.get(4, "daemon")) is True
    values = [target, args] if args else [target]
    sent = launching.send_arguments(m, started, values, launching.cargo_of(call), m.site)
    process = launching.child(m, started, started, count)
    process.payload = sent
    planned = launching.arguments(m, args, None)
    planned.args.insert(0, launching.rank(m, process))
    started.lacks_comma = launching.not_a_sequence(args)
    started.bad_call = (
        "`args` is one value, not a tuple"
        if started.lacks_comma
        else launching.mismatch(target, planned)
    )
    launching.run(m, process, lambda: launching.call_target(m, target, planned))
    if known(call.get(3, "join")) is not False:
        launching.join(m, [process], "spawn")
    return handle


@function(Meaning.FORK)
def _fork(m: Machine, call: Invocation) -> Value:
    pid = m.data()
    m.notes(_Records).forks[pid] = launching.launch(m, Form.FORK, pid, Const("fork"), 1)
    return pid


def run_if_forked(m: Machine, facts: Condition, arm: Callable[[], object]) -> bool:
    """If an arm is the one that the child of `os.fork` takes, run it as that child."""
    forks = m.notes(_Records).forks
    for subject, *test in facts:
        if subject in forks and tuple(test) in _IN_CHILD:
            process = launching.child(m, forks[subject], forks[subject])
            frame = m.frame

            def body(frame: Frame = frame) -> None:
                m.frame = Frame(frame.unit, frame.scope, None, frame.function, frame.receiver)
                m.frame.seen, m.path = frame.seen, m.path | facts
                arm()

            launching.run(m, process, body)
            return True
    return False


@function(Meaning.WAIT_FOR_FORK)
def _wait_for_fork(m: Machine, call: Invocation) -> Value:
    launching.join(m, [each for each in m.process.children if each.form is Form.FORK], "wait")
    return m.data()


@function(Meaning.EXIT)
def _exit(m: Machine, call: Invocation) -> None:
    m.exit = Exit.PROCESS
