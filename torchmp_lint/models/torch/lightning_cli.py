"""`LightningCLI`, which makes flags of the classes' parameters, and then runs the Trainer."""

from __future__ import annotations

from ...interpreter.branching import on_each
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.values import FALSE, NONE, Class, External, Function, Obj, Value
from ..processes import launching
from ..python.commands import flags_for
from ..registry import member


@member("lightning.cli.LightningCLI", "__init__")
def _run(m: Machine, cli: Obj, call: Invocation) -> Value:
    def built(cls: Value) -> Value:
        if not isinstance(cls, Class):
            return cls if cls == NONE else m.unknown()
        initialiser = cls.find("__init__")
        if not isinstance(initialiser, Function):
            return m.call(cls)
        return m.invoke(cls, flags_for(m, initialiser, is_bound=True))

    options = launching.arguments(m, None, call.get(None, "trainer_defaults"))
    parts = {
        "model": on_each(m, call.get(0, "model_class") or NONE, built),
        "datamodule": on_each(m, call.get(1, "datamodule_class") or NONE, built),
    }
    trainer = m.invoke(External("lightning.Trainer"), options)
    for name, value in {**parts, "trainer": trainer}.items():
        m.store.set(cli, cli.attrs, name, value)
    if call.get(None, "run") != FALSE:
        m.invoke(m.attribute(trainer, "fit"), Invocation(kwargs=parts))
    return NONE
