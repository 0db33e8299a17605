"""joblib's `Parallel`, whose backend and count may come from an enclosing `parallel_config`."""

from __future__ import annotations

from ...interpreter.branching import on_each
from ...interpreter.heap import many, mapping, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.language.iteration import for_each
from ...interpreter.library import Body
from ...interpreter.machine import Machine
from ...settings.launchers import Launcher
from ...timeline.events import Obstacle, PossibleLaunch, Workers
from ...timeline.facts import LibraryGlobal
from ...timeline.values import NONE, Const, External, Flag, Kind, Obj, Value, known, objects
from ..processes import launching, pools
from ..processes.arguments import Arguments
from ..processes.start_methods import fix_default
from ..registry import context, function, member
from ..tables.calls import Meaning
from ..tables.library_launchers import JOBLIB, JOBLIB_MULTIPROCESSING

_DECISIVE = ("n_jobs", "backend", "prefer", "require")
_OPTIONS = (*_DECISIVE, "initializer", "initargs")
_BACKENDS = {"loky": JOBLIB, "multiprocessing": JOBLIB_MULTIPROCESSING}


def _key(option: str) -> LibraryGlobal:
    return LibraryGlobal(f"joblib.parallel_config.{option}")


@function(Meaning.JOBLIB_CONFIG)
def _configure(m: Machine, call: Invocation) -> Value:
    config = m.new(Kind.JOBLIB_CONFIG, call.name)
    given = {"backend": call.get(0), "n_jobs": call.get(1)}
    if call.last_name == "parallel_backend":
        given["n_jobs"] = call.get(1, "n_jobs") or Const(-1)
    for option in _OPTIONS:
        if (value := given.get(option) or call.get(None, option)) is not None:
            config.attrs[option] = m.setting(_key(option)) or NONE
            m.configure(_key(option), value)
    return config


@context(Kind.JOBLIB_CONFIG)
def _with_config(m: Machine, config: Obj, body: Body) -> None:
    body(config)
    for option, previous in config.attrs.items():
        m.configure(_key(str(option)), previous)


@member(JOBLIB.call, "__init__")
def _keep_options(m: Machine, parallel: Obj, call: Invocation) -> Value:
    given = Arguments.of(m, JOBLIB.call, call)
    for option in _OPTIONS:
        value = given.get(option) or NONE
        if value == NONE:
            value = m.setting(_key(option)) or (
                m.data() if call.open and option in _DECISIVE else NONE
            )
        m.store.set(parallel, parallel.attrs, option, value)
    fix_default(m)
    return NONE


@function(Meaning.DELAYED)
def _delayed(m: Machine, call: Invocation) -> Value:
    target = call.get(0, "function") or m.unknown()
    return m.call(External("functools.partial"), External(Meaning.DELAYED_CALL.value), target)


@function(Meaning.DELAYED_CALL)
def _capture(m: Machine, call: Invocation) -> Value:
    """A task is the tuple `(function, args, kwargs)`."""
    args = sequence(m, call.args[1:], Kind.TUPLE)
    args.exact = not call.open
    return sequence(m, [call.args[0], args, mapping(m, call.kwargs)], Kind.TUPLE)


@member(JOBLIB.call, "__call__")
def _run(m: Machine, parallel: Obj, call: Invocation) -> Value:
    tasks = call.get(0, "iterable") or m.unknown()
    backend = parallel.attrs.get("backend", NONE)
    return on_each(m, backend, lambda each: _run_on(m, parallel, _row(m, parallel, each), tasks))


def _row(m: Machine, parallel: Obj, backend: Value) -> Launcher | None:
    """None unless it is known to use processes."""
    jobs, outer = parallel.attrs.get("n_jobs", NONE), m.here.process.launch
    # In a daemon, or in one of its own workers, joblib makes do without processes.
    is_nested = outer is not None and (outer.daemon or outer.launcher.call == JOBLIB.call)
    if is_nested or jobs in (NONE, Const(1)):
        return None
    if known(parallel.attrs.get("require")) == "sharedmem":
        return None
    if backend == NONE:
        prefer = parallel.attrs.get("prefer", NONE)
        return JOBLIB if prefer == NONE or m.presumed(prefer) == "processes" else None
    if m.presumed(backend) is None:
        m.emit(PossibleLaunch(Obstacle.UNKNOWN_START_METHOD), parallel.site)
    return _BACKENDS.get(m.presumed(backend))


def _run_on(m: Machine, parallel: Obj, row: Launcher | None, tasks: Value) -> Value:
    pool = None if row is None else _pool(m, parallel, row)
    jobs = parallel.attrs.get("n_jobs")
    is_off = isinstance(jobs, Flag) and m.presumed(jobs) == 1
    results: list[Value] = []

    def submit(task: Value) -> None:
        parts = [part for each in objects(task, Kind.TUPLE) for part in each.items.values()]
        target, args, kwargs = parts if len(parts) == 3 else (m.unknown(), m.unknown(), NONE)
        planned = launching.arguments(m, args, kwargs)
        if pool is not None:
            results.append(pools.submit(m, pool, target, planned))
        if pool is not None and is_off:
            pools.collect(m, objects(results.pop())[0])
            for child in launching.started_by(m, pool):
                assert child.launch is not None
                child.launch.workers, child.launch.count = Workers.NONE_BY_DEFAULT, None
        if pool is None or is_off:
            results.append(m.invoke(target, planned))

    def submit_any(task: Value) -> None:
        on_each(m, task, submit)

    for_each(m, tasks, submit_any)
    if pool is not None and not is_off:
        results = [m.call_method(each, "result") for each in results]
    return many(m, m.any_of(results))


def _pool(m: Machine, parallel: Obj, row: Launcher) -> Obj:
    """Later calls may find the workers of the first still there."""
    if not isinstance(pool := parallel.attrs.get(row.start), Obj):
        options = {name: parallel.attrs[name] for name in ("n_jobs", "initializer", "initargs")}
        given = Arguments(row, Invocation(), {k: v for k, v in options.items() if v != NONE})
        pool = pools.opened(m, given)
        pool.site = parallel.site
        m.store.set(parallel, parallel.attrs, row.start, pool)
    return pool
