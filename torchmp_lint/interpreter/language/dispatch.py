"""Calling any value."""

from __future__ import annotations

from ...timeline.values import (
    Bound,
    Choice,
    Class,
    External,
    Function,
    Method,
    Obj,
    Value,
    has_method,
    not_none,
)
from ..branching import on_each
from ..invocation import Invocation
from ..machine import Machine
from . import classes, functions


def invoke(m: Machine, callee: Value, call: Invocation) -> Value:
    if isinstance(callee, External):
        return m.library.call(m, callee, call)
    if isinstance(callee, Method):
        call.name = callee.name
        return m.library.call_method(m, callee.receiver, call)
    if isinstance(callee, Bound):
        return functions.call(m, callee.function, call, callee.receiver)
    if isinstance(callee, Function):
        return functions.call(m, callee, call, None)
    if isinstance(callee, Choice):
        # Wrappers that each hold a choice of wrappers double the calls, with no function entered.
        if m.is_out_of_steps():
            return m.unknown()
        return on_each(m, not_none(callee), lambda option: invoke(m, option, call))
    if isinstance(callee, Class):
        return classes.instantiate(m, callee, call)
    if not isinstance(callee, Obj):
        return m.data()
    if has_method(callee, "__call__"):
        return m.invoke(m.attribute(callee, "__call__"), call)
    return m.library.call(m, callee, call)
