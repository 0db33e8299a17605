"""Defining and calling the project's own functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

from ...syntax import nodes as ir
from ...timeline.events import Crash, Unfollowed
from ...timeline.facts import Tag, Trait
from ...timeline.frames import Frame
from ...timeline.values import (
    NONE,
    Class,
    Const,
    External,
    Function,
    Kind,
    Obj,
    Scope,
    Value,
    join,
    objects,
)
from .. import heap, spreads
from ..branching import one_of
from ..control import Exit
from ..invocation import Invocation, mismatch
from ..machine import Machine
from ..symbols import flag
from . import call_summaries, memoisation

_MAX_DEPTH = 60
_MAX_RECURSION = 3
_ORDINARY = (Kind.INSTANCE, Kind.MODEL, Kind.DATASET, Kind.PROCESS)
_DATA_MODULE = External("lightning.LightningDataModule")


@dataclass
class Generators:
    """Their bodies run when they are first iterated."""

    pending: dict[Obj, Callable[[Callable[[Value], None]], Value]] = field(default_factory=dict)
    asynchronous: set[Obj] = field(default_factory=set)


class _LiteralDefaults(Mapping[str, Value]):
    """Those of a function whose signature is parsed only if it is needed."""

    def __init__(self, code: ir.Code) -> None:
        self._code = code

    @cached_property
    def _values(self) -> dict[str, Value]:
        written = ((each.name, each.default) for each in self._code.parameters)
        return {name: Const(node.value) for name, node in written if isinstance(node, ir.Constant)}

    def __getitem__(self, name: str) -> Value:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def define(m: Machine, code: ir.Code) -> Function:
    defaults = (
        _LiteralDefaults(code)
        if code.signature is None
        else {p.name: m.evaluate(p.default) for p in code.parameters if p.default is not None}
    )
    scope = m.here.frame.scope
    while scope.kind is Kind.CLASS and scope.parent is not None:
        scope = scope.parent
    is_local = scope.kind is not Kind.MODULE or code.name == "<lambda>"
    return Function(code, scope, defaults, m.site.at(code), is_local, m.at_import, m.own_path)


def new_scope(m: Machine, kind: Kind, parent: Scope, names: ir.Names) -> Scope:
    scope = m.make(Scope, kind)
    scope.unit, scope.parent, scope.names, scope.at_import = parent.unit, parent, names, False
    return scope


def call(m: Machine, function: Function, given: Invocation, receiver: Value | None) -> Value:
    if receiver is not None:
        given = given.with_args([receiver, *given.args])
    elif function.owner is not None and given.args and Trait.STATIC_METHOD not in function.traits:
        receiver = given.args[0]
    values = given.values
    if call_summaries.may_summarise(m, function, receiver, values):
        return call_summaries.stand_in(m, function, receiver, values)
    if function.code.names.yields:
        generator = m.new(Kind.ITERATOR)
        generator.held = [each for value in values for each in objects(value, Kind.LOADER)]
        m.notes(Generators).pending[generator] = lambda on_yield: _run(
            m, function, given, receiver, on_yield
        )
        if function.is_async:
            m.notes(Generators).asynchronous.add(generator)
        return generator
    run = partial(_run, m, function, given, receiver, None)
    if isinstance(receiver, Obj) and (
        result := m.library.run_override(m, receiver, function.code.name, run)
    ):
        return result
    if Trait.DISPATCHES in function.traits and (others := _registered(function)):
        one_of(m, [run, *(partial(m.invoke, each, given) for each in others)])
        return m.unknown()  # Which of them gives it is not known.
    return memoisation.follow(m, function, receiver, values, run)


def _registered(function: Function) -> list[Value]:
    registers = objects(function.members.attrs.get("register")) if function.members else []
    return [each for register in registers for each in register.held]


def _run(
    m: Machine,
    function: Function,
    given: Invocation,
    receiver: Value | None,
    on_yield: Callable[[Value], None] | None,
) -> Value:
    code = function.code
    if not _may_enter(m, code, receiver):
        m.emit(Unfollowed(function=function, values=given.values))
        spreads.forget(m, given.values)  # A recursion may reduce each leaf in place.
        return m.unknown()
    scope = new_scope(m, Kind.SCOPE, function.scope, code.names)
    if not _bind(m, function, given, scope):
        _note_mismatch(m, function, given, receiver)
    caller = None if m.here.frame.is_root else m.site
    frame = Frame(scope.unit, scope, caller, function, receiver, on_yield=on_yield)
    frame.arguments = dict(scope.attrs)
    m.frames.append(frame)
    saved = m.here.frame, m.here.node, m.here.path, m.here.grad_enabled
    m.here.frame = frame
    m.here.grad_enabled &= Trait.NO_GRAD not in function.traits
    m.here.active.append((code, receiver))
    if isinstance(code.body, ir.Block):
        m.execute(code.body)
        if m.here.exit is None:
            frame.results.append((m.here.path, NONE))
    else:
        frame.results.append((m.here.path, m.evaluate(code.body)))
    m.here.active.pop()
    m.here.frame, m.here.node, m.here.path = saved[:3]
    if Trait.NO_GRAD in function.traits:
        m.here.grad_enabled = saved[3]
    if m.here.exit is not Exit.PROCESS:
        m.here.exit = None
    if len(frame.results) == 1:
        return frame.results[0][1]
    return (
        join(((path - m.here.path, value) for path, value in frame.results), m.tick())
        or m.unknown()
    )


def _may_enter(m: Machine, code: ir.Code, receiver: Value | None) -> bool:
    if m.is_out_of_steps():
        return False
    if len(m.here.active) > _MAX_DEPTH:
        m.budget.cut_at = m.budget.cut_at or m.clock
        return False
    receivers = [earlier for running, earlier in m.here.active if running is code]
    if receiver is None:
        return len(receivers) < _MAX_RECURSION - 1
    return len(receivers) < _MAX_RECURSION and receiver not in receivers


def _bind(m: Machine, function: Function, given: Invocation, scope: Scope) -> bool:
    """Returns whether each parameter has a value, and each argument a parameter."""
    args, kwargs, is_filled = list(given.args), dict(given.kwargs), True
    for parameter in function.code.parameters:
        name, value = parameter.name, None
        if parameter.kind == "*":
            rest = heap.sequence(m, args, Kind.TUPLE)
            if given.open:
                heap.append(m, rest, m.unknown(), ())
            scope.attrs[name], args = rest, []
            continue
        if parameter.kind == "**":
            named = scope.attrs[name] = heap.mapping(m, kwargs)
            named.exact, named.tag = not given.open, Tag.KEYWORDS
            kwargs = {}
            continue
        if parameter.kind == "positional" and args:
            value = args.pop(0)
        value = value or kwargs.pop(name, None)
        scope.attrs[name] = value or _default(m, function.defaults.get(name), given)
        is_filled &= value is not None or parameter.default is not None
    return is_filled and not args and not kwargs


def _note_mismatch(
    m: Machine, function: Function, given: Invocation, receiver: Value | None
) -> None:
    """Only of a call that is written out, and whose function is surely the one that runs."""
    call = m.here.node
    classes = receiver.cls.mro if isinstance(receiver, Obj) and receiver.cls else ()
    if (
        isinstance(call, ir.Call)
        and [each for each, _ in given.written] == call.args != []
        and not any(each.stars for each in call.args)
        and function.members is None
        and all(map(is_ordinary, classes))
        and not any(each.names == ("*",) for each in m.here.frame.unit.outline.imports)
        and (reason := mismatch(function, given))
    ):
        m.emit(Crash(reason))


def is_ordinary(cls: Class) -> bool:
    """Whether nothing but its own methods and those of one base can answer a call."""
    return (
        cls.node is not None
        and not cls.node.decorators
        and [each.keyword for each in cls.node.bases] in ([], [None])
        and cls.attrs.keys().isdisjoint(("__new__", "__init_subclass__"))
        and (cls.instance_kind in _ORDINARY or cls.library_base == _DATA_MODULE)
    )


def _default(m: Machine, default: Value | None, call: Invocation) -> Value:
    may_be_given = call.open
    match call.unpacked if default is None else ():
        case [Obj(kind=Kind.DATA) as batch]:
            return heap.element(m, m.as_list(batch))
    if default is None or (may_be_given and default == NONE):
        given = m.unknown()
        given.origin = heap.origin_of_unpacked(m, call)
        return given
    # A count that is one by default is there to be raised.
    if may_be_given and default == Const(1):
        return m.data()
    return flag(m, default) if may_be_given and isinstance(default, Const) else default
