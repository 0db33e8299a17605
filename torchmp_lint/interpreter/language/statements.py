"""Running statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from ...syntax import nodes as ir
from ...timeline.events import Collective, Crash, Wait
from ...timeline.facts import State, Trait, Whole
from ...timeline.frames import Loop, Site
from ...timeline.path_conditions import IN_MAIN, Condition
from ...timeline.ranks import Way
from ...timeline.values import (
    NONE,
    TRUE,
    VAGUE,
    Choice,
    External,
    Flag,
    Function,
    Kind,
    Obj,
    Value,
    alternatives,
    has_method,
    objects,
)
from .. import containers, heap, ranking
from ..assumptions import may_be_skipped, note_replaced
from ..batches import note_rows_kept
from ..branching import Arm, branch, exclusive, on_each
from ..control import Exit
from ..inheritance import changed
from ..invocation import Invocation
from ..machine import Machine
from . import classes, fallbacks, functions, imports, iteration, managers, operators, variables
from .expressions import either, evaluate

_N = TypeVar("_N", bound=ir.Stmt)
_HANDLERS: dict[type, Callable[[Machine, Any], None]] = {}
_EXITS = {"return": Exit.RETURN, "raise": Exit.RAISE, "break": Exit.LOOP, "continue": Exit.LOOP}
_MAX_WRAPPERS = 4
_CATCH_RUNTIME_ERROR = ("RuntimeError", "Exception", "BaseException")


def execute(m: Machine, statements: Sequence[ir.Stmt]) -> None:
    for position, statement in enumerate(statements):
        m.clock += 1
        m.here.frame.statement = m.here.node = statement
        if isinstance(statement, ir.If) and _leaves_early(statement.body) != _leaves_early(
            statement.orelse
        ):
            # What follows an early return is the other arm, and its effects are as conditional.
            _if(m, statement, statements[position + 1 :])
            return
        _HANDLERS[type(statement)](m, statement)
        if m.here.exit is not None:
            return


def _leaves_early(block: ir.Block | None) -> bool:
    last = block.statements[-1] if block else None
    return isinstance(last, ir.Jump) and last.kind != "raise"


def _on(*kinds: type[_N]) -> Callable[[Callable[[Machine, _N], None]], None]:
    return lambda handler: _HANDLERS.update(dict.fromkeys(kinds, handler))


def _block(m: Machine, block: ir.Block | None) -> None:
    if block is not None and m.here.exit is None:
        execute(m, block.statements)


@_on(ir.Pass)
def _pass(m: Machine, node: ir.Pass) -> None:
    pass


@_on(ir.Evaluate)
def _evaluate(m: Machine, node: ir.Evaluate) -> None:
    evaluate(m, node.value)


@_on(ir.Assert)
def _assert(m: Machine, node: ir.Assert) -> None:
    if isinstance(node.test, ir.Constant) and not node.test.value:
        ranking.note_leave(m, Way.FAILURE)
        m.here.exit = Exit.RAISE
    elif isinstance(test := evaluate(m, node.test), Choice | Flag):
        holding, failing = operators.test(m, test)
        if holding is not None and failing is not None:
            _note_refusal(m, m.site.at(node), m.here.path | failing)
        # Any other fact on the path would make all that follows look conditional.
        m.here.path |= {
            e for e in holding or () if (e.op, e.operand, e.holds) == ("==", "cpu", True)
        }


def _note_refusal(m: Machine, check: Site, path: Condition) -> None:
    """The program ends itself on this path. The one that goes on may not show that it did not."""
    m.emit(Crash("it refuses such a run", is_check=True), check).path = path


@_on(ir.Assign)
def _assign(m: Machine, node: ir.Assign) -> None:
    value = evaluate(m, node.value)
    for target in node.targets:
        variables.assign_to(m, target, value)


@_on(ir.AugAssign)
def _augmented(m: Machine, node: ir.AugAssign) -> None:
    current, value = evaluate(m, node.target), evaluate(m, node.value)
    m.here.node = node

    def apply(target: Value) -> Value:
        if isinstance(target, Obj) and target.kind is Kind.TENSOR:
            m.library.special(m, target, "__iadd__", Invocation([value]))
            return target
        if isinstance(target, Obj) and target.kind is Kind.LIST and node.op == "+":
            heap.extend(m, target, m.as_list(value))
            note_rows_kept(m, target, value)
            changed(m, target, Whole.CONTENTS)
            return target
        if has_method(target, name := operators.method_for(node.op, "i")):
            return m.call_method(target, name, value)
        return operators.arithmetic(m, node.op, [target, value])

    # A view of a dictionary gives a new set.
    in_place = [e for e in objects(current, Kind.TENSOR, Kind.LIST) if State.REFUSED not in e.state]
    result = on_each(m, current, apply) if in_place else apply(current)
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
                note_replaced(m, owner, owner.attrs, target.name)
                m.store.set(owner, owner.attrs, target.name, None)
        elif isinstance(target, ir.Subscript):
            on_each(m, evaluate(m, target.value), partial(_delete_items, m, target.index))


def _delete_items(m: Machine, index: ir.Expr, value: Value) -> None:
    if isinstance(value, External):
        m.library.special(m, value, "__delitem__", Invocation([]))
    for container in objects(value, Kind.LIST, Kind.DICT):
        match index:
            case ir.Constant(value=key) if container.kind is Kind.DICT:
                containers.remove(m, container, [key])
            case ir.Slice(lower=None, upper=None, step=None):
                containers.remove(m, container, container.items)
            case _:
                containers.remove(m, container, ())


@_on(ir.Jump)
def _jump(m: Machine, node: ir.Jump) -> None:
    value = evaluate(m, node.value) if node.value else NONE
    if node.kind == "return":
        m.here.frame.results.append((m.here.path, value))
        m.here.last_return = m.site.at(node)
    m.here.node = node
    ranking.note_leave(m, Way(node.kind))
    m.here.exit = m.here.exit or _EXITS[node.kind]


@_on(ir.Import, ir.ImportFrom)
def _import(m: Machine, node: Any) -> None:
    for name, value in imports.bindings(m, node).items():
        scope = variables.home_of(m, name)
        is_repeat = scope.attrs.get(name) == value
        m.store.set(scope, scope.attrs, name, value)
        if IN_MAIN in m.here.path and not is_repeat:
            changed(m, scope, name)


def _if(m: Machine, node: ir.If, rest: Sequence[ir.Stmt] = ()) -> None:
    test = evaluate(m, node.test)
    if m.here.exit is not None:
        return
    m.here.node = node.test
    arms: list[Arm] = []
    split = operators.test(m, test)
    parting = ranking.parting_at(m, node.test, test, split)
    for truth, predicates in zip((True, False), split, strict=True):

        def arm(truth: bool = truth) -> None:
            entered = m.here.path
            variables.refine(m, node.test, truth)
            with ranking.taking_side(m, parting) as end_block:
                _block(m, block := node.body if truth else node.orelse)
                end_block()
                if m.here.exit is None:
                    execute(m, rest)
                elif m.here.exit >= Exit.RAISE and None not in split and _has_no_way_out(block):
                    _note_refusal(m, Site(m.here.frame, node, node), entered)

        if predicates is not None and not m.library.run_if_forked(m, predicates, arm):
            arms.append((predicates, arm))
    if arms:
        branch(m, arms)


_HANDLERS[ir.If] = _if


def _has_no_way_out(block: ir.Block | None) -> bool:
    """The run forgets a `return` in a loop or a `try`, and that a `with` may catch an error."""
    return block is not None and not any(
        isinstance(each, ir.With) or (isinstance(each, ir.Jump) and each.kind != "raise")
        for each in ir.walk(block, into_functions=False)
    )


@_on(ir.While)
def _while(m: Machine, node: ir.While) -> None:
    if _unwrap(m, node):
        return
    variables.forget_constants(m, node.rebinds)
    before = len(m.here.process.events)
    loop = Loop(m.tick(), m.site, is_while=True)
    with iteration.repeating(m, loop):
        predicates, otherwise = operators.test(m, evaluate(m, node.test))
        loop.endless = otherwise is None and not _may_leave(node.body)
        polls = [each for each in m.here.process.events[before:] if isinstance(each, Wait)]
        loop.polls = bool(polls)
        if predicates is not None:
            m.here.path |= predicates
            with may_be_skipped(m, is_sure=otherwise is None):
                _block(m, node.body)
            if m.here.process.group is not None and m.here.exit is None:
                _test_again(m, node, predicates)
    m.here.frame.statement = m.here.node = node
    m.library.finish_polling(m, polls)
    _maybe(m, node.orelse)


def _unwrap(m: Machine, node: ir.While) -> bool:
    """Run `while isinstance(x, Subset): x = x.dataset`. True if that comes to its end."""
    match node.test, node.body.statements:
        case ir.Call(), [ir.Assign(targets=[ir.Name(id=name)], value=ir.Attribute() as part)]:
            for _ in range(_MAX_WRAPPERS) if m.here.frame.unit.text(part.value) == name else ():
                if evaluate(m, node.test) != TRUE:
                    inner = variables.look_up(m, name)
                    is_own = isinstance(inner, Obj) and inner.cls and part.name not in inner.attrs
                    return bool(is_own) and not node.orelse and not has_method(inner, part.name)
                _block(m, node.body)
                m.here.frame.statement = m.here.node = node
    return False


def _test_again(m: Machine, node: ir.While, entered: Condition) -> None:
    """The body may have made the loop's test one that the ranks answer differently."""
    if any(isinstance(each, ir.Call | ir.Walrus) for each in ir.walk(node.test)):
        return
    m.here.frame.statement, m.here.path = node, m.here.path - entered
    test = evaluate(m, node.test)
    ranking.note_loop_test(m, node.test, test, operators.test(m, test))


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
        m.here.frame.statement = node
        variables.assign_to(m, node.target, value)
        _block(m, node.body)

    m.here.node = node.iterable
    iteration.for_each(m, source, body)
    _maybe(m, node.orelse)


def _maybe(m: Machine, block: ir.Block | None) -> None:
    if block is not None:
        either(m, operators.test(m, m.data()), lambda: _block(m, block), lambda: None)


@_on(ir.With)
def _with(m: Machine, node: ir.With) -> None:
    managers.run(m, node, partial(execute, m))


@_on(ir.Try)
def _try(m: Machine, node: ir.Try) -> None:
    catching, locks, path = m.here.catching, m.here.locks, m.here.path
    protected = managers.Protected(m)
    m.here.catching |= any(_catches_runtime_error(handler) for handler in node.handlers)
    in_try, m.here.in_try = m.here.in_try, m.here.in_try or bool(node.handlers)
    events, before = m.here.process.events, len(m.here.process.events)
    with may_be_skipped(m, is_sure=all(map(fallbacks.raises_again, node.handlers))):
        _block(m, node.body)
    in_body = events[before:] if m.here.process.group else []
    m.here.catching, m.here.in_try = catching, in_try
    ending, m.here.exit = m.here.exit, None
    if ending is not None:
        m.here.path = path

    def completed() -> None:
        m.here.exit = ending
        _block(m, node.orelse)

    def handled(handler: ir.Case) -> Callable[[], None]:
        def run() -> None:
            m.here.locks, earlier = locks, len(events)
            _run_case(m, handler, m.data())
            # A handler that goes on also catches what those inside the body raise again.
            is_last = m.here.exit is Exit.RAISE
            for each in events[earlier:] if is_last else in_body:
                if isinstance(each, Collective):
                    each.is_last_resort = is_last

        return run

    if fallbacks.succeeds(m, node):
        completed()
        fallbacks.run_handlers(m, node, partial(execute, m))
    else:
        branch(m, exclusive(m, [completed, *map(handled, node.handlers)]))
    if node.final is not None:
        protected.begin_clean_up()
        _block(m, node.final)
        protected.end_clean_up()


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


@_on(ir.Match)
def _match(m: Machine, node: ir.Match) -> None:
    subject = evaluate(m, node.subject)

    def attempt(position: int) -> None:
        if position == len(node.cases):
            return
        case = node.cases[position]
        split = operators.test(m, _matches(m, subject, case))
        either(m, split, lambda: _run_case(m, case, m.unknown()), lambda: attempt(position + 1))

    attempt(0)


def _matches(m: Machine, subject: Value, case: ir.Case) -> Value:
    if case.test is None:
        return m.data()
    pattern = evaluate(m, case.test)
    if case.names_class:
        return m.call(External("builtins.isinstance"), subject, pattern)
    return operators.compare(m, "==", subject, pattern)


def _decorated(m: Machine, node: ir.FunctionDef | ir.ClassDef, value: Value) -> Value:
    for expression in reversed(node.decorators):
        decorator = evaluate(m, expression)
        m.here.node = expression
        result = m.call(decorator, value)
        # A decorator that is not understood is taken to leave what the function does alone.
        if isinstance(result, Obj) and result.kind in VAGUE and result.cls is None:
            if isinstance(value, Function):
                m.store.update(value, traits=value.traits | {Trait.OTHER_SIGNATURE})
        else:
            value = result
    return value


@_on(ir.FunctionDef)
def _function(m: Machine, node: ir.FunctionDef) -> None:
    function, name = functions.define(m, node.code), node.code.name
    # Under `global`, pickle finds it in the module, as it does one from the top level.
    function.is_local &= name not in m.here.frame.scope.names.globals
    match node.decorators:
        case [ir.Attribute(name="setter" | "deleter" as role)]:
            variables.set_name(m, f"{name}.{role}", function)
        case _:
            decorated = _decorated(m, node, function)
            m.here.node = node.code
            variables.set_name(m, name, _as_launcher(m, name) or decorated)


@_on(ir.ClassDef)
def _class(m: Machine, node: ir.ClassDef) -> None:
    cls = _decorated(m, node, classes.define(m, node))
    variables.set_name(m, node.name, _as_launcher(m, node.name) or cls)


def _as_launcher(m: Machine, name: str) -> Value | None:
    """A row of the settings stands in for the project's own definition that it names."""
    frame = m.here.frame
    for launcher in m.index.settings.launchers if frame.scope.kind is Kind.MODULE else ():
        package = launcher.call.split(".")[:-1]
        parts = frame.unit.path.with_suffix("").parts
        # A package's `__init__.py` may take the name from any module inside it.
        is_inside = any(list(parts[n : n + len(package)]) == package for n in range(len(parts)))
        if launcher.name == name and is_inside:
            return External(launcher.call)
    return None
