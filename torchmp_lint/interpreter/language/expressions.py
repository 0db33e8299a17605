"""Evaluating expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ...syntax import nodes as ir
from ...timeline.events import Wait, WaitFor
from ...timeline.facts import Tag
from ...timeline.path_conditions import ALWAYS
from ...timeline.values import (
    NONE,
    VAGUE,
    Bound,
    Choice,
    Class,
    Const,
    External,
    Flag,
    Function,
    Kind,
    Method,
    Obj,
    Value,
    is_section,
    objects,
    options,
    without,
)
from .. import containers, dataflow, heap, ranking
from ..batches import note_kept
from ..branching import Arm, branch
from ..invocation import Invocation, mismatch
from ..machine import Machine
from ..symbols import text_from
from . import functions, iteration, members, operators, streams, variables

_N = TypeVar("_N", bound=ir.Expr)
_HANDLERS: dict[type, Callable[[Machine, Any], Value]] = {}
_DEFINITIONS = frozenset({External, Function, Method})
_TAGS = {"generator": Tag.GENERATOR, "set": Tag.SET}
_DISPLAYS = {"tuple": Kind.TUPLE, "list": Kind.LIST, "set": Kind.LIST}


def evaluate(m: Machine, node: ir.Expr) -> Value:
    return _HANDLERS[type(node)](m, node)


def _on(kind: type[_N]) -> Callable[[Callable[[Machine, _N], Value]], None]:
    return lambda handler: _HANDLERS.update({kind: handler})


def _noted(m: Machine, node: ir.Expr, value: Value) -> Value:
    if type(value) not in _DEFINITIONS:
        m.here.frame.seen.append((node, value))
    return value


@_on(ir.Constant)
def _constant(m: Machine, node: ir.Constant) -> Value:
    return Const(node.value)


@_on(ir.Name)
def _name(m: Machine, node: ir.Name) -> Value:
    here = m.here
    here.node = node
    value = variables.look_up(m, node.id)
    if type(value) not in _DEFINITIONS or node.id in here.frame.arguments:
        here.frame.seen.append((node, value))
    return value


@_on(ir.Attribute)
def _attribute(m: Machine, node: ir.Attribute) -> Value:
    owner = evaluate(m, node.value)
    if isinstance(owner, Choice):
        ranking.note_use(m, node, owner)
        if isinstance(node.value, ir.Name):
            variables.rule_out_none(m, node.value.id)
    m.here.node = node
    return _noted(m, node, members.attribute(m, owner, node.name))


@_on(ir.Subscript)
def _subscript(m: Machine, node: ir.Subscript) -> Value:
    owner, index = evaluate(m, node.value), evaluate(m, node.index)
    m.here.node = node
    result = members.item(m, owner, index)
    ranking.note_index(m, result, index)
    return _noted(m, node, result)


@_on(ir.Slice)
def _slice(m: Machine, node: ir.Slice) -> Value:
    bounds = [evaluate(m, b) if b else NONE for b in (node.lower, node.upper, node.step)]
    made = heap.sequence(m, bounds, Kind.TUPLE)
    made.tag = Tag.SLICE
    return made


@_on(ir.Starred)
def _starred(m: Machine, node: ir.Starred) -> Value:
    return evaluate(m, node.value)


@_on(ir.Call)
def _call(m: Machine, node: ir.Call) -> Value:
    callee = evaluate(m, node.func)
    written = [(argument, evaluate(m, argument.value)) for argument in node.args]
    m.here.node = node
    call = Invocation(written=written)
    for argument, value in written:
        if argument.stars == "*":
            heap.spread(m, call, value)
        elif argument.stars:
            heap.spread_keywords(m, call, value)
        elif argument.keyword is not None:
            call.kwargs[argument.keyword] = value
        else:
            call.args.append(value)
    # A name that is imported under a condition has one option.
    if len(callees := options(callee)) == 1 and isinstance(library := callees[0][1], External):
        m.here.frame.library_calls[node] = library.name
    result = m.invoke(_fitting(callee, node, call) if len(callees) > 1 else callee, call)
    m.here.frame.calls.append((node, callee, result))
    m.here.node = node
    return result


def _fitting(callee: Value, node: ir.Call, call: Invocation) -> Value:
    """Of several methods or classes, a call that works means one that takes its arguments."""
    if any(each.stars for each in node.args):
        return callee
    return without(callee, lambda each: _refuses(each, call))


def _refuses(callee: Value, call: Invocation) -> bool:
    if isinstance(callee, Class) and all(map(functions.is_ordinary, callee.mro)):
        initialiser = callee.find("__init__")
        callee = Bound(initialiser, callee) if isinstance(initialiser, Function) else callee
    return isinstance(callee, Bound) and bool(mismatch(callee, call))


@_on(ir.Display)
def _display(m: Machine, node: ir.Display) -> Value:
    values = [evaluate(m, item) for item in node.items]
    m.here.node = node
    made = m.new(_DISPLAYS[node.kind], tag=_TAGS.get(node.kind))
    if not any(isinstance(item, ir.Starred) for item in node.items):
        made.items.update(enumerate(values))
        return made
    for item, value in zip(node.items, values, strict=True):
        if isinstance(item, ir.Starred):
            heap.extend(m, made, m.as_list(value))
        else:
            heap.append(m, made, value)
    return made


@_on(ir.DictDisplay)
def _dict(m: Machine, node: ir.DictDisplay) -> Value:
    m.here.node = node
    made = m.new(Kind.DICT)
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            heap.update(m, made, evaluate(m, value))
        elif isinstance(index := evaluate(m, key), Const):
            made.items[index.value] = evaluate(m, value)
        else:
            heap.any_entry(m, made, evaluate(m, value))
    return made


@_on(ir.Operation)
def _operation(m: Machine, node: ir.Operation) -> Value:
    operands = [evaluate(m, operand) for operand in node.operands]
    m.here.node = node
    if node.op == "not":
        return operators.negation(m, operands[0])
    if node.op == "await":
        m.emit(Wait(WaitFor.RESULT))
        if isinstance(task := operands[0], Obj):
            return m.library.special(m, task, "__await__", Invocation()) or task
        return operands[0]
    if operators.is_comparison(node.op):
        return operators.compare(m, node.op, *operands)
    return operators.arithmetic(m, node.op, operands)


def either(
    m: Machine,
    split: operators.Split,
    if_true: Callable[[], Value | None],
    if_false: Callable[[], Value | None],
) -> Value | None:
    sides = zip(split, (if_true, if_false), strict=True)
    arms: list[Arm] = [(predicates, run) for predicates, run in sides if predicates is not None]
    return branch(m, arms or [(ALWAYS, if_true)])


def choose(
    m: Machine, split: operators.Split, if_true: Callable[[], Value], if_false: Callable[[], Value]
) -> Value:
    path = m.here.path
    result = either(m, split, if_true, if_false)
    m.here.path = path
    return result or m.unknown()


@_on(ir.Boolean)
def _boolean(m: Machine, node: ir.Boolean) -> Value:
    left = evaluate(m, node.left)
    if not node.is_and and is_section(left) and left.items:
        return left  # `load(file) or {}` provides for an empty file.
    splits = [operators.test(m, left)]

    def short() -> Value:
        return operators.as_tested(variables.with_truth(left, not node.is_and), not node.is_and)

    def right() -> Value:
        value = evaluate(m, node.right)
        if isinstance(value, Choice | Flag) or objects(value, *VAGUE):
            splits.append(operators.test(m, value))
        return value

    runs = (right, short) if node.is_and else (short, right)
    result = choose(m, splits[0], *runs)
    if isinstance(result, Choice) and len(splits) == 2:
        operators.define_by_parts(result, splits, node.is_and)
    return result


@_on(ir.Conditional)
def _conditional(m: Machine, node: ir.Conditional) -> Value:
    split = operators.test(m, evaluate(m, node.test))

    def arm(truth: bool) -> Value:
        variables.rule_out_graph(m, node.test, truth)
        return evaluate(m, node.body if truth else node.orelse)

    return choose(m, split, lambda: arm(True), lambda: arm(False))


@_on(ir.Format)
def _format(m: Machine, node: ir.Format) -> Value:
    parts = [evaluate(m, part) for part in node.parts]
    m.here.node = node
    if (text := text_from(m, parts)) is not None:
        return text
    made = dataflow.compute(m, parts, Kind.DATA, differentiable=False)
    made.text = tuple(parts)
    return made


@_on(ir.Walrus)
def _walrus(m: Machine, node: ir.Walrus) -> Value:
    value = evaluate(m, node.value)
    variables.assign_to(m, node.target, value)
    return value


@_on(ir.Yield)
def _yield(m: Machine, node: ir.Yield) -> Value:
    value = evaluate(m, node.value) if node.value else NONE
    m.here.node = node
    streams.note_yield(m, node)
    on_yield = m.here.frame.on_yield
    if on_yield is not None and node.is_from:
        iteration.for_each(m, value, on_yield)
    elif on_yield is not None:
        on_yield(value)
    return m.unknown()


@_on(ir.Lambda)
def _lambda(m: Machine, node: ir.Lambda) -> Value:
    return functions.define(m, node.code)


@_on(ir.Comprehension)
def _comprehension(m: Machine, node: ir.Comprehension) -> Value:
    m.here.node = node
    made = m.new(Kind.DICT if node.kind == "dict" else Kind.LIST)
    made.tag = _TAGS.get(node.kind)
    frame, outer = m.here.frame, m.here.frame.scope
    frame.scope = functions.new_scope(m, Kind.SCOPE, outer, ir.Names())
    _clauses(m, node, 0, made)
    frame.scope = outer
    if any(clause.tests for clause in node.clauses):
        made.exact = False
    return made


def _clauses(m: Machine, node: ir.Comprehension, depth: int, made: Obj) -> None:
    if depth == len(node.clauses):
        if node.key is None:
            heap.append(m, made, element := evaluate(m, node.element))
            m.here.node = node.element
            note_kept(m, made, element)
        else:
            containers.store(m, made, evaluate(m, node.key), evaluate(m, node.element))
        return
    clause = node.clauses[depth]

    def body(value: Value) -> None:
        variables.assign_to(m, clause.target, value)
        for test in clause.tests:
            predicates, _ = operators.test(m, evaluate(m, test))
            if predicates is None:
                return
            m.here.path |= predicates
        _clauses(m, node, depth + 1, made)

    source = evaluate(m, clause.iterable)
    m.here.node = clause.iterable
    iteration.for_each(m, source, body)
