"""The `with` statement, and the clean-up that it has in common with `finally`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ...syntax import nodes as ir
from ...timeline.path_conditions import ALWAYS, Condition
from ...timeline.values import NONE, Choice, Obj, Value, alternatives, has_method, known
from ..assumptions import may_be_skipped
from ..control import Exit
from ..library import Body
from ..machine import Machine
from . import functions, operators, variables
from .expressions import choose, evaluate

_HOOKS = (("__enter__", "__exit__"), ("__aenter__", "__aexit__"))
_STACKS = ("contextlib.ExitStack", "contextlib.AsyncExitStack")
_ENTER = ("enter_context", "enter_async_context")

_Execute = Callable[[Sequence[ir.Stmt]], None]


class _Entry(NamedTuple):
    """`if test: target = stack.enter_context(manager)`, with or without the test and the target."""

    manager: ir.Expr
    targets: Sequence[ir.Expr] = ()
    test: ir.Expr | None = None


class Protected:
    """A block with a clean-up, to which every path that enters it comes, however it leaves."""

    def __init__(self, m: Machine) -> None:
        self._m, self._entered, self._since = m, m.here.path, m.clock
        self._outer = m.here.cleans_up_since
        self.ending: Exit | None = None
        self.gained = ALWAYS
        """What holds if the block has run to its end."""

    def begin_clean_up(self) -> None:
        here = self._m.here
        self.ending, self.gained = here.exit, here.path - self._entered
        here.exit, here.path, here.cleans_up_since = None, self._entered, self._since

    def end_clean_up(self) -> None:
        here = self._m.here
        here.exit, here.cleans_up_since = here.exit or self.ending, self._outer
        here.path |= self.gained


def run(m: Machine, node: ir.With, execute: _Execute) -> None:
    stacks: set[str] = set()

    def enter(position: int) -> None:
        if position == len(node.items):
            _run_body(m, node.body.statements, stacks, execute)
            return
        item = node.items[position]

        def body(value: Value) -> None:
            if isinstance(item.target, ir.Name) and _is_stack(value):
                stacks.add(item.target.id)
            if item.target is not None:
                variables.assign_to(m, item.target, value)
            enter(position + 1)

        manager = evaluate(m, item.manager)
        m.here.node = item.manager
        _manage(m, manager, body)

    enter(0)


def _is_stack(value: Value) -> bool:
    return isinstance(value, Obj) and value.maker in _STACKS


def _run_body(m: Machine, block: Sequence[ir.Stmt], stacks: set[str], execute: _Execute) -> None:
    """What an ExitStack enters manages the statements that follow, as a nested `with` would."""
    entries = ((n, _entry(each, stacks)) for n, each in enumerate(block if stacks else ()))
    position, entry = next(((n, e) for n, e in entries if e), (len(block), None))
    if m.here.exit is None:
        execute(block[:position])
    if entry is None or m.here.exit is not None:
        return

    def body(value: Value) -> None:
        for target in entry.targets:
            variables.assign_to(m, target, value)
        _run_body(m, block[position + 1 :], stacks, execute)

    m.here.frame.statement = block[position]
    make = partial(evaluate, m, entry.manager)
    split = entry.test and operators.test(m, evaluate(m, entry.test))
    manager = choose(m, split, make, lambda: NONE) if split else make()
    m.here.node = entry.manager
    _manage(m, manager, body)


def _entry(statement: ir.Stmt, stacks: set[str]) -> _Entry | None:
    match statement:
        case ir.If(body=ir.Block(statements=[ir.Evaluate() as only]), orelse=None):
            entry = _entry(only, stacks)
            return entry and entry._replace(test=statement.test)
        case ir.Evaluate(value=call) | ir.Assign(value=call):
            match call:
                case ir.Call(func=ir.Attribute(value=ir.Name(id=stack), name=name), args=[given]):
                    targets = statement.targets if isinstance(statement, ir.Assign) else ()
                    is_entry = stack in stacks and name in _ENTER and not given.stars
                    return _Entry(given.value, targets) if is_entry else None
    return None


def _manage(m: Machine, manager: Value, body: Body) -> None:
    pending = m.notes(functions.Generators).pending
    # `lock if shared else nullcontext()` is taken for its lock, so the body runs only once.
    for when, option in manager.options if isinstance(manager, Choice) else ():
        if isinstance(option, Obj) and (option.cls or option in pending):
            _manage_when(m, when - m.here.path, option, body)
            return
        if isinstance(option, Obj) and m.library.manages(option.kind):
            manager = option
            break
    if all(isinstance(known(each), str) for each in alternatives(manager)):
        m.library.manage(m, manager, body)
    elif not isinstance(manager, Obj):
        body(manager)
    elif hooks := next((each for each in _HOOKS if has_method(manager, each[0])), None):
        site, (enter, leave) = m.site, hooks
        entered = m.call_method(manager, enter)
        block = Protected(m)
        body(entered)
        block.begin_clean_up()
        m.here.frame.statement, m.here.node = site.statement, site.node
        m.call_method(manager, leave)
        block.end_clean_up()
    elif (run := pending.pop(manager, None)) is not None:
        _manage_by_generator(m, run, body)
    elif m.library.manages(manager.kind):
        m.library.manage(m, manager, body)
    elif manager.maker == "contextlib.suppress":
        in_try, m.here.in_try = m.here.in_try, True
        with may_be_skipped(m):
            body(manager)
        m.here.in_try = in_try
    else:
        body(manager)


def _manage_when(m: Machine, when: Condition, manager: Obj, body: Body) -> None:
    """Its own code runs only where it was chosen, and the body on every path."""

    def on_every_path(value: Value) -> None:
        m.here.path -= when
        body(value)

    m.here.path |= when
    _manage(m, manager, on_every_path)
    m.here.path -= when


def _manage_by_generator(m: Machine, run: Callable[[Body], Value], body: Body) -> None:
    home, outer = m.here.frame, m.here.cleans_up_since
    blocks: list[Protected] = []

    def on_yield(value: Value) -> None:
        inner, m.here.frame, m.here.cleans_up_since = m.here.frame, home, outer
        blocks.append(block := Protected(m))
        body(value)
        block.begin_clean_up()
        m.here.frame = inner

    run(on_yield)
    m.here.cleans_up_since = outer
    if not blocks:
        body(m.unknown())
    elif going_on := [each.gained for each in blocks if each.ending is None]:
        m.here.path |= frozenset.intersection(*going_on)
    else:
        m.here.exit = blocks[0].ending
