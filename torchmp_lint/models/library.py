"""Answers the interpreter's questions about libraries, from the tables and the handlers."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path

from ..index.services import Service
from ..interpreter import dataflow
from ..interpreter.heap import leaves
from ..interpreter.invocation import Invocation
from ..interpreter.library import Body
from ..interpreter.machine import Machine
from ..settings.launchers import Form, Launcher
from ..settings.schema import Settings
from ..timeline.events import Wait, WaitFor
from ..timeline.facts import EnvironmentVariable, Refusal, Tag
from ..timeline.path_conditions import Condition
from ..timeline.values import NONE, VAGUE, Const, External, Flag, Kind, Obj, Value, objects
from . import (
    configuration,
    externals,
    libraries,
    processes,
    python,
    refusals,
    side_effects,
    torch,
    unknown,
)
from .configuration import targets
from .processes import forks, launching, start_methods
from .python import constants, flags, paths
from .registry import ANY_METHOD, ATTRIBUTES, CONTEXTS, FUNCTIONS, METHODS, SERVERS, SPECIALS
from .tables import collectives, names
from .tables.calls import Meaning, essential_calls, is_listed, meaning_of
from .tables.launchers import LAUNCHERS
from .torch import (
    devices,
    incidental_cuda,
    lightning_hooks,
    loaders,
    memory,
    optimizers,
    ready_made,
)

# Importing a module registers its handlers.
for _package in (configuration, libraries, processes, python, torch):
    for _module in pkgutil.iter_modules(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)

_LAZY = (
    Meaning.ITER,
    Meaning.FILTER,
    Meaning.ZIP,
    Meaning.MAP,
    Meaning.ENUMERATE,
    Meaning.CHAIN,
    Meaning.REPEAT,
)
_INSTANCE_KINDS: dict[Meaning | Form | None, Kind] = {
    Meaning.LAYER: Kind.MODEL,
    Meaning.MODULE_LIST: Kind.MODEL,
    Meaning.READY_MODEL: Kind.MODEL,
    Meaning.OPTIMIZER: Kind.OPTIMIZER,
    Meaning.THREAD: Kind.THREAD,
    Meaning.DATASET_WRAPPER: Kind.DATASET,
    Meaning.TRAINER: Kind.TRAINER,
    Meaning.SAMPLER: Kind.SAMPLER,
    Meaning.DATACLASS_PARSER: Kind.DATACLASS_PARSER,
    Form.PROCESS: Kind.PROCESS,
    Form.POOL: Kind.POOL,
    Form.EXECUTOR: Kind.POOL,
    Form.LOADER: Kind.LOADER,
}
_BASES = {
    "lightning.LightningModule": Kind.MODEL,
    "lightning.LightningDataModule": Kind.DATA,
    "lightning.Callback": Kind.DATA,
}
_DATASETS = ("torch.utils.data.Dataset", "torch.utils.data.IterableDataset", "torchvision.datasets")
_CLASSES = {*_BASES, *_DATASETS}


class Models:
    """Implements `interpreter.library.Library`."""

    def __init__(self, settings: Settings) -> None:
        rows = (*reversed(LAUNCHERS), *settings.launchers)
        self._own = {names.canonical(row.call) for row in settings.launchers}
        self.launchers: Mapping[str, Launcher] = {names.canonical(row.call): row for row in rows}

    def _meaning(self, name: str) -> Meaning | Form | None:
        launcher = self.launchers.get(name)
        if launcher is None or (is_listed(name) and name not in self._own):
            return meaning_of(name)
        return launcher.form

    def essential_calls(self, code: str) -> Set[str]:
        return essential_calls(code)

    def collective_calls(self, code: str) -> Set[str]:
        return collectives.calls_in(code)

    def module(self, m: Machine, name: str) -> External:
        m.imports.has_torch |= name.partition(".")[0] in names.BRINGS_TORCH
        if names.canonical(name.partition(".")[0]) == "lightning":
            m.configure(EnvironmentVariable("PYTORCH_NVML_BASED_CUDA_CHECK"), Const("1"))
        return External(names.canonical(name), refusal=Refusal.of_module(name))

    def member(self, module: str, name: str, *, if_known: bool = False) -> External | None:
        dotted = names.member(module, name)
        if not if_known or is_listed(dotted) or dotted in self.launchers or dotted in _CLASSES:
            return External(dotted)
        return None

    def instance_kind(self, base: External) -> Kind:
        if base.name.startswith(_DATASETS):
            return Kind.DATASET
        if base.name in _BASES:
            return _BASES[base.name]
        otherwise = Kind.DATA if names.is_harmless(base.name) else Kind.UNKNOWN
        return _INSTANCE_KINDS.get(self._meaning(base.name), otherwise)

    def call(self, m: Machine, callee: External | Obj, call: Invocation) -> Value:
        if isinstance(callee, External):
            return self._call_external(m, callee, call)
        if callee.kind in VAGUE:
            return unknown.call_vague(m, callee, call)
        call.name = "__call__"
        return self.call_method(m, callee, call)

    def _call_external(self, m: Machine, callee: External, call: Invocation) -> Value:
        owner, _, call.name = callee.name.rpartition(".")
        receiver = call.get(0)
        if (
            owner.rpartition(".")[2][:1].isupper()
            and isinstance(receiver, Obj)
            and not is_listed(callee.name)
            and (
                receiver.cls
                or receiver.kind is Kind.TENSOR
                or (receiver.kind, call.name) in METHODS
            )
        ):
            # As in `Process.__init__(self)`.
            return self.call_method(m, receiver, call.with_args(call.args[1:]))
        call.name, call.context = callee.name, callee.context
        if callee.name not in self.launchers:
            paths.note_call(m, call)
            side_effects.note_call(m, call)
        incidental_cuda.note_call(m, call)
        if (meaning := self._meaning(callee.name)) is None:
            is_plain = names.is_harmless(callee.name)
            result = unknown.call_outside(m, call, plain=is_plain)
            result = result if is_plain else ready_made.as_loaded(m, call, result)
        else:
            result = FUNCTIONS[meaning](m, call) or NONE
        if callee.name in names.MAKE_A_LOCK:
            start_methods.fix_default(m)
        refusals.note_call(m, callee.name, call, result)
        if meaning in _LAZY and isinstance(result, Obj):
            result.tag = result.tag or Tag.LAZY
        return result

    def call_method(self, m: Machine, receiver: Value, call: Invocation) -> Value:
        if isinstance(receiver, Const | Flag) or objects(receiver, *VAGUE):
            side_effects.note_method(m, receiver, call)
        if isinstance(receiver, Const | Flag):
            return constants.call_method(m, receiver, call)
        if not isinstance(receiver, Obj):
            return m.data()
        handler = METHODS.get((receiver.kind, call.name))
        if handler is None and call.name == "__init__":
            return unknown.initialise(m, receiver, call)
        if (handler := handler or METHODS.get((receiver.kind, ANY_METHOD))) is not None:
            return handler(m, receiver, call) or NONE
        return unknown.call_method(m, receiver, call, receiver)

    def has_method(self, kind: Kind, name: str) -> bool:
        return (kind, name) in METHODS

    def attribute(self, m: Machine, owner: External | Obj, name: str) -> Value | None:
        if isinstance(owner, External):
            return externals.attribute(m, owner, name)
        handler = ATTRIBUTES.get(owner.kind)
        return None if handler is None else handler(m, owner, name)

    def special(
        self, m: Machine, receiver: External | Obj, name: str, call: Invocation
    ) -> Value | None:
        if isinstance(receiver, External):
            return externals.SPECIAL_METHODS[name](m, receiver, *call.args)
        handler = SPECIALS.get((receiver.kind, name))
        return None if handler is None else handler(m, receiver, call)

    def operate(self, m: Machine, operands: Sequence[Value]) -> Value:
        memory.parallel(m, "an operation", leaves(m, operands, 0))
        return dataflow.compute(m, operands)

    def manages(self, kind: Kind) -> bool:
        return kind in CONTEXTS

    def manage(self, m: Machine, manager: Value, body: Body) -> None:
        if isinstance(manager, Obj):
            CONTEXTS[manager.kind](m, manager, body)
        else:
            devices.with_device(m, manager, body)

    def run_override(
        self, m: Machine, receiver: Obj, name: str, run: Callable[[], Value]
    ) -> Value | None:
        is_step = name == "step" and receiver.kind is Kind.OPTIMIZER
        return optimizers.stepping(m, receiver, run) if is_step else None

    def prepare(self, m: Machine, instance: Obj, method: str) -> None:
        lightning_hooks.set_up(m, instance, method)

    def settings_in(self, m: Machine, section: Path) -> dict[str, Value]:
        return targets.constants_in(m, section)

    def follow_up(self, m: Machine, instance: Obj, method: str) -> list[Value]:
        return lightning_hooks.loaders_after(m, instance, method)

    def finish(self, m: Machine) -> None:
        loaders.start_handed_over(m)

    def serve(self, m: Machine, service: Service) -> None:
        for name, value in service.environment:
            flags.set_variable(m, name, Const(value))
        SERVERS[service.server](m, service)

    def run_if_forked(self, m: Machine, condition: Condition, arm: Callable[[], object]) -> bool:
        return forks.run_if_forked(m, condition, arm)

    def finish_polling(self, m: Machine, polls: Sequence[Wait]) -> None:
        for poll in polls:
            if poll.until is WaitFor.LIVENESS and poll.channel is not None:
                launching.join(m, launching.started_by(m, poll.channel), WaitFor.LIVENESS)
