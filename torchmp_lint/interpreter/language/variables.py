"""Names: looking them up, and assigning to targets."""

from __future__ import annotations

import builtins
import re
from typing import TypeGuard

from ...syntax import nodes as ir
from ...timeline.facts import Spread, State
from ...timeline.values import (
    NONE,
    NOTHING,
    VAGUE,
    Bound,
    Choice,
    Const,
    External,
    Flag,
    Function,
    Kind,
    Method,
    Obj,
    Scope,
    Value,
    alternatives,
    is_plain,
    not_none,
    objects,
    without,
)
from .. import dataflow, heap
from ..branching import on_each
from ..inheritance import assign
from ..machine import Machine
from . import imports, members

_BUILTINS = frozenset(dir(builtins)) | {"exit", "quit"}
_TYPE_TESTS = ("builtins.isinstance", "torch.is_tensor")
_NO_TENSOR_IF = {
    ("builtins.isinstance", True): {"int", "float", "str", "bool", "np", "numpy", "ndarray"},
    ("builtins.hasattr", False): {"cpu", "detach", "numpy", "item"},
}
"""By a test and its outcome, the words of a second argument with which that shows it."""


def look_up(m: Machine, name: str) -> Value:
    scope = m.here.frame.scope
    while True:
        if name in scope.attrs and (value := members.load(m, scope, name)) is not None:
            return value
        if scope.parent is None:
            break
        if name in scope.names.bound:
            return m.unknown()
        scope = scope.parent
    found = imports.from_star_imports(m, scope, name) if scope.star_imports else None
    if found is None and name in _BUILTINS:
        found = m.library.member("builtins", name)
    return found or m.unknown()


def home_of(m: Machine, name: str) -> Scope:
    """The scope that an assignment to the name changes."""
    scope = m.here.frame.scope
    is_global = name in scope.names.globals
    if is_global or name in scope.names.nonlocals:
        while scope.parent is not None:
            scope = scope.parent
            if not is_global and name in scope.names.bound:
                break
    return scope


def set_name(m: Machine, name: str, value: Value | None) -> None:
    scope = home_of(m, name)
    assign(m, scope, scope.attrs, name, value)


def assign_to(m: Machine, target: ir.Expr, value: Value) -> None:
    if isinstance(target, ir.Name):
        m.here.node = target
        set_name(m, target.id, value)
    elif isinstance(target, ir.Attribute):
        owner = m.evaluate(target.value)
        m.here.node = m.here.frame.statement or target
        members.set_attribute(m, owner, target.name, value)
    elif isinstance(target, ir.Subscript):
        owner, index = m.evaluate(target.value), m.evaluate(target.index)
        m.here.node = m.here.frame.statement or target
        members.set_item(m, owner, index, value)
    elif isinstance(target, ir.Starred):
        assign_to(m, target.value, value)
    elif isinstance(target, ir.Display):
        _unpack(m, target.items, value)


def _unpack(m: Machine, targets: list[ir.Expr], value: Value) -> None:
    if isinstance(value, Choice):
        fitting = without(value, lambda option: _has_other_length(option, targets))
        on_each(m, fitting, lambda option: _unpack(m, targets, option))
        return
    if isinstance(value, Obj) and value.kind in VAGUE and value.cls is None:
        for position, target in enumerate(targets):
            assign_to(m, target, members.item(m, value, Const(position)))
        return
    items = m.as_list(value)
    values = [each for _, each in heap.entries(m, items)]
    star = next((n for n, target in enumerate(targets) if isinstance(target, ir.Starred)), None)
    if items.exact and star is not None and len(values) >= len(targets) - 1:
        end = len(values) - (len(targets) - star - 1)
        values[star:end] = [heap.sequence(m, values[star:end])]
    elif not items.exact or len(values) != len(targets):
        for loop in heap.filling_loops(items):
            m.store.update(loop, picked_apart=True)
        values = [items if n == star else heap.element(m, items) for n in range(len(targets))]
    for target, each in zip(targets, values, strict=True):
        assign_to(m, target, each)


def _has_other_length(value: Value, targets: list[ir.Expr]) -> bool:
    """Unpacking such a tuple raises, so a program that goes on has had another."""
    if not (isinstance(value, Obj) and value.kind is Kind.TUPLE and value.exact):
        return False
    has_rest = any(isinstance(each, ir.Starred) for each in targets)
    return not has_rest and len(value.items) != len(targets)


def forget_constants(m: Machine, rebound: frozenset[str]) -> None:
    """Before a loop: a later pass sees other values in the variables that the loop sets."""
    for name in sorted(rebound):
        scope = home_of(m, name)
        value = scope.attrs.get(name)
        if value is not None and any(
            isinstance(each, Const | Flag) for each in alternatives(value)
        ):
            kept = [each for each in alternatives(value) if not isinstance(each, Const | Flag)]
            carried = m.data()
            carried.is_carried, carried.spread = True, Spread.COUNTED
            m.store.set(scope, scope.attrs, name, m.any_of([*kept, carried]))
        elif isinstance(value, Function | Bound | Method):
            m.store.set(scope, scope.attrs, name, m.any_of([value, m.unknown()]))


def with_truth(value: Value, truth: bool) -> Value:
    """The value without the constants that do not have this truth."""
    return without(value, lambda each: isinstance(each, Const) and bool(each.value) != truth)


def refine(m: Machine, test: ir.Expr, truth: bool) -> None:
    """Narrow a local variable by what a test of it, such as `x is None`, has shown."""
    rule_out_graph(m, test, truth)
    match test:
        case ir.Operation(op="not", operands=[inner]):
            refine(m, inner, not truth)
        case ir.Name(id=name) if (value := m.here.frame.scope.attrs.get(name)) is not None:
            _narrow_to(m, name, value, with_truth(value, truth))
        case ir.Operation(op="is" | "is not", operands=[ir.Name(id=name), ir.Constant(value=None)]):
            if truth != (test.op == "is"):
                rule_out_none(m, name)
            elif _may_be_on_cuda(value := m.here.frame.scope.attrs.get(name)):
                _narrow_to(m, name, value, NONE)
        case ir.Operation(
            op="is" | "is not",
            operands=[ir.Attribute(value=ir.Name(id=name)) as member, ir.Constant(value=None)],
        ) if truth == (test.op == "is"):
            _note_empty(m, m.here.frame.scope.attrs.get(name), member.name)
        case ir.Operation(
            operands=[ir.Attribute(name="__module__", value=ir.Call(args=[argument])), _]
        ) if isinstance(argument.value, ir.Name):
            _rule_out_tensors(m, argument.value.id)
        case ir.Call(args=[ir.Argument(value=ir.Name(id=name)), *rest]):
            value, callee = m.here.frame.scope.attrs.get(name), m.here.frame.library_name(test)
            if (
                isinstance(value, Choice)
                and callee in _TYPE_TESTS
                and all(_only_names(e.value) for e in rest)
            ):
                classes = [m.evaluate(each.value) for each in rest]
                refuted = Const(not truth)
                left = without(
                    value, lambda each: m.call(External(callee), each, *classes) == refuted
                )
                _narrow_to(m, name, value, left)


def rule_out_graph(m: Machine, test: ir.Expr, truth: bool) -> None:
    """A tensor is only likely to have a graph, so the arm in which it has none is run as well."""
    match test, truth:
        case ir.Operation(op="not", operands=[inner]), _:
            return rule_out_graph(m, inner, not truth)
        case ir.Attribute(value=ir.Name(id=name), name="requires_grad"), False:
            has_none = True
        case ir.Operation(
            operands=[ir.Attribute(value=ir.Name(id=name), name="grad_fn"), ir.Constant(value=None)]
        ), _:
            has_none = truth == (test.op in ("is", "=="))
        case ir.Call(args=[ir.Argument(value=ir.Name(id=name)), asked]), _:
            words = set(re.findall(r"\w+", m.here.frame.unit.text(asked)))
            wanted = _NO_TENSOR_IF.get((m.here.frame.library_name(test), truth), set())
            has_none = bool(words) and words <= wanted
        case _:
            return None
    value = m.here.frame.scope.attrs.get(name)
    if has_none and value is not None and any(each.graph for each in objects(value)):
        plain = dataflow.derived(m, [value])
        plain.graph = NOTHING
        _narrow_to(m, name, value, plain)
    return None


def _note_empty(m: Machine, owner: Value | None, name: str) -> None:
    """Without this, `if self.file is not None: self.file = None` would leave the file there."""
    if isinstance(owner, Obj) and any(
        State.REFUSED in each.state or not is_plain(each) for each in objects(owner.attrs.get(name))
    ):
        m.store.set(owner, owner.attrs, name, NONE)


def _may_be_on_cuda(value: Value | None) -> TypeGuard[Value]:
    return any(State.DEVICE in each.state for each in objects(value))


def _rule_out_tensors(m: Machine, name: str) -> None:
    """After a test of `type(x).__module__`, if that has left none of its options on CUDA."""
    value = m.here.frame.scope.attrs.get(name)
    if _may_be_on_cuda(value) and all(m.state(e, State.DEVICE) is None for e in objects(value)):
        _narrow_to(m, name, value, m.data())


def _only_names(node: ir.Expr) -> bool:
    return all(isinstance(each, ir.Name | ir.Attribute | ir.Display) for each in ir.walk(node))


def rule_out_none(m: Machine, name: str) -> None:
    if (value := m.here.frame.scope.attrs.get(name)) is not None:
        _narrow_to(m, name, value, not_none(value))


def _narrow_to(m: Machine, name: str, value: Value, narrowed: Value) -> None:
    if narrowed is not value:
        m.store.set(m.here.frame.scope, m.here.frame.scope.attrs, name, narrowed)
