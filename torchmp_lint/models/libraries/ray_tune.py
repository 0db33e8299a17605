"""The trials of Ray Tune and the workers of Ray Train, each of which is one of Ray's tasks."""

from __future__ import annotations

from contextlib import nullcontext

from ...interpreter.branching import on_each
from ...interpreter.heap import mapping
from ...interpreter.invocation import Invocation
from ...interpreter.language.iteration import repeating
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...interpreter.ranking import known_by_rank
from ...timeline.events import Export
from ...timeline.frames import Loop
from ...timeline.values import NONE, Class, Const, External, Flag, Kind, Obj, Value
from ..processes import launching, pools
from ..processes.arguments import Arguments
from ..processes.counts import number_of
from ..registry import function, member
from ..tables.calls import Meaning
from ..tables.collectives import RAY_BY_RANK
from ..tables.library_launchers import RAY_TRAINER, RAY_TUNER
from ..torch import groups

_TRIAL = External(Meaning.RAY_TRIAL.value)
_RANK = External(Meaning.RAY_RANK.value)
_SCALING = ("ray.train.ScalingConfig", "ray.air.ScalingConfig", "ray.air.config.ScalingConfig")
_WITH_FIT = (RAY_TUNER.call, RAY_TRAINER.call)
_PARTIAL = External("functools.partial")


@function(Meaning.RAY_TUNE)
def _tune(m: Machine, call: Invocation) -> Value:
    given = Arguments.of(m, call.name, call)
    _start(m, given, m.unknown(), *_work(m, given))
    return m.unknown()


@member(_WITH_FIT, "__init__")
def _keep_work(m: Machine, owner: Obj, call: Invocation) -> Value:
    given = Arguments.of(m, owner.maker, call)
    trainable, config = _work(m, given)
    m.store.set(owner, owner.attrs, "_scaling", given.get("scaling_config") or NONE)
    m.store.set(owner, owner.attrs, "_trainable", trainable)
    m.store.set(owner, owner.attrs, "_config", config)
    return NONE


@member(_WITH_FIT, "fit")
def _fit(m: Machine, owner: Obj, call: Invocation) -> Value:
    given = Arguments.of(m, owner.maker, Invocation())
    trainable, config = (m.attribute(owner, name) for name in ("_trainable", "_config"))
    count = _number_of_ranks(m, owner)
    if count != 1:
        trainable = on_each(m, trainable, lambda each: m.call(_PARTIAL, _RANK, each))
    _start(m, given, owner, trainable, config, count)
    return m.unknown()


@member(_SCALING, "__init__")
def _keep_count(m: Machine, scaling: Obj, call: Invocation) -> Value:
    count = call.get(None, "num_workers") or (m.data() if call.open else Const(1))
    m.store.set(scaling, scaling.attrs, "num_workers", count)
    return NONE


def _number_of_ranks(m: Machine, trainer: Obj) -> int | None:
    """A setting is there to be raised, so only a constant says that there is one."""
    scaling = trainer.attrs.get("_scaling", NONE)
    asked = Const(1) if scaling == NONE else m.attribute(scaling, "num_workers")
    return number_of(m, asked) if isinstance(asked, Const) else None


@function(Meaning.RAY_RANK)
def _run_rank(m: Machine, call: Invocation) -> Value:
    """Ray Train has joined the group for it."""
    process = m.here.process
    assert process.launch is not None
    groups.join(m).site = process.launch.handle.site
    process.target = None  # A trace names the loop, and not this stand-in.
    return launching.call_target(m, call.args[0], call.with_args(call.args[1:]))


@function(Meaning.RAY_CONTEXT)
def _context(m: Machine, call: Invocation) -> Value:
    return m.new(Kind.DATA, call.name)


@member(Meaning.RAY_CONTEXT.value, " ".join(RAY_BY_RANK))
def _ask_rank(m: Machine, context: Obj, call: Invocation) -> Value:
    return known_by_rank(m, RAY_BY_RANK[call.name])


@function(Meaning.RAY_REPORT)
def _report(m: Machine, call: Invocation) -> None:
    m.emit(Export(payload(m, call.values)))
    if m.here.process.group is not None:
        groups.hidden_collective(m, "barrier", "`ray.train.report`")


def _work(m: Machine, given: Arguments) -> tuple[Value, Value]:
    """What is run, and its configuration. A search space in that is an unknown value."""
    row = given.launcher
    config = given.get(row.args) or (m.unknown() if given.call.open else NONE)
    return given.get(row.target) or m.unknown(), mapping(m, {}) if config == NONE else config


def _start(
    m: Machine, given: Arguments, owner: Obj, trainable: Value, config: Value, count: int | None = 1
) -> None:
    pool = pools.opened(m, given)
    pool.site = owner.site

    def submit(each: Value) -> Value:
        if isinstance(each, Obj) and each.maker == RAY_TRAINER.call:
            return _fit(m, each, Invocation())
        if isinstance(each, Const | Flag):
            each = m.unknown()  # The name of one of RLlib's algorithms.
        # Ray looks at the function's parameters to see what it takes.
        with nullcontext() if count == 1 else repeating(m, Loop(m.tick(), m.site, count)):
            task = pools.submit(m, pool, _runnable(m, each), Invocation([config], open=True))
        return pools.answer_of(m, task)

    on_each(m, trainable, submit)


def _runnable(m: Machine, trainable: Value) -> Value:
    return m.call(_PARTIAL, _TRIAL, trainable) if isinstance(trainable, Class) else trainable


@function(Meaning.RAY_TRIAL)
def _run_class(m: Machine, call: Invocation) -> Value:
    """`Trainable.__init__` calls `setup`, and Tune then calls `step` again and again."""
    cls, *config = call.args
    assert isinstance(cls, Class)
    made = m.invoke(cls, Invocation(open=True))
    if cls.find("setup") is not None:
        m.invoke(m.attribute(made, "setup"), call.with_args(config))
    return m.call_method(made, "step")


@function(Meaning.RAY_WITH_PARAMETERS)
def _with_parameters(m: Machine, call: Invocation) -> Value:
    kept = {name: value for name, value in call.kwargs.items() if name != "trainable"}
    return on_each(
        m,
        call.get(0, "trainable") or m.unknown(),
        lambda each: m.invoke(_PARTIAL, Invocation([_runnable(m, each)], kept, call.open)),
    )


@function(Meaning.RAY_WITH_RESOURCES)
def _with_resources(m: Machine, call: Invocation) -> Value:
    return call.get(0, "trainable") or m.unknown()
