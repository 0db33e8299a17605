"""Methods of strings and paths whose value is known."""

from __future__ import annotations

from pathlib import PurePath

from ...interpreter import dataflow
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.symbols import text_from
from ...timeline.values import Const, Flag, Kind, Value, known
from . import files

_TEXT_METHODS = ("lower", "upper", "strip", "startswith", "endswith")


def call_method(m: Machine, receiver: Const | Flag, call: Invocation) -> Value:
    plain = known(receiver)
    if isinstance(plain, PurePath) and call.name in ("resolve", "absolute"):
        return receiver
    if isinstance(plain, str) and call.name == "format":
        made = dataflow.compute(m, call.values, Kind.DATA)
        made.text = (receiver, *call.values)
        return text_from(m, [receiver, m.data()]) or made
    if isinstance(plain, PurePath) and (handle := files.path_method(m, receiver, call)) is not None:
        return handle
    arguments = [known(each) for each in call.args]
    constant = all(isinstance(each, Const) for each in (receiver, *call.args))
    if (
        constant
        and call.name in _TEXT_METHODS
        and all(isinstance(t, str) for t in (plain, *arguments))
    ):
        try:
            return Const(getattr(plain, call.name)(*arguments))
        except TypeError:
            pass
    return dataflow.compute(m, call.values, Kind.DATA)
