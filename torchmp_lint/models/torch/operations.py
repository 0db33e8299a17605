"""What an operation returns: a tensor or a tuple, with or without autograd's graph."""

from __future__ import annotations

from collections.abc import Sequence

from ...interpreter.heap import many, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.facts import State, Tag
from ...timeline.values import NONE, NOTHING, External, Kind, Obj, Value, alternatives, known
from ..tables import torch_api as api


def with_its_graph(m: Machine, result: Obj, call: Invocation, given: Sequence[Value]) -> Obj:
    """What the call returns. `given` are its positional arguments after the tensor itself."""
    name = call.last_name
    if name in api.UNDIFFERENTIATED or any(map(_is_integer_type, call.values)):
        result.graph = NOTHING
    has_dim = "dim" in call.kwargs or "axis" in call.kwargs or any(map(_is_dim, given[:1]))
    has_indices = name in api.WITH_INDICES or (name in api.WITH_INDICES_ALONG_DIM and has_dim)
    # Without a graph, a value of unknown type may be a NumPy array, whose `max` gives no pair.
    if not has_indices or not (result.kind is Kind.TENSOR or result.graph):
        return result
    indices = m.new(result.kind)
    indices.origin, indices.spread = result.origin, result.spread
    if State.DEVICE in result.state:
        indices.state[State.DEVICE] = result.state[State.DEVICE]
    pair = sequence(m, [result, indices], Kind.TUPLE)
    pair.attrs.update({"values": result, "indices": indices})
    return pair


def pieces(m: Machine, piece: Obj) -> Obj:
    """The tuple that a tensor is split into."""
    piece.size = None
    made = many(m, piece)
    made.kind = Kind.TUPLE
    return made


def as_returned_by(m: Machine, layer: str, call: Invocation, output: Obj) -> Obj:
    if layer not in api.LAYERS_OF_PAIRS:
        return output
    output.tag = Tag.OF_PAIR
    if layer == "MultiheadAttention" and known(call.get(4, "need_weights")) is False:
        return sequence(m, [output, NONE], Kind.TUPLE)
    state = sequence(m, [output, output], Kind.TUPLE) if layer == "LSTM" else output
    return sequence(m, [output, state], Kind.TUPLE)


def _is_dim(value: Value) -> bool:
    return type(known(value)) is int


def type_name(value: Value) -> str:
    """The dotted name of a dtype or a tensor class, which may also be given as a string."""
    return value.name if isinstance(value, External) else str(known(value))


def _is_integer_type(value: Value) -> bool:
    names = map(type_name, alternatives(value))
    return all(
        name.startswith(("torch.", "builtins.")) and name.rpartition(".")[2] in api.INTEGER_TYPES
        for name in names
    )
