"""Lightning's `save_hyperparameters`."""

from __future__ import annotations

from ...interpreter.heap import entries
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.frames import Frame
from ...timeline.values import VAGUE, Kind, Obj, Table, Value, known, objects
from ..registry import method
from .trees import new_section


@method((*VAGUE, Kind.MODEL, Kind.INSTANCE), "save_hyperparameters")
def _save(m: Machine, owner: Obj, call: Invocation) -> None:
    saved = new_section(m)
    frames = [site.frame for site in m.site.stack() if site.frame.receiver is owner]
    # A subclass's arguments count too, and win.
    for frame in reversed(frames):
        _add_arguments(m, saved, frame)
    names = [known(each) for each in call.args if isinstance(known(each), str)]
    if names:
        saved.items = {name: value for name, value in saved.items.items() if name in names}
    elif call.args:
        saved.items, saved.exact = _contents(m, call.args[0]), False
    ignored = call.get(None, "ignore")
    for each in [ignored, *(v for listed in objects(ignored) for v in listed.items.values())]:
        saved.items.pop(known(each), None)
    m.set_attribute(owner, "hparams", saved)


def _add_arguments(m: Machine, saved: Obj, frame: Frame) -> None:
    if frame.function is None or frame.function.code.name != "__init__":
        return
    for parameter in frame.function.code.parameters[1:]:
        value = frame.scope.attrs.get(parameter.name)
        if parameter.kind == "**":
            for keywords in objects(value, Kind.DICT):
                saved.items.update(entries(m, keywords))
                saved.exact &= keywords.exact
        elif parameter.kind != "*" and value is not None:
            saved.items[parameter.name] = value


def _contents(m: Machine, given: Value) -> Table:
    """Those of a dictionary or a namespace."""
    if not isinstance(given, Obj):
        return {}
    return dict(entries(m, given)) if given.kind is Kind.DICT else dict(given.attrs)
