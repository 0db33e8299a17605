"""Subscripts of tensors: which give views, and which part each one is."""

from __future__ import annotations

from collections.abc import Hashable

from ...interpreter import dataflow
from ...interpreter.dataflow import compute
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...syntax import nodes as ir
from ...timeline.frames import Loop
from ...timeline.values import NONE, Const, Kind, Obj, Value, known
from ..registry import special
from . import groups, memory
from .memory import view


@special(Kind.TENSOR, "__setitem__")
def _set_item(m: Machine, tensor: Obj, call: Invocation) -> Value:
    memory.write(m, _slice(m, tensor, call), call.args[1:])
    groups.note_overwrite(m, tensor, call.args[1:])
    return NONE


@special(Kind.TENSOR, "__getitem__")
def _item(m: Machine, tensor: Obj, call: Invocation) -> Obj:
    """A mask or several indices give a copy. `x[mask] += 1` stores that back."""
    statement = m.here.frame.statement
    is_stored = isinstance(statement, ir.AugAssign) and statement.target is m.here.node
    part = _slice(m, tensor, call)
    return compute(m, [part]) if _picks_several(call.args[0]) and not is_stored else part


def _picks_several(key: Value) -> bool:
    """Only if that is sure, since a tensor with one number and no dimension gives a view."""
    if not isinstance(key, Obj) or key.kind not in (Kind.TENSOR, Kind.LIST) or key.aliases:
        return False
    match key.site.node:
        case ir.Call():
            return key.site.library_name in ("torch.arange", "torch.randperm")
        case ir.Operation(op=op) if key.kind is Kind.TENSOR:
            return op in ("<", "<=", ">", ">=", "==", "!=")
    return key.kind is Kind.LIST


def _slice(m: Machine, tensor: Obj, call: Invocation) -> Obj:
    dataflow.device_of(m, [tensor])
    result = view(m, tensor)
    result.size, result.part = None, tensor.part or _part(m, call.args[0])
    return result


def _part(m: Machine, key: Value) -> Hashable:
    """What tells this slice from another worker's: a loop's variable, or a constant."""
    loops = [o for o in dataflow.derived(m, [key]).origin if isinstance(o, Loop)]
    if loops:
        return min(loops, key=lambda loop: loop.born)
    if isinstance(key, Obj) and key.kind is Kind.TUPLE:
        bounds = tuple(known(each) for each in key.items.values())
        return bounds if any(bound is not None for bound in bounds) else None
    return (key.value,) if isinstance(key, Const) and type(key.value) is int else None
