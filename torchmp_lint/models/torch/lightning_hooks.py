"""The hooks that Lightning's Trainer calls on each rank, in their order."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

from ...interpreter.branching import on_each
from ...interpreter.heap import leaves, many
from ...interpreter.invocation import Invocation
from ...interpreter.language.iteration import repeating
from ...interpreter.machine import Machine
from ...timeline.facts import Spread
from ...timeline.frames import Loop
from ...timeline.values import (
    NONE,
    Bound,
    Const,
    Function,
    Kind,
    Obj,
    Value,
    alternatives,
    has_method,
    known,
    objects,
)
from ..registry import MEMBERS, member
from . import groups, lightning_ranks, tensors

_RELOAD = "reload_dataloaders_every_n_epochs"
OPTIONS = ("max_epochs", "enable_checkpointing", _RELOAD)
DEVICE = "_root_device"
"""The attribute of a Trainer that is told to use a GPU."""
_WRITERS = tuple(
    f"lightning.callbacks.{each}BasePredictionWriter" for each in ("", "prediction_writer.")
)
_WITH_SETUP = (lightning_ranks.MODULE, "lightning.LightningDataModule")


@dataclass(frozen=True)
class _Phase:
    """One pass over a loader. Its hooks spell its name in three ways."""

    loader: str
    event: str
    step: str


_TRAIN = _Phase("train", "train", "training")
_VALIDATE = _Phase("val", "validation", "validation")
_PREDICT = _Phase("predict", "predict", "predict")
STAGES = {
    "fit": (_TRAIN, _VALIDATE),
    "validate": (_VALIDATE,),
    "test": (_Phase("test", "test", "test"),),
    "predict": (_PREDICT,),
}
_DATA_POSITIONS = {"fit": 3, "validate": 4, "test": 4, "predict": 2}


@dataclass(frozen=True)
class Stage:
    """One call of `fit`, `validate`, `test` or `predict`."""

    name: str
    trainer: Obj
    module: Value
    data: Value
    """The data module."""
    loaders: dict[_Phase, Value]
    """Those that the call gives."""
    callbacks: list[Value] = field(default_factory=list)
    """The Trainer's, and those of the module's `configure_callbacks`."""

    @classmethod
    def of(cls, m: Machine, trainer: Obj, call: Invocation) -> Stage:
        module = call.get(0, "model") or trainer.attrs.get("lightning_module", NONE)
        data, loaders = call.get(_DATA_POSITIONS[call.name], "datamodule") or NONE, {}
        for position, phase in enumerate(STAGES[call.name], 1):
            # Lightning 1 has these keywords in the singular.
            names = ("dataloaders", f"{phase.loader}_dataloaders", f"{phase.loader}_dataloader")
            given = call.get(position, *names) or NONE
            if any(_is_data_module(e) and not _wraps_loader(m, e) for e in objects(given)):
                data = given
            elif given != NONE:
                loaders[phase] = given
        for name, value in (("lightning_module", module), ("model", module), ("datamodule", data)):
            if value != NONE:
                m.store.set(trainer, trainer.attrs, name, value)
        return cls(call.name, trainer, module, data, loaders)

    def run(self, m: Machine) -> None:
        for each in (*objects(self.module), *objects(self.data)):
            m.store.set(each, each.attrs, "trainer", self.trainer)
        own = _hook(m, self.module, "configure_callbacks")
        self.callbacks[:] = [self.trainer.attrs.get("_callbacks", NONE), own]
        for owner in (self.data, self.module):
            groups.on_first_rank(m, partial(_hook, m, owner, "prepare_data"))
        self._wait_for_all(m)
        _hook(m, self.data, "setup", Const(self.name))
        self._announce(m, "setup", Const(self.name))
        self._wait_for_all(m)
        _hook(m, self.module, "configure_model")
        self._place(m, self.trainer.attrs.get(DEVICE))
        if self.name == "fit":
            self._fit(m)
        else:
            self._evaluate(m, STAGES[self.name][0], self._loader(m, STAGES[self.name][0]))
        self._place(m, None)
        _hook(m, self.data, "teardown", Const(self.name))
        self._announce(m, "teardown", Const(self.name))

    def _wait_for_all(self, m: Machine) -> None:
        if lightning_ranks.has_peers(m):
            groups.hidden_collective(m, "barrier", f"the Trainer's `{self.name}`")

    def _place(self, m: Machine, device: Value | None) -> None:
        """Set what the module's `device` gives while the stage runs."""
        for each in objects(self.module) if DEVICE in self.trainer.attrs else ():
            m.store.set(each, each.attrs, "device", device)

    def _fit(self, m: Machine) -> None:
        _hook(m, self.module, "configure_optimizers")
        self._announce(m, "on_fit_start")
        self._wait_for_all(m)
        reloads = known(self.trainer.attrs.get(f"_{_RELOAD}", Const(0))) != 0
        kept = {} if reloads else {phase: self._loader(m, phase) for phase in STAGES["fit"]}
        self._announce(m, "on_train_start")
        epochs = self.trainer.attrs.get("_max_epochs")
        with repeating(m, Loop(m.tick(), m.site, 1 if epochs == Const(1) else None)):
            training = kept.get(_TRAIN) or self._loader(m, _TRAIN)
            self._announce(m, "on_train_epoch_start")
            self._go_through(m, _TRAIN, training)
            self._evaluate(m, _VALIDATE, kept.get(_VALIDATE) or self._loader(m, _VALIDATE))
            self._announce(m, "on_train_epoch_end")
            if known(self.trainer.attrs.get("_enable_checkpointing")) is not False:
                self._wait_for_all(m)  # As `ModelCheckpoint` saves.
        self._announce(m, "on_train_end")
        self._announce(m, "on_fit_end")

    def _evaluate(self, m: Machine, phase: _Phase, loader: Value) -> None:
        if loader == NONE:
            return
        grad_enabled, m.here.grad_enabled = m.here.grad_enabled, False
        self._announce(m, f"on_{phase.event}_start")
        self._announce(m, f"on_{phase.event}_epoch_start")
        self._go_through(m, phase, loader)
        self._announce(m, f"on_{phase.event}_epoch_end")
        self._announce(m, f"on_{phase.event}_end")
        m.here.grad_enabled = grad_enabled

    def _loader(self, m: Machine, phase: _Phase) -> Value:
        name = f"{phase.loader}_dataloader"
        loader = self.loaders.get(phase) or _hook(m, self.data, name)
        if loader == NONE:
            loader = _hook(m, self.module, name)
        if loader == NONE and objects(self.data):
            loader = m.unknown()  # A library's data module has it.
        attribute = name if phase is _TRAIN else f"{name}s"
        m.store.set(self.trainer, self.trainer.attrs, attribute, loader)
        return loader

    def _go_through(self, m: Machine, phase: _Phase, loader: Value) -> None:
        for each in leaves(m, [loader]):
            if each.kind in (Kind.LOADER, Kind.ITERATOR) or _wraps_loader(m, each):
                m.as_list(each)
        with repeating(m, Loop(m.tick(), m.site)):
            batch, index = m.data(), m.data()
            if m.here.process.group is not None:
                batch.spread, index.spread = Spread.LOCAL, Spread.COUNTED
            self._announce(m, f"on_{phase.event}_batch_start", batch, index)
            outputs = _hook(m, self.module, f"{phase.step}_step", batch, index)
            if phase is _TRAIN and outputs != NONE:
                tensors.backward(m, [outputs])
            self._announce(m, f"on_{phase.event}_batch_end", outputs, batch, index)
            if phase is _PREDICT:
                self._write(m, "batch", outputs, m.data(), batch, index, m.data())
        if phase is _PREDICT:
            self._write(m, "epoch", many(m, outputs), m.data())
        # Lightning 1 has this hook, and Lightning 2 refuses a module that defines it.
        _hook(m, self.module, f"{phase.step}_epoch_end", many(m, outputs))

    def _write(self, m: Machine, interval: str, *args: Value) -> None:
        """Call the prediction writers that ask for this interval."""
        for writer in leaves(m, self.callbacks):
            asked = known(writer.attrs.get("interval", Const("batch"))) or interval
            if writer.maker in _WRITERS and interval in str(asked):
                _hook(m, writer, f"write_on_{interval}_end", self.trainer, self.module, *args)

    def _announce(self, m: Machine, name: str, *args: Value) -> None:
        """Call a hook of the callbacks, and then of the module."""
        for callback in leaves(m, self.callbacks):
            _hook(m, callback, name, self.trainer, self.module, *args)
        _hook(m, self.module, name, *args)


@member(_WRITERS, "__init__")
def _keep_interval(m: Machine, writer: Obj, call: Invocation) -> Value:
    interval = call.get(0, "write_interval") or (m.data() if call.open else None)
    m.store.set(writer, writer.attrs, "interval", interval)
    return NONE


def set_up(m: Machine, module: Obj, method: str) -> None:
    """Before a method that no program is seen to call: the Trainer would have called these."""
    if module.maker in _WITH_SETUP and method not in ("prepare_data", "setup"):
        _hook(m, module, "prepare_data")
        _hook(m, module, "setup", m.data())


def loaders_after(m: Machine, module: Obj, method: str) -> list[Value]:
    """`setup` may make the loaders that the hooks only return."""
    if module.maker not in _WITH_SETUP or method != "setup":
        return []
    return [_hook(m, module, f"{stage}_dataloader") for stage in ("train", "val", "test")]


def _hook(m: Machine, owner: Value, name: str, *args: Value) -> Value:
    """Call it if the project defines it."""

    def call(each: Value) -> Value | None:
        is_defined = isinstance(each, Obj) and _has_hook(each, name)
        return m.call_method(each, name, *args) if is_defined else None

    return on_each(m, owner, call)


def _wraps_loader(m: Machine, value: Obj) -> bool:
    """Lightning takes any iterable, such as the program's own chain of several loaders."""
    held = leaves(m, value.attrs.values()) if has_method(value, "__iter__") else ()
    return any(each.kind is Kind.LOADER for each in held)


def _is_data_module(value: Obj) -> bool:
    has_hooks = value.cls is not None or _has_hook(value, "train_dataloader")
    return value.kind is not Kind.LOADER and has_hooks


def _has_hook(owner: Obj, name: str) -> bool:
    """An instance may choose its hooks, as in `self.val_dataloader = self._val_dataloader`."""
    if owner.cls is None:
        return (owner.maker, name) in MEMBERS and name.endswith("_dataloader")
    own = owner.attrs.get(name)
    is_code = any(isinstance(each, Bound | Function) for each in alternatives(own))
    return owner.cls.find(name) is not None or is_code or bool(objects(own, Kind.PARTIAL))
