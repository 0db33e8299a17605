"""The one kind of sleep that a lock may be held over: a short one inside the access itself."""

from __future__ import annotations

import math

from ...syntax import nodes as ir
from ...timeline.events import Autograd, Event, Read, Sleep, Step
from ...timeline.facts import Tag
from ...timeline.frames import Frame
from ...timeline.values import Obj, Value, known
from ..lookup import Lookup
from .spans import Span, is_in_model

_BRIEF = 0.05
"""Seconds: about as long as one large layer takes."""


def is_part_of_access(span: Span, sleep: Sleep, events: list[Event]) -> bool:
    """No lock could leave it out: it is in a forward pass, or between two tensors of a model."""
    if _seconds(sleep) > _BRIEF or span.repeating(sleep):
        return False
    per_parameter = any(loop.over_parameters and span.entry(loop.site) for loop in sleep.own_loops)
    runs_model = any(
        isinstance(each, Autograd | Step) or (isinstance(each, Read) and each.is_forward)
        for each in events
    )
    return is_in_model(sleep.site) or per_parameter or not runs_model


def _seconds(sleep: Sleep) -> float:
    call = sleep.site.node
    if sleep.seconds is None and isinstance(call, ir.Call) and call.args:
        return _most(sleep.site.frame, call.args[0].value)
    return math.inf if sleep.seconds is None else sleep.seconds


def _most(frame: Frame, node: ir.Node) -> float:
    """An upper bound, for sums and products of constants and a worker's rank."""
    match node:
        case ir.Constant(value=int() | float() as number):
            return number
        case ir.Operation(op="+" | "*" as op, operands=operands):
            return (sum if op == "+" else math.prod)([_most(frame, each) for each in operands])
        case ir.Name() | ir.Attribute():
            return max(map(_most_of, Lookup([frame]).values(node)), default=math.inf)
    return math.inf


def _most_of(value: Value) -> float:
    if isinstance(number := known(value), int | float):
        return abs(number)
    if not isinstance(value, Obj):
        return math.inf
    if value.index_of is not None and value.tag is Tag.COUNTER:
        return value.index_of.count or math.inf
    made = value.site
    return _most(made.frame, made.node) if isinstance(made.node, ir.Operation) else math.inf
