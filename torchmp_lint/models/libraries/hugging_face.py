"""The Trainer of transformers: the DataLoaders that it makes, and its ranks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ...interpreter.branching import on_each
from ...interpreter.heap import append, contents, leaves, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.language.iteration import repeating
from ...interpreter.machine import Machine
from ...interpreter.ranking import known_by_rank
from ...interpreter.symbols import flag
from ...timeline.events import Cuda, Framework, Opaque
from ...timeline.facts import ProcessState, State
from ...timeline.frames import Loop
from ...timeline.values import (
    FALSE,
    NONE,
    TRUE,
    Class,
    Const,
    Kind,
    Method,
    Obj,
    Value,
    alternatives,
    has_method,
    known,
    objects,
)
from ..configuration import command_lines
from ..registry import member
from ..tables.collectives import HF_BY_RANK
from ..tables.library_launchers import HF_TRAINERS
from ..torch import devices, groups

_TRAINERS = tuple(row.call for row in HF_TRAINERS)
_ARGUMENTS = (
    "transformers.TrainingArguments",
    "transformers.Seq2SeqTrainingArguments",
    *(call.replace("Trainer", "Config") for call in _TRAINERS if call.startswith("trl.")),
)
_TRAINER_PARAMETERS = ("model", "args", "data_collator", "train_dataset", "eval_dataset")
_ASKS_FOR_RANK = re.compile(
    r"\.is_\w+_process_zero|accelerator\.is_\w*main_process"
    r"|\.(?:local_)?process_index|args\.should_save|\.get_rank\(\)"
    r"""|(?:environ|getenv)(?:\.get)?[(\[]["'](?:LOCAL_)?RANK["']"""
)
_IS_FIRST = "is_world_process_zero is_local_process_zero"
_WORKERS = "dataloader_num_workers"
_CPU_SWITCHES = ("use_cpu", "no_cuda")
_LOADER_OPTIONS = {
    _WORKERS: _WORKERS,
    "dataloader_multiprocessing_context": "dataloader_multiprocessing_context",
    "persistent_workers": "dataloader_persistent_workers",
}


@member(_ARGUMENTS, "__init__")
def _keep_arguments(m: Machine, arguments: Obj, call: Invocation) -> Value:
    wants_gpu = all(known(call.get(None, name) or FALSE) is False for name in _CPU_SWITCHES)
    if wants_gpu and devices.may_have_cuda(m):
        m.emit(Cuda("chooses its GPU", uses=True))
    given = {
        _WORKERS: _parsed_workers(m) if call.open else Const(0),
        "device": devices.best_device(m, wants_gpu),
        **{name: known_by_rank(m, values) for name, values in HF_BY_RANK.items()},
    }
    for name, value in (given | call.kwargs).items():
        m.store.set(arguments, arguments.attrs, name, value)
    return NONE


def _parsed_workers(m: Machine) -> Value:
    none = Const(0)
    return command_lines.count_for(m, command_lines.spellings(_WORKERS), none) or flag(m, none)


@member(_ARGUMENTS, "set_dataloader")
def _set_dataloader(m: Machine, arguments: Obj, call: Invocation) -> Value:
    m.set_attribute(arguments, _WORKERS, call.get(3, "num_workers") or Const(0))
    return arguments


@member(_ARGUMENTS, "main_process_first")
def _main_first(m: Machine, arguments: Obj, call: Invocation) -> Value:
    return m.new(Kind.MAIN_FIRST, call.name)


@member(_TRAINERS, "__init__")
def _keep_parts(m: Machine, trainer: Obj, call: Invocation) -> Value:
    # Those of TRL have further parameters among these.
    is_base = trainer.maker.startswith("transformers.")
    for position, name in enumerate(_TRAINER_PARAMETERS):
        if (value := call.get(position if is_base else None, name)) is not None:
            m.store.set(trainer, trainer.attrs, name, value)
    given = leaves(m, [call.get(None, "callbacks") or NONE])
    callbacks = sequence(m, [_as_callback(m, each) for each in given])
    m.store.set(trainer, trainer.attrs, "_callbacks", callbacks)
    if m.here.process.group is None and _expects_ranks(m):
        groups.join(m, framework=Framework.TRANSFORMERS)
    state, accelerator = m.data(), m.new(Kind.ACCELERATOR, "accelerate.Accelerator")
    state.attrs.update({name: known_by_rank(m, (True, False)) for name in _IS_FIRST.split()})
    # Its arguments may choose FSDP or DeepSpeed.
    accelerator.exact, accelerator.attrs["device"] = False, m.data()
    m.store.set(trainer, trainer.attrs, "state", state)
    m.store.set(trainer, trainer.attrs, "accelerator", accelerator)
    return NONE


def _expects_ranks(m: Machine) -> bool:
    """The project's commands run it so, or the file asks for a rank outside its comments."""
    outline = m.here.frame.unit.outline
    is_asked = any(outline.is_code(each.start()) for each in _ASKS_FOR_RANK.finditer(outline.code))
    return is_asked or m.setting(ProcessState.RUN_AS_RANKS) is not None


@member(_TRAINERS, _IS_FIRST)
def _is_first_rank(m: Machine, trainer: Obj, call: Invocation) -> Value:
    return known_by_rank(m, (True, False))


def _communicate(m: Machine, call: Invocation) -> None:
    if m.here.process.group is not None:
        groups.hidden_collective(m, call.name, f"the Trainer's `{call.name}`")


@member(_TRAINERS, "_remove_unused_columns _get_collator_with_removed_columns")
def _without_columns(m: Machine, trainer: Obj, call: Invocation) -> Value:
    return call.get(0, "dataset", "data_collator") or m.unknown()


@member(_TRAINERS, "add_callback")
def _add_callback(m: Machine, trainer: Obj, call: Invocation) -> Value:
    for callbacks in objects(trainer.attrs.get("_callbacks")):
        append(m, callbacks, _as_callback(m, call.get(0, "callback") or NONE))
    return NONE


def _as_callback(m: Machine, given: Value) -> Value:
    return m.call(given) if isinstance(given, Class) else given


@member(_TRAINERS, "train")
def _train(m: Machine, trainer: Obj, call: Invocation) -> Value:
    _communicate(m, call)
    loader = m.call_method(trainer, "get_train_dataloader")
    settings = trainer.attrs.get("args", NONE)
    strategy = _field(settings, "eval_strategy") or _field(settings, "evaluation_strategy")
    evaluates = "eval_dataset" in trainer.attrs and strategy not in (None, Const("no"))
    is_single = _field(settings, "num_train_epochs") == Const(1)
    _announce(m, trainer, "on_train_begin", loader)
    with repeating(m, Loop(m.tick(), m.site, 1 if is_single else None)):
        _announce(m, trainer, "on_epoch_begin", loader)
        with _going_through(m, loader):
            _announce(m, trainer, "on_step_begin", loader)
            _step(m, trainer, "training_step")
            _announce(m, trainer, "on_step_end", loader)
        _announce(m, trainer, "on_epoch_end", loader)
        if evaluates:
            _predict(m, trainer, m.call_method(trainer, "get_eval_dataloader"))
    _announce(m, trainer, "on_train_end", loader)
    return m.unknown()


@member(_TRAINERS, "evaluate predict")
def _evaluate(m: Machine, trainer: Obj, call: Invocation) -> Value:
    _communicate(m, call)
    split = "eval" if call.name == "evaluate" else "test"
    dataset = call.get(0, f"{split}_dataset") or NONE
    _predict(m, trainer, m.call_method(trainer, f"get_{split}_dataloader", dataset))
    return m.unknown()


def _predict(m: Machine, trainer: Obj, loaders: Value) -> None:
    grad_enabled, m.here.grad_enabled = m.here.grad_enabled, False
    with _going_through(m, loaders):
        _step(m, trainer, "prediction_step")
    m.here.grad_enabled = grad_enabled


@contextmanager
def _going_through(m: Machine, loaders: Value) -> Iterator[None]:
    on_each(m, loaders, lambda each: m.as_list(each) if objects(each, Kind.LOADER) else None)
    m.emit(Opaque())
    with repeating(m, Loop(m.tick(), m.site)):
        yield


def _step(m: Machine, trainer: Obj, name: str) -> None:
    """The model that a subclass is handed is in whatever wrapper the launch has chosen."""
    if has_method(trainer, name) or has_method(trainer, "compute_loss"):
        m.invoke(m.attribute(trainer, name), Invocation([m.unknown(), m.unknown()], open=True))


@member(_TRAINERS, "training_step prediction_step")
def _usual_step(m: Machine, trainer: Obj, call: Invocation) -> Value:
    if has_method(trainer, "compute_loss"):
        given = [call.get(0, "model") or m.unknown(), call.get(1, "inputs") or m.unknown()]
        m.invoke(m.attribute(trainer, "compute_loss"), Invocation(given, open=True))
    m.emit(Opaque())
    return m.unknown()


def _announce(m: Machine, trainer: Obj, event: str, loader: Value) -> None:
    for callback in leaves(m, [trainer.attrs.get("_callbacks", NONE)]):
        if has_method(callback, event):
            given = [trainer.attrs.get("args", NONE), trainer.attrs.get("state", NONE), m.data()]
            call = Invocation(given, {"train_dataloader": loader}, open=True)
            m.invoke(m.attribute(callback, event), call)


@member(_TRAINERS, "get_train_dataloader get_eval_dataloader get_test_dataloader")
def _loader(m: Machine, trainer: Obj, call: Invocation) -> Value:
    name = f"{call.name.split('_')[1]}_dataset"
    dataset = call.get(0, name) or NONE
    if dataset == NONE:
        dataset = trainer.attrs.get(name, NONE)
    if name == "eval_dataset" and (several := contents(m, dataset, Kind.DICT)):
        dataset = m.any_of(several)

    def made_for(arguments: Value) -> Value:
        loader = m.new(Kind.LOADER, trainer.maker)
        loader.site = trainer.site
        options = {"train_dataset": dataset, "collate_fn": trainer.attrs.get("data_collator", NONE)}
        for option, field in _LOADER_OPTIONS.items():
            if (value := _field(arguments, field)) is not None:
                options[option] = value
        m.invoke(Method(loader, "__init__"), Invocation(kwargs=options, open=_is_unseen(arguments)))
        m.store.set(loader, loader.attrs, "dataset", dataset)
        m.set_state(loader, State.SHARDS, TRUE)
        return loader

    # Without a dataset the call raises.
    if dataset == NONE and name in trainer.attrs:
        return m.unknown()
    return on_each(m, trainer.attrs.get("args", NONE), made_for)


def _is_unseen(arguments: Value) -> bool:
    return any(isinstance(e, Obj) and e.maker not in _ARGUMENTS for e in alternatives(arguments))


def _field(arguments: Value, name: str) -> Value | None:
    """None where the program leaves it at its default."""
    for each in objects(arguments):
        value = each.attrs.get(name) or (each.cls.find(name) if each.cls else None)
        if not (isinstance(value, Obj) and value.member_of):
            return value
    return None
