"""How Lightning's Trainer and Fabric start their ranks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse

from ...interpreter.branching import on_each
from ...interpreter.heap import leaves, length
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...settings.launchers import Launcher, Start
from ...timeline.events import Cuda, Export, Framework, Obstacle, Opaque, PossibleLaunch, WaitFor
from ...timeline.facts import ProcessState, Tag
from ...timeline.values import (
    NONE,
    SEQUENCES,
    Const,
    Flag,
    Kind,
    Obj,
    Value,
    configured_at,
    has_method,
    known,
    objects,
)
from ..processes import launching
from ..processes.arguments import Arguments
from ..registry import attributes, function, member, method
from ..tables.calls import Meaning
from ..tables.library_launchers import DDP, DDP_FORK, DDP_SPAWN
from . import devices, groups, lightning_hooks, lightning_ranks

_FABRIC = lightning_ranks.FABRIC
_OPTIONS = ("accelerator", "strategy", "devices", "callbacks", *lightning_hooks.OPTIONS)
_OLD_NAMES = {"strategy": ("distributed_backend",), "devices": ("gpus", "num_processes")}
_FLAGS = (*_OPTIONS, "plugins", *(old for each in _OLD_NAMES.values() for old in each))
_STRATEGIES = tuple(Meaning.STRATEGY.value.split())
_DATA = ("model", "train_dataloaders", "val_dataloaders", "datamodule")
_AUTO = Const("auto")
_GPU_NAMES = ("auto", "gpu", "cuda")
_BY_START_METHOD = {"popen": DDP, "spawn": DDP_SPAWN, "fork": DDP_FORK, "forkserver": DDP_SPAWN}
# A name may go on, as `ddp_spawn_find_unused_parameters_true` does.
_BY_PREFIX = {
    "ddp_spawn": DDP_SPAWN,
    "ddp_fork": DDP_FORK,
    "ddp_notebook": DDP_FORK,
    "ddp": DDP,
    "fsdp": DDP,
    "deepspeed": DDP,
}


@function(Meaning.TRAINER)
def _trainer(m: Machine, call: Invocation) -> Value:
    trainer = m.new(Kind.TRAINER, DDP.call)
    if call.last_name == "from_argparse_args":
        found = {name: value for each in objects(call.get(0)) for name, value in each.attrs.items()}
        parsed = {name: found[name] for name in _FLAGS if name in found}
        namespaces = objects(call.get(0))
        is_whole = all(each.maker == "argparse.Namespace" and each.exact for each in namespaces)
        call = Invocation([], parsed | call.kwargs, call.open or not (namespaces and is_whole))
    _keep_options(m, trainer, call)
    return trainer


@function(Meaning.TRAINER_FLAGS)
def _add_flags(m: Machine, call: Invocation) -> Value:
    """Lightning 1 gives a parser a flag for each of the Trainer's parameters, and returns it."""
    parser = call.get(0, "parent_parser") or m.unknown()
    for name in ("strategy", *_OLD_NAMES["strategy"]):
        m.invoke(m.attribute(parser, "add_argument"), Invocation([Const(f"--{name}")]))
    return parser


@member(_FABRIC, "__init__")
def _make_fabric(m: Machine, fabric: Obj, call: Invocation) -> Value:
    """Under `fabric run` the command has the options, and there is no call of `launch`."""
    _keep_options(m, fabric, call)
    has_options = not fabric.attrs.keys().isdisjoint(("_strategy", "_devices"))
    is_run_as_ranks = m.setting(ProcessState.RUN_AS_RANKS) is not None
    if is_run_as_ranks and not has_options and m.here.process.group is None:
        groups.join(m, framework=Framework.FABRIC)
    return NONE


@method(Kind.TRAINER, "__init__")
def _keep_options(m: Machine, owner: Obj, call: Invocation) -> Value:
    """Under private names, since the public attributes hold other things."""
    for name in _OPTIONS:
        if (value := _option(m, call, name) or (m.data() if call.open else None)) is not None:
            m.store.set(owner, owner.attrs, f"_{name}", value)
    # Lightning 1 stays on the CPU unless it is asked, so a call that says nothing leaves it open.
    wants_gpu = m.presumed(owner.attrs.get("_accelerator")) in _GPU_NAMES
    key = "device" if owner.maker == _FABRIC else lightning_hooks.DEVICE
    m.store.set(owner, owner.attrs, key, devices.best_device(m, True) if wants_gpu else None)
    return NONE


def _option(m: Machine, call: Invocation, name: str) -> Value | None:
    """Lightning 1 has other keywords for the same."""
    if name == "strategy" and str(known(call.get(None, "accelerator"))).startswith("ddp"):
        return call.get(None, "accelerator")
    given = [each for key in (name, *_OLD_NAMES.get(name, ())) if (each := call.get(None, key))]
    if name != "strategy":
        return next(iter(given), None)
    plugins = leaves(m, [call.get(None, "plugins") or NONE])
    chosen = [*filterfalse(_is_unset, given), *(e for e in plugins if e.maker in _STRATEGIES)]
    return next(iter(chosen), _AUTO if given else None)


def _is_unset(strategy: Value) -> bool:
    """None, whether written, configured or the default of a flag."""
    if isinstance(strategy, Flag):
        return strategy.default is None and bool(strategy.lines)
    return strategy == NONE or (isinstance(strategy, Obj) and strategy.tag is Tag.SETTING)


@attributes(Kind.TRAINER)
def _attribute(m: Machine, trainer: Obj, name: str) -> Value:
    found = lightning_ranks.attribute(m, trainer, name)
    return found or m.store.remember(trainer, trainer.attrs, name, m.data())


@function(Meaning.STRATEGY)
def _strategy(m: Machine, call: Invocation) -> Value:
    strategy = m.new(Kind.DATA, call.name)
    _keep_start_method(m, strategy, call)
    return strategy


@member(_STRATEGIES, "__init__")
def _keep_start_method(m: Machine, strategy: Obj, call: Invocation) -> Value:
    usual = Const("spawn" if "Spawn" in strategy.maker else "popen")
    is_own = has_method(strategy, "_configure_launcher")
    method = m.unknown() if is_own else call.get(None, "start_method") or usual
    m.store.set(strategy, strategy.attrs, "_start_method", method)
    return NONE


@method(Kind.TRAINER, " ".join(lightning_hooks.STAGES))
def _run_stage(m: Machine, trainer: Obj, call: Invocation) -> Value:
    stage = lightning_hooks.Stage.of(m, trainer, call)

    def work() -> Value:
        has_strategy = trainer.attrs.get("_strategy", _AUTO) != _AUTO
        m.configure(lightning_ranks.ALONE, Const(_is_alone(m, trainer) and not has_strategy))
        stage.run(m)
        m.configure(lightning_ranks.ALONE, Const(False))
        if m.here.process is not caller:
            # The parent gets the weights of rank 0 back.
            m.emit(Export(payload(m, [stage.module])))
        return m.data()

    caller = m.here.process
    _launch(m, trainer, [trainer, *call.values], work)
    return m.data()


@member(("lightning.tuner.Tuner", "lightning.tuner.tuning.Tuner"), "lr_find scale_batch_size")
def _tune(m: Machine, tuner: Obj, call: Invocation) -> Value:
    """Each is a short `fit`, whose data module comes one place later."""
    given = {name: call.kwargs[name] for name in _DATA if name in call.kwargs}
    for trainer in (each for value in tuner.held for each in objects(value, Kind.TRAINER)):
        _run_stage(m, trainer, Invocation(call.args[:3], given, name="fit"))
    return m.unknown()


@member(_FABRIC, "launch")
def _launch_fabric(m: Machine, fabric: Obj, call: Invocation) -> Value:
    target = call.get(0, "function")
    kwargs = {name: value for name, value in call.kwargs.items() if name != "function"}

    def work() -> Value:
        if target is None:
            return NONE
        planned = Invocation([fabric, *call.args[1:]], kwargs, call.open)
        if m.here.process is caller:
            return m.invoke(target, planned)
        result = launching.call_target(m, target, planned)
        m.emit(Export(payload(m, [result])))
        return m.unknown()

    caller = m.here.process
    return _launch(m, fabric, call.values, work)


@member(_FABRIC, "call")
def _call_back(m: Machine, fabric: Obj, call: Invocation) -> Value | None:
    if not isinstance(name := known(call.get(0, "hook_name")), str):
        return None
    m.emit(Opaque())
    for each in leaves(m, [fabric.attrs.get("_callbacks", NONE)]):
        if has_method(each, name):
            m.invoke(m.attribute(each, name), call.with_args(call.args[1:]))
    return NONE


def _launch(m: Machine, owner: Obj, sent: Sequence[Value], work: Callable[[], Value]) -> Value:
    """Have every rank do the work."""
    count = _device_count(m, owner)

    def join_group(*, is_presumed: bool = False) -> None:
        if not _is_alone(m, owner):
            framework = Framework.FABRIC if owner.maker == _FABRIC else Framework.LIGHTNING
            groups.join(m, framework=framework).is_presumed = is_presumed

    def under(strategy: Value) -> Value:
        m.emit(Opaque())
        row = _row(m, strategy, count)
        is_presumed = row is None and _may_take_several_gpus(m, owner, strategy, count)
        if row is None and not is_presumed:
            if count != 1 and _is_unknown(m, strategy):
                m.emit(PossibleLaunch(Obstacle.UNKNOWN_START_METHOD))
            return work()
        row = row or DDP
        given = Arguments(replace(row, call=owner.maker), Invocation(), {})
        handle = m.new(Kind.PROCESS, owner.maker)
        started = launching.launch(m, given, handle, count if count != -1 else None)
        started.configured += configured_at([strategy, owner.attrs.get("_devices")])
        if row.start is Start.RERUN:
            # This process goes on as one of the ranks, and the others run the same script.
            join_group(is_presumed=is_presumed)
            return work()
        loaded = launching.send_arguments(m, started, sent, (), m.site)
        process = launching.child(m, started, started, started.count)
        process.payload = loaded

        def body() -> None:
            if row.start is Start.SPAWN:
                models = (each for each in loaded.objects if each.root.kind is Kind.MODEL)
                launching.receive_copies(m, models)
            if known(owner.attrs.get("_accelerator", _AUTO)) in _GPU_NAMES:
                m.emit(Cuda("chooses its GPU", uses=True), handle.site)
            m.emit(Opaque())
            join_group()
            work()

        launching.run(m, process, body)
        launching.join(m, [process], WaitFor.COMPLETION)
        return m.unknown()

    return on_each(m, owner.attrs.get("_strategy", _AUTO), under)


def _may_take_several_gpus(m: Machine, owner: Obj, strategy: Value, count: int | None) -> bool:
    """With neither a strategy nor a count, it takes all that the machine has."""
    accelerator = m.presumed(owner.attrs.get("_accelerator", _AUTO))
    is_left_open = strategy == NONE or m.presumed(strategy) == "auto"
    has_gpus = accelerator in (*_GPU_NAMES, None) and owner.attrs.get("_devices") != NONE
    return is_left_open and count is None and has_gpus and not m.entry.source.is_notebook


def _is_unknown(m: Machine, strategy: Value) -> bool:
    return m.presumed(strategy) is None and strategy != NONE and not _is_single(strategy)


def _is_single(strategy: Value) -> bool:
    return isinstance(strategy, Obj) and strategy.maker.endswith(".SingleDeviceStrategy")


def _is_alone(m: Machine, owner: Obj) -> bool:
    """A count that is one by default is there to be raised."""
    return _device_count(m, owner) == 1 and not isinstance(owner.attrs.get("_devices"), Flag)


def _device_count(m: Machine, owner: Obj) -> int | None:
    """-1 asks for all."""
    asked = owner.attrs.get("_devices")
    if listed := objects(asked, *SEQUENCES):
        return length(listed[0])
    count = m.presumed(asked)
    return count if type(count) is int else None


def _row(m: Machine, strategy: Value, count: int | None) -> Launcher | None:
    """None if it is not known to have ranks."""
    if _is_single(strategy):
        return None
    if isinstance(strategy, Obj):
        return _BY_START_METHOD.get(known(strategy.attrs.get("_start_method")))
    name = "auto" if strategy == NONE else m.presumed(strategy)
    if name == "auto" and count not in (None, 0, 1):
        return DDP_FORK if m.entry.source.is_notebook else DDP
    return next((row for prefix, row in _BY_PREFIX.items() if str(name).startswith(prefix)), None)
