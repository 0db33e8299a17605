"""The data module that Lightning makes from datasets."""

from __future__ import annotations

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.values import NONE, TRUE, Kind, Method, Obj, Value
from ..processes.arguments import Arguments
from ..registry import function, member
from ..tables.calls import Meaning
from ..tables.library_launchers import FROM_DATASETS

_STAGES = ("train", "val", "test", "predict")


@function(Meaning.READY_DATA_MODULE)
def _from_datasets(m: Machine, call: Invocation) -> Value:
    given, made = Arguments.of(m, call.name, call), m.new(Kind.UNKNOWN, call.name)
    workers = given.get(FROM_DATASETS.workers)
    for stage in _STAGES:
        if (dataset := given.get(f"{stage}_dataset") or NONE) != NONE:
            options = {FROM_DATASETS.target: dataset} | (
                {"num_workers": workers} if workers else {}
            )
            loader = made.attrs[f"_{stage}_dataloader"] = m.new(Kind.LOADER, call.name)
            m.invoke(Method(loader, "__init__"), Invocation(kwargs=options, open=call.open))
            m.store.set(loader, loader.attrs, "pin_memory", TRUE)
    return made


@member(FROM_DATASETS.call, " ".join(f"{each}_dataloader" for each in _STAGES))
def _loader(m: Machine, made: Obj, call: Invocation) -> Value:
    return made.attrs.get(f"_{call.name}", NONE)
