"""Pools and executors. Each task is followed as a process of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from ...interpreter.branching import on_each
from ...interpreter.containers import one_of_many
from ...interpreter.heap import element, entries, filling_loops, leaves, length, many, sequence
from ...interpreter.invocation import Invocation, mismatch
from ...interpreter.library import Body
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...settings.launchers import Form, Start
from ...syntax import nodes as ir
from ...timeline.events import (
    Cuda,
    Launch,
    Obstacle,
    Payload,
    PossibleLaunch,
    Process,
    Route,
    Seed,
    Send,
    Wait,
    WaitFor,
)
from ...timeline.facts import ProcessState
from ...timeline.values import NONE, NOTHING, Const, External, Kind, Mark, Obj, Value, known
from .. import threads
from ..registry import ANY_METHOD, context, function, method, special
from ..tables.calls import Meaning
from ..tables.library_launchers import PEBBLE
from ..torch import memory
from . import launching
from .arguments import Arguments
from .handles import in_thread
from .start_methods import fix_default

_POOLS = (Kind.POOL, Kind.THREAD_POOL)
_FIXED_AT_START = (ProcessState.THREADS, ProcessState.START_METHOD)
_BLOCKING = ("map", "starmap", "apply")
_TASK_LIMITS = ("maxtasksperchild", "max_tasks_per_child", "max_tasks")
_PATHOS_NAMES = {"amap": "map_async", "uimap": "imap", "pipe": "submit", "apipe": "submit"}


@dataclass
class _Pool:
    given: Arguments
    size: int | None
    initializer: Value | None
    initargs: Value | None
    started: Launch | None = None
    payload: Payload = field(default_factory=Payload)
    inherited: dict[ProcessState, Value | None] = field(default_factory=dict)
    """The parent's settings when the workers started."""


@dataclass
class _Records:
    pools: dict[Obj, _Pool] = field(default_factory=dict)
    tasks: dict[Obj, list[Process]] = field(default_factory=dict)


@function(Form.POOL, Form.EXECUTOR)
def _build(m: Machine, call: Invocation) -> Value:
    handle = m.new(Kind.POOL, call.name)
    _set_up(m, handle, call)
    m.emit(PossibleLaunch(Obstacle.NOT_STARTED))
    return handle


@method(Kind.POOL, "__init__")
def _set_up(m: Machine, handle: Obj, call: Invocation) -> None:
    _register(m, handle, Arguments.of(m, handle.maker, call))


def opened(m: Machine, given: Arguments) -> Obj:
    """A pool that a library keeps behind a call of its own."""
    handle = m.new(Kind.POOL, given.launcher.call)
    _register(m, handle, given)
    return handle


def _register(m: Machine, handle: Obj, given: Arguments) -> None:
    initializer = given.get(given.launcher.initializer)
    m.notes(_Records).pools[handle] = _Pool(
        given,
        given.count(m),
        None if initializer == NONE else initializer,
        given.get(given.launcher.initargs),
    )
    if given.launcher.form is Form.POOL:
        _start(m, handle)
    elif _takes_default_context(given) and not _tasks_per_worker(given):
        fix_default(m)


def _takes_default_context(given: Arguments) -> bool:
    """Whether it is the standard library's executor, and is given no context."""
    is_executor = given.launcher.call == "concurrent.futures.ProcessPoolExecutor"
    return is_executor and given.get("mp_context") in (None, NONE) and not given.call.open


def _tasks_per_worker(given: Arguments) -> int | None:
    limit = known(next(filter(None, map(given.get, _TASK_LIMITS)), None))
    return limit if type(limit) is int and limit > 0 else None


@function(Form.MAP)
def _map(m: Machine, call: Invocation) -> Value:
    """A pool that is made for one map."""
    handle = m.new(Kind.POOL, call.name)
    _set_up(m, handle, call)
    given = m.notes(_Records).pools[handle].given
    row = given.launcher
    if row.package == "tqdm" and given.get(row.context) not in (None, NONE):
        _send_lock_of_bars(m, handle)
    target, items = given.get(row.target) or m.unknown(), given.get(row.items) or m.unknown()
    iterables = (
        [each for _, each in entries(m, m.as_list(items))]
        if row.parameters[row.items].is_variadic
        else [items]
    )
    if row.serial and given.count(m) == 1:
        return m.as_list(m.call(External("builtins.map"), target, *iterables))
    return _submit(m, handle, Invocation([target, *iterables], written=call.written, name="map"))


def _send_lock_of_bars(m: Machine, handle: Obj) -> None:
    """tqdm's workers get one, which is of the default context unless the program has set one."""
    if not any("set_lock" in each.source.code for each in {frame.unit for frame in m.frames}):
        lock = m.call(External("multiprocessing.RLock"))
        launching.send_arguments(m, _start(m, handle)[1], [lock], (), handle.site)


def submit(m: Machine, handle: Obj, target: Value, call: Invocation) -> Value:
    """Have a worker make one call, and return the task."""
    task = Invocation([target, *call.args], call.kwargs, call.open, name="submit")
    return _submit(m, handle, task)


@method(Kind.POOL, " ".join(_PATHOS_NAMES))
def _submit_to_pathos(m: Machine, handle: Obj, call: Invocation) -> Value:
    task = _submit(m, handle, call.named(_PATHOS_NAMES[call.name]))
    return answer_of(m, task) if call.name == "pipe" else task


@method(Kind.POOL, "schedule")
def _schedule_with_pebble(m: Machine, handle: Obj, call: Invocation) -> Value:
    planned = launching.arguments(m, call.get(1, "args"), call.get(2, "kwargs"))
    return submit(m, handle, call.get(0, "function") or m.unknown(), planned)


@method(Kind.POOL, "map_array")
def _map_with_submitit(m: Machine, handle: Obj, call: Invocation) -> Value:
    """It gives a job for each item."""
    whole = _submit(m, handle, call.named("map"))
    if not isinstance(whole, Obj) or whole.kind is not Kind.TASK:
        return whole
    answer = element(m, m.as_list(whole.attrs["answer"]))
    return many(m, task_of(m, answer, m.notes(_Records).tasks[whole]))


def _start(m: Machine, handle: Obj) -> tuple[_Pool, Launch]:
    pool = m.notes(_Records).pools[handle]
    if pool.started is None:
        limit = _tasks_per_worker(pool.given)
        # An executor never replaces its workers by forking.
        method = Const(Start.SPAWN.value) if limit and _takes_default_context(pool.given) else None
        started = pool.started = launching.launch(m, pool.given, handle, pool.size, method)
        started.tasks_per_worker = limit
        # The usual reason for a subclass is to have workers that are not daemons.
        started.daemon &= handle.cls is None
        pool.inherited = {key: m.setting(key) for key in _FIXED_AT_START}
        if pool.initializer is not None:
            values = [pool.initializer, pool.initargs or NONE]
            pool.payload = launching.send_arguments(
                m, started, values, launching.cargo_of(pool.given.call), handle.site
            )
            process = launching.child(m, started, started, pool.size)
            process.payload = pool.payload
            launching.run(m, process, lambda: _initialise(m, pool))
    return pool, pool.started


def _initialise(m: Machine, pool: _Pool) -> None:
    if pool.initializer is not None:
        launching.call_target(m, pool.initializer, launching.arguments(m, pool.initargs, None))


def _task_call(m: Machine, call: Invocation, *, is_pool: bool) -> tuple[Invocation, list[Obj]]:
    """The call that one task makes, and the lists that a map takes its arguments from."""
    if call.name == "submit":
        return call.with_args(call.args[1:]), []
    if call.name.startswith("apply"):
        return launching.arguments(m, call.get(1, "args"), call.get(2, "kwds")), []
    given = call.get(1, "iterable") or m.unknown()
    several = not call.name.startswith("starmap") and len(call.args) > 1 and not is_pool
    sources = [m.as_list(each) for each in (call.args[1:] if several else [given])]
    return Invocation([element(m, source) for source in sources], open=call.open), sources


_TASKS = "map imap imap_unordered map_async starmap starmap_async apply apply_async submit"


@method(Kind.POOL, _TASKS)
def _take_task(m: Machine, handle: Obj, call: Invocation) -> Value:
    if (handle.maker, call.name) == (PEBBLE.call, "submit"):
        call = call.with_args([*call.args[:1], *call.args[2:]])  # The second is a timeout.
    return _submit(m, handle, call)


def _submit(m: Machine, handle: Obj, call: Invocation) -> Value:
    if handle not in m.notes(_Records).pools:
        return m.unknown()
    target = call.get(0, "func", "fn", "function") or m.unknown()
    row = m.notes(_Records).pools[handle].given.launcher
    form = row.form
    planned, sources = _task_call(m, call, is_pool=form is Form.POOL and not row.zips)
    pool, started = _start(m, handle)
    sent = launching.send(m, Route.TASK, [target, *planned.values], _task_cargo(call), m.site)
    sent.launch, sent.pickler = started, started.launcher.pickler
    if not call.name.startswith("starmap") and not call.open:
        sent.bad_call = mismatch(target, planned)
    memory.share_by_pickling(m, sent.payload.objects, sent)
    process = launching.child(m, started, sent, length(sources[0]) if sources else 1)
    process.payload = payload(
        m, [target, *planned.values, pool.initializer or NONE, pool.initargs or NONE]
    )
    if process.worker_loop is not None:
        process.worker_loop.mirrors = NOTHING.union(*map(filling_loops, sources))
        planned.args = [one_of_many(m, each, process.worker_loop) for each in planned.args]
    results: list[Value] = []

    def body() -> None:
        _prepare_worker(m, pool, sent)
        results.append(_run_task(m, call, planned, partial(launching.call_target, m, target)))
        _send_result(m, results[-1], sent)

    launching.run(m, process, body)
    answer = m.any_of(results)
    answer = many(m, answer, length(sources[0])) if sources else answer
    if call.name in _BLOCKING and form is not Form.EXECUTOR:
        launching.join(m, [process], WaitFor.COMPLETION)
        return answer
    if call.name != "submit" and (callback := call.get(None, "callback") or NONE) != NONE:
        in_thread(m, lambda: m.call(callback, answer))
    return task_of(m, answer, [process], call.get(None, "timeout") if sources else None)


def _task_cargo(call: Invocation) -> launching.Cargo:
    """A pool's callbacks stay in the parent."""
    local = () if call.name == "submit" else ("callback", "error_callback")
    written = [(node, value) for node, value in call.written if node.keyword not in local]
    return launching.cargo_of(Invocation(written=written))


def _prepare_worker(m: Machine, pool: _Pool, sent: Send) -> None:
    for key, value in pool.inherited.items():
        if pool.given.launcher.start is not Start.FRESH:
            m.configure(key, value)
    _initialise(m, pool)
    # The pool's own process has the initializer's events. Tasks only live with the results.
    m.here.process.events[:] = [event for event in m.here.process.events if isinstance(event, Seed)]
    m.here.process.target = m.here.last_return = None
    for moved in list(sent.payload.on_cuda.values())[:1]:
        m.emit(Cuda("opens the task's CUDA tensors", uses=True), sent.site).path |= moved.path


def _run_task(
    m: Machine, call: Invocation, planned: Invocation, invoke: Callable[[Invocation], Value]
) -> Value:
    if not call.name.startswith("starmap"):
        return invoke(planned)
    return on_each(m, planned.args[0], lambda args: invoke(launching.arguments(m, args, None)))


def _send_result(m: Machine, result: Value, task: Send) -> None:
    returned = m.here.last_return
    if returned is None or returned.frame.call is not None:
        returned = task.site
    value = returned.node.value if isinstance(returned.node, ir.Jump) else None
    cargo = launching.opened(value, result) if value else []
    sent = launching.send(m, Route.RESULT, [result], cargo, returned)
    sent.site, sent.pickler = returned, task.pickler
    sent.by_file_name = isinstance(m.setting(ProcessState.SHARING_BY_NAME), Mark)


def task_of(
    m: Machine, answer: Value, processes: list[Process], timeout: Value | None = None
) -> Obj:
    task = m.new(Kind.TASK)
    task.attrs.update(answer=answer, timeout=timeout or NONE)
    m.notes(_Records).tasks[task] = processes
    return task


@method(Kind.TASK, "get result wait")
def collect(m: Machine, task: Obj, call: Invocation | None = None) -> Value:
    joined = launching.join(m, m.notes(_Records).tasks.get(task, []), WaitFor.RESULT)
    joined.seconds = launching.seconds((call and call.get(0, "timeout")) or task.attrs["timeout"])
    return task.attrs["answer"]


def answer_of(m: Machine, value: Value) -> Value:
    """Wait for it if it is a task. Anything else is its own answer."""

    def collected(each: Value) -> Value:
        return collect(m, each) if isinstance(each, Obj) and each.kind is Kind.TASK else each

    return on_each(m, value, collected)


@special(Kind.TASK, "__iter__")
def _results(m: Machine, task: Obj, call: Invocation) -> Value:
    return m.as_list(collect(m, task))


@function(Meaning.WAIT_FOR_TASKS)
def _wait_for_tasks(m: Machine, call: Invocation) -> Value:
    given, tasks = m.as_list(call.get(0, "fs") or m.unknown()), m.notes(_Records).tasks
    processes = [process for task in leaves(m, [given]) for process in tasks.get(task, [])]
    everything = task_of(m, given, processes, call.get(1, "timeout"))
    if call.last_name == "as_completed":
        return everything
    collect(m, everything)
    return sequence(m, [given, given], Kind.TUPLE)


@method(Kind.POOL, "join shutdown terminate")
def _finish(m: Machine, handle: Obj, call: Invocation) -> None:
    launching.join(m, launching.started_by(m, handle), WaitFor.COMPLETION)


@context(*_POOLS)
def _with_pool(m: Machine, handle: Obj, body: Body) -> None:
    site = m.site
    body(handle)
    m.here.frame.statement, m.here.node = site.statement, site.node
    launching.join(m, launching.started_by(m, handle), WaitFor.COMPLETION)


@function(Meaning.THREAD_POOL)
def _thread_pool(m: Machine, call: Invocation) -> Value:
    pool = m.new(Kind.THREAD_POOL, call.name)
    threads.note_made(m, pool)
    return pool


@method(Kind.THREAD_POOL, _TASKS)
def _submit_to_thread(m: Machine, handle: Obj, call: Invocation) -> Value:
    threads.note_task(m, handle)
    planned, sources = _task_call(m, call, is_pool=handle.maker.endswith("Pool"))
    target = call.get(0, "func", "fn") or m.unknown()
    result = in_thread(m, lambda: _run_task(m, call, planned, partial(m.invoke, target)))
    answer = many(m, result) if sources else result
    return answer if call.name in _BLOCKING else task_of(m, answer, [])


@method((*_POOLS, Kind.TASK), ANY_METHOD)
def _any_method(m: Machine, handle: Obj, call: Invocation) -> Value:
    m.emit(Wait(WaitFor.STATUS, timed=True, seconds=launching.seconds(call.get(0, "timeout"))))
    return m.data()
