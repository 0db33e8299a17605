"""Running statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ...lowering import nodes as ir
from .. import heap
from ..conditions import ALWAYS, IN_MAIN, Fact, Subject
from ..events import Loop, Wait
from ..inheritance import CONTENTS, changed
from ..library import effects, launching, processes
from ..library.registry import CONTEXTS, Body
from ..machine import Arm, Exit, Machine
from ..values import NONE, VAGUE, Choice, Function, Kind, Obj, Value, alternatives, objects
from . import classes, functions, imports, iteration, operators, variables
from .expressions import either, evaluate

_N = TypeVar("_N", bound=ir.Stmt)
_HANDLERS: dict[type, Callable[[Machine, Any], None]] = {}
_EXITS = {"return": Exit.RETURN, "raise": Exit.RAISE, "break": Exit.LOOP, "continue": Exit.LOOP}
_CATCH_RUNTIME_ERROR = ("RuntimeError", "Exception", "BaseException")


def execute(m: Machine, statements: Sequence[ir.Stmt]) -> None:
    for position, statement in enumerate(statements):
        m.clock += 1
        m.frame.statement = m.node = statement
        if isinstance(statement, ir.If) and _leaves_early(statement.body) != _leaves_early(
            statement.orelse
        ):
            # What follows an early return is the other arm, and its effects are as conditional.
            _if(m, statement, statements[position + 1 :])
            return
        _HANDLERS[type(statement)](m, statement)
        if m.exit is not None:
            return


def _leaves_early(block: ir.Block | None) -> bool:
    last = block.statements[-1] if block else None
    return isinstance(last, ir.Jump) and last.kind != "raise"


def _on(*kinds: type[_N]) -> Callable[[Callable[[Machine, _N], None]], None]:
    return lambda handler: _HANDLERS.update(dict.fromkeys(kinds, handler))


def _block(m: Machine, block: ir.Block | None) -> None:
    if block is not None and m.exit is None:
        execute(m, block.statements)


@_on(ir.Pass)
def _pass(m: Machine, node: ir.Pass) -> None:
    pass


@_on(ir.Evaluate)
def _evaluate(m: Machine, node: ir.Evaluate) -> None:
    evaluate(m, node.value)


@_on(ir.Assert)
def _assert(m: Machine, node: ir.Assert) -> None:
    evaluate(m, node.test)


@_on(ir.Assign)
def _assign(m: Machine, node: ir.Assign) -> None:
    value = evaluate(m, node.value)
    for target in node.targets:
        variables.assign_to(m, target, value)


@_on(ir.AugAssign)
def _augmented(m: Machine, node: ir.AugAssign) -> None:
    current, value = evaluate(m, node.target), evaluate(m, node.value)
    m.node = node

    def apply(target: Value) -> Value:
        if isinstance(target, Obj) and target.kind is Kind.TENSOR:
            effects.write(m, target, [value])
            return target
        if isinstance(target, Obj) and target.kind is Kind.LIST and node.op == "+":
            heap.extend(m, target, m.as_list(value))
            changed(m, target, CONTENTS)
            return target
        return operators.arithmetic(m, node.op, [target, value])

    in_place = objects(current, Kind.TENSOR, Kind.LIST)
    result = m.each(current, apply) if in_place else apply(current)
    if len(in_place) < len(alternatives(current)) and not any(
        each.gradient_of for each in in_place
    ):
        variables.assign_to(m, node.target, result)


@_on(ir.Delete)
def _delete(m: Machine, node: ir.Delete) -> None:
    for target in node.target.items if isinstance(node.target, ir.Display) else [node.target]:
        if isinstance(target, ir.Name):
            variables.set_name(m, target.id, None)
        elif isinstance(target, ir.Attribute):
            for owner in objects(evaluate(m, target.value)):
                m.store.set(owner, owner.attrs, target.name, None)


@_on(ir.Jump)
def _jump(m: Machine, node: ir.Jump) -> None:
    value = evaluate(m, node.value) if node.value else NONE
    if node.kind == "return":
        m.frame.results.append((m.path, value))
        m.last_return = m.site.at(node)
    m.exit = m.exit or _EXITS[node.kind]


@_on(ir.Import, ir.ImportFrom)
def _import(m: Machine, node: Any) -> None:
    for name, value in imports.bindings(m, node).items():
        scope = variables.home_of(m, name)
        m.store.set(scope, scope.attrs, name, value)
        if IN_MAIN in m.path:
            changed(m, scope, name)


def _if(m: Machine, node: ir.If, rest: Sequence[ir.Stmt] = ()) -> None:
    test = evaluate(m, node.test)
    if m.exit is not None:
        return
    m.node = node.test
    arms: list[Arm] = []
    for truth, facts in zip((True, False), operators.test(m, test), strict=True):

        def arm(truth: bool = truth) -> None:
            variables.refine(m, node.test, truth)
            _block(m, node.body if truth else node.orelse)
            if m.exit is None:
                execute(m, rest)

        if facts is not None and not processes.run_if_forked(m, facts, arm):
            arms.append((facts, arm))
    if arms:
        m.branch(arms)


_HANDLERS[ir.If] = _if


@_on(ir.While)
def _while(m: Machine, node: ir.While) -> None:
    variables.forget_constants(m, node.rebinds)
    before = len(m.process.events)
    loop = Loop(m.tick(), m.site, is_while=True)
    with iteration.repeating(m, loop):
        facts, otherwise = operators.test(m, evaluate(m, node.test))
        loop.endless = otherwise is None and not _may_leave(node.body)
        polls = [each for each in m.process.events[before:] if isinstance(each, Wait)]
        loop.polls = bool(polls)
        if facts is not None:
            m.path |= facts
            _block(m, node.body)
    m.frame.statement = m.node = node
    for handle in (each.channel for each in polls if each.what == "is_alive" and each.channel):
        launching.join(m, launching.started_by(m, handle), "is_alive")
    _maybe(m, node.orelse)


def _may_leave(body: ir.Block, *, inner: bool = False) -> bool:
    """Whether a `return`, or a `break` that is not an inner loop's, is in a loop's body."""
    for statement in body.statements:
        if isinstance(statement, ir.Jump) and statement.kind in (
            "return",
            *(() if inner else ("break",)),
        ):
            return True
        nested = inner or isinstance(statement, ir.For | ir.While)
        if any(_may_leave(block, inner=nested) for block in ir.blocks_of(statement)):
            return True
    return False


@_on(ir.For)
def _for(m: Machine, node: ir.For) -> None:
    source = evaluate(m, node.iterable)
    variables.forget_constants(m, node.rebinds)

    def body(value: Value) -> None:
        m.frame.statement = node
        variables.assign_to(m, node.target, value)
        _block(m, node.body)

    m.node = node.iterable
    iteration.for_each(m, source, body)
    _maybe(m, node.orelse)


def _maybe(m: Machine, block: ir.Block | None) -> None:
    if block is not None:
        either(m, operators.test(m, m.data()), lambda: _block(m, block), lambda: None)


@_on(ir.With)
def _with(m: Machine, node: ir.With) -> None:
    def enter(position: int) -> None:
        if position == len(node.items):
            _block(m, node.body)
            return
        item = node.items[position]

        def body(value: Value) -> None:
            if item.target is not None:
                variables.assign_to(m, item.target, value)
            enter(position + 1)

        manager = evaluate(m, item.manager)
        m.node = item.manager
        _manage(m, manager, body)

    enter(0)


def _manage(m: Machine, manager: Value, body: Body) -> None:
    if isinstance(manager, Choice):
        # `lock if shared else nullcontext()` is taken for its lock, so the body runs only once.
        handled = [each for each in objects(manager) if each.kind in CONTEXTS or each.cls]
        manager = handled[0] if handled else manager
    if not isinstance(manager, Obj):
        body(manager)
    elif manager.cls is not None and manager.cls.find("__enter__") is not None:
        site = m.site
        body(m.call_method(manager, "__enter__"))
        ending, m.exit = m.exit, None
        m.frame.statement, m.node = site.statement, site.node
        m.call_method(manager, "__exit__")
        m.exit = ending
    elif (run := m.notes(functions.Generators).pending.pop(manager, None)) is not None:
        _manage_by_generator(m, run, body)
    elif manager.kind in CONTEXTS:
        CONTEXTS[manager.kind](m, manager, body)
    else:
        body(manager)


def _manage_by_generator(m: Machine, run: Callable[[Body], Value], body: Body) -> None:
    home = m.frame
    endings: list[Exit | None] = []

    def on_yield(value: Value) -> None:
        inner, m.frame = m.frame, home
        body(value)
        endings.append(m.exit)
        m.frame, m.exit = inner, None

    run(on_yield)
    if not endings:
        body(m.unknown())
    elif None not in endings:
        m.exit = endings[0]


@_on(ir.Try)
def _try(m: Machine, node: ir.Try) -> None:
    catching, locks, path = m.catching, m.locks, m.path
    m.catching |= any(_catches_runtime_error(handler) for handler in node.handlers)
    _block(m, node.body)
    m.catching = catching
    ending, m.exit = m.exit, None
    if ending is not None:
        m.path = path

    def completed() -> None:
        m.exit = ending
        _block(m, node.orelse)

    def handled(handler: ir.Case) -> Callable[[], None]:
        def run() -> None:
            m.locks = locks
            _run_case(m, handler, m.data())

        return run

    imports_only = all(isinstance(each, ir.Import | ir.ImportFrom) for each in node.body.statements)
    # Imports are taken to succeed, so that a fallback does not hide what they bring.
    handlers = [] if imports_only else [handled(handler) for handler in node.handlers]
    m.branch(_exclusive(m, [completed, *handlers]))
    ending, m.exit = m.exit, None
    _block(m, node.final)
    m.exit = m.exit or ending


def _catches_runtime_error(handler: ir.Case) -> bool:
    names = (
        (each.id for each in ir.walk(handler.test) if isinstance(each, ir.Name))
        if handler.test
        else None
    )
    return names is None or any(name in _CATCH_RUNTIME_ERROR for name in names)


def _run_case(m: Machine, case: ir.Case, captured: Value) -> None:
    for name in case.captures:
        variables.set_name(m, name, captured)
    _block(m, case.body)


def _exclusive(m: Machine, runs: list[Callable[[], None]]) -> list[Arm]:
    if len(runs) == 1:
        return [(ALWAYS, runs[0])]
    subject = Subject(m.tick())
    return [(frozenset({Fact(subject, "==", n, True)}), run) for n, run in enumerate(runs)]


@_on(ir.Match)
def _match(m: Machine, node: ir.Match) -> None:
    subject = evaluate(m, node.subject)

    def attempt(position: int) -> None:
        if position == len(node.cases):
            return
        case = node.cases[position]
        test = (
            operators.compare(m, "==", subject, evaluate(m, case.test)) if case.test else m.data()
        )
        split = operators.test(m, test)
        either(m, split, lambda: _run_case(m, case, m.unknown()), lambda: attempt(position + 1))

    attempt(0)


def _decorated(m: Machine, node: ir.FunctionDef | ir.ClassDef, value: Value) -> Value:
    for expression in reversed(node.decorators):
        decorator = evaluate(m, expression)
        m.node = expression
        result = m.call(decorator, value)
        # A decorator that is not understood is taken to leave what the function does alone.
        if isinstance(result, Obj) and result.kind in VAGUE and result.cls is None:
            if isinstance(value, Function):
                value.decorators.add("unknown")
        else:
            value = result
    return value


@_on(ir.FunctionDef)
def _function(m: Machine, node: ir.FunctionDef) -> None:
    function, name = functions.define(m, node.code), node.code.name
    match node.decorators:
        case [ir.Attribute(name="setter" | "deleter" as role)]:
            variables.set_name(m, f"{name}.{role}", function)
        case _:
            decorated = _decorated(m, node, function)
            m.node = node.code
            variables.set_name(m, name, decorated)


@_on(ir.ClassDef)
def _class(m: Machine, node: ir.ClassDef) -> None:
    variables.set_name(m, node.name, _decorated(m, node, classes.define(m, node)))
