"""Managers, and the proxies of the objects that they hold."""

from __future__ import annotations

from ...interpreter.heap import leaves
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...settings.launchers import Form
from ...timeline.events import Export
from ...timeline.facts import Tag
from ...timeline.values import NONE, Kind, Obj, Value, is_plain
from ..registry import ANY_METHOD, function, method, special
from . import launching
from .arguments import Arguments
from .channels import KIND_OF


@function(Form.MANAGER)
def _manager(m: Machine, call: Invocation) -> Value:
    manager = m.new(Kind.MANAGER, call.name)
    launching.launch(m, Arguments.of(m, call.name, call), manager, 1)
    return manager


@method(Kind.MANAGER, ANY_METHOD)
def _proxy(m: Machine, manager: Obj, call: Invocation) -> Value:
    return m.new(KIND_OF.get(call.name, Kind.PROXY), tag=Tag.PROXY)


@method(Kind.PROXY, ANY_METHOD)
def _call_proxy(m: Machine, proxy: Obj, call: Invocation) -> Value:
    """A manager's list, dict or namespace: what is stored in it is pickled."""
    if not all(map(is_plain, call.values)) or any(each.origin for each in leaves(m, call.values)):
        m.emit(Export(payload(m, call.values)))
    return m.data()


@special(Kind.PROXY, "__setattr__ __setitem__")
def _store_in_proxy(m: Machine, proxy: Obj, call: Invocation) -> Value:
    m.emit(Export(payload(m, call.args[1:])))
    return NONE
