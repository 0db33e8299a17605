"""Moving a model to another device, and casting it."""

from __future__ import annotations

from ...interpreter.heap import parts
from ...interpreter.inheritance import changed
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...syntax import nodes as ir
from ...timeline.events import UnknownMove
from ...timeline.facts import State, Whole
from ...timeline.values import NONE, VAGUE, Const, Kind, Mark, Obj, Value, known, narrow, objects
from ..registry import method
from ..tables import torch_api as api
from . import memory
from .devices import destination, dtype_of, place


@method(Kind.MODEL, "to cuda cpu type to_empty " + " ".join(api.CASTS))
def _convert(m: Machine, model: Obj, call: Invocation) -> Value:
    changed(m, model.root, Whole.PERHAPS)
    storages = parts(m, model, registered_only=True)
    for dtype in (api.CASTS.get(call.name), *map(dtype_of, call.values)):
        if dtype is not None:
            cast = [s for s in storages if (known(m.state(s, State.DTYPE)) or "float32") != dtype]
            memory.replace_storage(m, cast, "the cast", sets_values=False)
            for each in cast:
                m.set_state(each, State.DTYPE, Const(dtype))
    if call.name == "to_empty":
        memory.replace_storage(m, storages, "`to_empty`", sets_values=False)
    device = destination(call)
    if device is not None and call.name != "type" and not dtype_of(device):
        move_to(m, model, device)
        if objects(device, *VAGUE):
            m.emit(UnknownMove(storages))
    return model


def move_to(m: Machine, model: Obj, device: Value) -> None:
    def settle(moved: Mark | None) -> None:
        storages = parts(m, model, registered_only=True)
        if moved is not None:
            arriving = [each for each in storages if m.state(each, State.DEVICE) is None]
            memory.replace_storage(m, arriving, "the move to CUDA", sets_values=False)
        else:
            storages = storages.union(*(parts(m, e, registered_only=True) for e in others))
        for each in storages:
            if moved is not None or State.DEVICE in each.state:
                m.set_state(each, State.DEVICE, moved)

    others = _other_receivers(m, model)
    place(m, device, settle)


def _other_receivers(m: Machine, model: Obj) -> list[Obj]:
    """What else `x` may be in the present call of `x.method()`.

    The path may not tell them apart, and then each would seem to stay on CUDA when another moves.
    """
    match m.here.node:
        case ir.Call(func=ir.Attribute(value=written)) if State.DEVICE in model.state:
            seen = (value for node, value in reversed(m.here.frame.seen) if node is written)
            options = objects(narrow(next(seen, NONE), m.here.path), Kind.MODEL)
            return options if model in options else []
    return []
