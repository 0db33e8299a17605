"""Marks what a library has made as something that pickle refuses."""

from __future__ import annotations

from ..interpreter import dataflow
from ..interpreter.heap import many
from ..interpreter.invocation import Invocation
from ..interpreter.machine import Machine
from ..timeline.facts import Refusal, State, Tag
from ..timeline.values import FALSE, Const, Kind, Obj, Refused, Value, known, surely_set
from .registry import ANY_MAKER, member
from .tables import unpicklable


def mark(m: Machine, made: Obj, refusal: Refusal) -> None:
    m.set_state(made, State.REFUSED, Refused(refusal, m.site, m.own_path))


def clear(m: Machine, closed: Obj) -> None:
    m.set_state(closed, State.REFUSED, None)


def note_call(m: Machine, name: str, call: Invocation, result: Value) -> None:
    refusal = unpicklable.MADE_BY.get(name)
    # A progress bar that is switched off has no stream.
    is_idle = name == "tqdm.tqdm" and call.get(None, "disable") not in (None, FALSE)
    if refusal and isinstance(result, Obj) and result.site.node is m.here.node and not is_idle:
        mark(m, surely_set(result), refusal)
        if name == "os.scandir":
            mark(m, entry := surely_set(m.data()), unpicklable.FOLDER_ENTRY)
            m.set_state(result, State.ELEMENTS, many(m, entry))


def note_method(m: Machine, receiver: Value, call: Invocation, result: Obj) -> None:
    """For a receiver that is plain data."""
    if call.name in unpicklable.GENERATOR_METHODS:
        mark(m, result, unpicklable.GENERATOR)
    elif call.name in unpicklable.VIEW_METHODS and _is_dictionary(receiver, call.name):
        mark(m, result, unpicklable.VIEW)


@member(ANY_MAKER, "itertuples")
def _rows(m: Machine, table: Obj, call: Invocation) -> Value | None:
    """pandas makes a class for them, which no module has."""
    if not isinstance(known(call.get(1, "name") or Const("Pandas")), str) or call.open:
        return None
    row = dataflow.compute(m, [table], Kind.DATA)
    mark(m, row, unpicklable.ROW)
    rows = many(m, row)
    rows.tag = Tag.LAZY
    return rows


def _is_dictionary(value: Value, method: str) -> bool:
    while isinstance(value, Obj) and value.member_of and value.member_of[1] == "__getitem__":
        value = value.member_of[0]
    maker = value.maker if isinstance(value, Obj) else ""
    # A sparse tensor has `values` too.
    return maker in unpicklable.MAKE_DICTIONARIES and (maker, method) != ("torch.load", "values")
