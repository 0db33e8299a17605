"""`datasets.map` and `filter`, and the DataLoaders that the Trainer of transformers makes."""

from __future__ import annotations

from ...interpreter.branching import on_each
from ...interpreter.heap import leaves, many
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Opaque
from ...timeline.values import NONE, External, Kind, Method, Obj, Value, objects
from ..processes import launching, pools
from ..processes.arguments import Arguments
from ..registry import ANY_MAKER, function, member
from ..tables.calls import Meaning

_TRAINERS = ("transformers.Trainer", "transformers.Seq2SeqTrainer")
_TRAINER_PARAMETERS = ("model", "args", "data_collator", "train_dataset", "eval_dataset")
_LOADER_OPTIONS = {
    "dataloader_num_workers": "dataloader_num_workers",
    "dataloader_multiprocessing_context": "dataloader_multiprocessing_context",
    "persistent_workers": "dataloader_persistent_workers",
}
_SPLITS = {"train": "train", "evaluate": "eval", "predict": "test"}


@member(ANY_MAKER, "map filter")
def _map(m: Machine, dataset: Obj, call: Invocation) -> Value | None:
    """No other library's `map` or `filter` has the keyword `num_proc`."""
    jobs = call.get(None, "num_proc") or NONE
    if jobs == NONE or m.presumed(jobs) == 0:
        return None
    given = Arguments.of(m, f"datasets.Dataset.{call.name}", call)
    target = given.get(given.launcher.target) or NONE
    if (kwargs := given.get(given.launcher.kwargs)) is not None:
        bound = launching.arguments(m, None, kwargs).with_args([target])
        target = m.invoke(External("functools.partial"), bound)
    # What follows the example depends on `with_indices`, `with_rank` and `input_columns`.
    task = Invocation([target, many(m, m.data(), given.count(m))], open=True)
    m.call_method(m.invoke(Method(pools.opened(m, given), "map"), task), "result")
    return m.unknown()


@function(Meaning.MAP_DATASET)
def _map_unbound(m: Machine, call: Invocation) -> Value:
    bound = call.with_args(call.args[1:])
    bound.name = call.last_name
    return _map(m, m.unknown(), bound) or m.unknown()


@member(
    ("transformers.TrainingArguments", "transformers.Seq2SeqTrainingArguments"),
    "__init__",
)
def _keep_arguments(m: Machine, arguments: Obj, call: Invocation) -> Value:
    for name, value in call.kwargs.items():
        m.store.set(arguments, arguments.attrs, name, value)
    return NONE


@member(_TRAINERS, "__init__")
def _keep_parts(m: Machine, trainer: Obj, call: Invocation) -> Value:
    for position, name in enumerate(_TRAINER_PARAMETERS):
        if (value := call.get(position, name)) is not None:
            m.store.set(trainer, trainer.attrs, name, value)
    return NONE


@member(_TRAINERS, " ".join(_SPLITS))
def _go_through_data(m: Machine, trainer: Obj, call: Invocation) -> Value | None:
    split = _SPLITS[call.name]
    given = [] if split == "train" else [call.get(0, f"{split}_dataset") or NONE]
    for loader in leaves(m, [m.call_method(trainer, f"get_{split}_dataloader", *given)]):
        if loader.kind is Kind.LOADER:
            m.as_list(loader)
    m.emit(Opaque())
    return m.unknown()


@member(_TRAINERS, " ".join(f"get_{split}_dataloader" for split in _SPLITS.values()))
def _loader(m: Machine, trainer: Obj, call: Invocation) -> Value:
    name = f"{call.name.split('_')[1]}_dataset"
    dataset = call.get(0, name) or NONE
    if dataset == NONE:
        dataset = trainer.attrs.get(name, NONE)

    def made_for(arguments: Value) -> Value:
        loader = m.new(Kind.LOADER, trainer.maker)
        loader.site = trainer.site
        options = {"train_dataset": dataset, "collate_fn": trainer.attrs.get("data_collator", NONE)}
        for option, field in _LOADER_OPTIONS.items():
            if (value := _field(arguments, field)) is not None:
                options[option] = value
        m.invoke(Method(loader, "__init__"), Invocation(kwargs=options))
        return loader

    return on_each(m, trainer.attrs.get("args", NONE), made_for)


def _field(arguments: Value, name: str) -> Value | None:
    """None where the program leaves it at its default."""
    for each in objects(arguments):
        value = each.attrs.get(name) or (each.cls.find(name) if each.cls else None)
        if not (isinstance(value, Obj) and value.member_of):
            return value
    return None
