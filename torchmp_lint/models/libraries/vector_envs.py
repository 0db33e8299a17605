"""The vector environments of gymnasium, stable-baselines3 and tianshou: a worker for each."""

from __future__ import annotations

import re

from ...interpreter.branching import on_each
from ...interpreter.heap import contents, entries, leaves, length, many
from ...interpreter.invocation import Invocation
from ...interpreter.language.iteration import for_each, repeating
from ...interpreter.machine import Machine
from ...timeline.events import Opaque
from ...timeline.frames import Loop
from ...timeline.values import NONE, SEQUENCES, Bound, External, Function, Kind, Obj, Value, known
from .. import unknown
from ..processes import launching
from ..processes.arguments import Arguments
from ..registry import function, member
from ..tables.calls import Meaning
from ..tables.library_launchers import ASYNC_VECTOR_ENV, SUBPROC_VEC_ENV, TIANSHOU_SHARED_ENVS
from . import environments

_WRAP = External(Meaning.WRAP_ENV.value)
PICKLING_WRAPPERS = tuple(
    f"{each}.vector.utils.CloudpickleWrapper" for each in ("gym", "gymnasium")
)
_MAX_WRAPPERS = 8
_TRANSFORMING = re.compile(
    r"gym(?:nasium)?\.wrappers\.(?:\w+\.)?Transform(?:Reward|Observation|Action)"
)
# A library's wrapper calls the last three from `reset` and `step`.
_METHODS = ("seed", "reset", "step", "observation", "action", "reward")


@function(Meaning.VECTOR_ENV)
def _start(m: Machine, call: Invocation, handle: Obj | None = None) -> Value:
    given = Arguments.of(m, call.name, call)
    factories = m.as_list(given.get(given.launcher.target) or m.unknown())
    if given.launcher.name in (ASYNC_VECTOR_ENV.name, TIANSHOU_SHARED_ENVS.name):
        # It reads the spaces off an environment of its own.
        for _, first in entries(m, factories)[:1]:
            with environments.followed(m):
                m.call(first)
    handle = handle or m.new(Kind.UNKNOWN, call.name)

    def start_worker(factory: Value) -> None:
        started = launching.launch(m, given, handle, 1)
        sent = launching.send_arguments(m, started, [factory], (), handle.site)
        process = launching.child(m, started, started)
        process.payload = sent
        launching.run(m, process, lambda: _serve(m, factory))

    if length(factories) == 1:
        start_worker(entries(m, factories)[0][1])
    else:
        for_each(m, factories, start_worker)
    return handle


@member(tuple(Meaning.VECTOR_ENV.value.split()), "__init__")
def _start_subclass(m: Machine, handle: Obj, call: Invocation) -> Value:
    return _start(m, call.named(handle.maker), handle)


@member(PICKLING_WRAPPERS, "__call__")
def _call_wrapped(m: Machine, wrapper: Obj, call: Invocation) -> Value | None:
    return m.invoke(wrapper.held[0], call) if wrapper.held else None


def _serve(m: Machine, factory: Value) -> None:
    made = launching.call_target(m, factory, Invocation())
    m.emit(Opaque())
    with repeating(m, Loop(m.tick(), m.site, is_while=True, endless=True)):
        for env in _layers(m, made):
            for name in filter(env.cls.find, _METHODS) if env.cls else ():
                m.invoke(m.attribute(env, name), Invocation(open=True))
            for transform in env.held if _TRANSFORMING.fullmatch(env.maker) else ():
                if isinstance(transform, Function | Bound):
                    m.call(transform, m.data())


def _layers(m: Machine, made: Value) -> list[Obj]:
    """The wrappers, outermost first, and the environment inside them."""
    found: list[Obj] = []
    level = leaves(m, [made])
    for _ in range(_MAX_WRAPPERS):
        found += level
        inner = [each.attrs.get("env") or each.held[0] for each in level if _wraps(each)]
        level = leaves(m, inner)
    return list(dict.fromkeys(found))


def _wraps(env: Obj) -> bool:
    return "env" in env.attrs or (env.cls is None and bool(env.held))


@function(Meaning.WRAP_ENV)
def _wrap(m: Machine, call: Invocation) -> Value:
    wrapper, factory = call.args
    return m.invoke(wrapper, Invocation([m.call(factory)], open=True))


@function(Meaning.MAKE_VECTOR_ENV)
def _make(m: Machine, call: Invocation) -> Value:
    given = Arguments.of(m, call.name, call)

    def start(row_call: str, options: str) -> Value:
        maker = given.get(given.launcher.target) or m.unknown()
        make = environments.MAKE_FROM_SPEC if call.last_name == "make_vec" else "gymnasium.make"
        first = [External(make)] if isinstance(known(maker), str) else []
        bound = launching.arguments(m, None, given.get("env_kwargs"))
        factory = m.invoke(External("functools.partial"), bound.with_args([*first, maker]))
        listed = contents(m, given.get("wrappers"), *SEQUENCES)
        for wrapper in (e for e in (given.get("wrapper_class") or NONE, *listed) if e != NONE):
            factory = m.call(External("functools.partial"), _WRAP, wrapper, factory)
        count = given.count(m)
        factories = many(m, factory, count, [Loop(m.tick(), m.site, count)])
        planned = launching.arguments(m, None, given.get(options)).with_args([factories])
        return _start(m, planned.named(row_call))

    def of_class(cls: Value) -> Value:
        if cls == External(SUBPROC_VEC_ENV.call):
            return start(SUBPROC_VEC_ENV.call, "vec_env_kwargs")
        return unknown.call_outside(m, call, plain=False)

    if known(given.get("vectorization_mode")) == "async" or known(given.get("asynchronous")):
        return start(ASYNC_VECTOR_ENV.call, "vector_kwargs")
    return on_each(m, given.get("vec_env_cls") or NONE, of_class)
