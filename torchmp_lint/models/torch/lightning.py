"""Lightning's Trainer, as far as it goes through DataLoaders."""

from __future__ import annotations

from ...interpreter.heap import leaves
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Opaque
from ...timeline.values import Kind, Obj, Value
from ..registry import ANY_METHOD, function, method
from ..tables.calls import Meaning

_HOOKS = {
    "fit": ("train", "val"),
    "validate": ("val",),
    "test": ("test",),
    "predict": ("predict",),
}


@function(Meaning.TRAINER)
def _trainer(m: Machine, call: Invocation) -> Value:
    return m.new(Kind.TRAINER, call.name)


@method(Kind.TRAINER, " ".join(_HOOKS))
def _fit(m: Machine, trainer: Obj, call: Invocation) -> Value:
    m.emit(Opaque())
    loaders: list[Value] = list(call.values)
    for given in leaves(m, call.values):
        for hook in ("setup", *(f"{stage}_dataloader" for stage in _HOOKS[call.name])):
            if given.cls is not None and given.cls.find(hook) is not None:
                loaders.append(m.call_method(given, hook))
    for loader in leaves(m, loaders):
        if loader.kind is Kind.LOADER:
            m.as_list(loader)
    return m.data()


@method(Kind.TRAINER, ANY_METHOD)
def _any_method(m: Machine, trainer: Obj, call: Invocation) -> Value:
    return m.data()
