"""Functions that a command line calls: those of click, typer, fire and absl."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

from ...interpreter.branching import on_each, one_of
from ...interpreter.heap import entries
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.symbols import flag
from ...timeline.events import Setting
from ...timeline.facts import LibraryGlobal, Reach, Trait
from ...timeline.values import NONE, Bound, Class, Const, Function, Kind, Obj, Value, known
from ..configuration import command_lines
from ..registry import ANY_METHOD, function, member, method
from ..tables.calls import Meaning

_CALLBACK = "callback"
_CONTEXT = "click.Context"
_CURRENT = LibraryGlobal("click.get_current_context")
_TYPER_FILE = re.compile(r"\bFile(?:Text|Binary)(?:Read|Write)?\b")
_MAX_DEPTH = 4


def flags_for(m: Machine, target: Function, *, is_bound: bool = False) -> Invocation:
    """The call in which each parameter is a flag."""
    named = [p.name for p in target.code.parameters if p.kind in ("positional", "keyword")]
    call = Invocation(open=len(named) < len(target.code.parameters))
    for name in named[is_bound:]:
        default = target.defaults.get(name)
        call.kwargs[name] = command_lines.for_parameter(m, name, default) or (
            flag(m, default) if isinstance(default, Const) else default or m.unknown()
        )
    for each in target.code.parameters:
        if each.annotation and _TYPER_FILE.search(target.site.unit.text(each.annotation)):
            call.kwargs[each.name] = m.new(Kind.FILE, "builtins.open")
    if any(each.kind == "**" for each in target.code.parameters):
        # Click's options that no parameter names.
        call.kwargs |= {name: each for name, each in target.defaults.items() if name not in named}
    return call


def _run(m: Machine, target: Value, depth: int = 0) -> Value:
    if isinstance(target, Function):
        first = _passed_to(m, target)
        return m.invoke(target, flags_for(m, target, is_bound=bool(first)).with_args(first))
    if isinstance(target, Bound):
        return m.invoke(target, flags_for(m, target.function, is_bound=True))
    if not isinstance(target, Obj) or depth > _MAX_DEPTH:
        return m.data()
    if target.kind is not Kind.COMMAND:
        return m.call(target)
    on_each(m, target.attrs.get(_CALLBACK, NONE), lambda each: _run(m, each, depth + 1))
    _one_of(m, [each for _, each in entries(m, target)], lambda each: _run(m, each, depth + 1))
    return m.data()


def _passed_to(m: Machine, target: Function) -> list[Value]:
    if Trait.TAKES_CONTEXT_OBJECT in target.traits:
        return [m.attribute(_context(m), "obj")]
    return [_context(m)] if Trait.TAKES_CONTEXT in target.traits else []


def _context(m: Machine) -> Value:
    """One stands for those of a group and of its subcommand, which inherits `obj`."""
    if m.setting(_CURRENT) is None:
        m.configure(_CURRENT, m.new(Kind.UNKNOWN, _CONTEXT))
    return m.setting(_CURRENT) or m.unknown()


@function(Meaning.CLICK_PASS)
def _pass(m: Machine, call: Invocation) -> Value | None:
    trait = Trait.TAKES_CONTEXT if call.last_name == "pass_context" else Trait.TAKES_CONTEXT_OBJECT
    if isinstance(target := call.get(0), Function):
        m.store.update(target, traits=target.traits | {trait, Trait.OTHER_SIGNATURE})
    return target


@member(_CONTEXT, "ensure_object")
def _ensure_object(m: Machine, context: Obj, call: Invocation) -> Value:
    if "obj" not in context.attrs:
        m.set_attribute(context, "obj", m.call(call.get(0, "object_type") or NONE))
    return m.attribute(context, "obj")


def _one_of(m: Machine, commands: Sequence[Value], run: Callable[[Value], Value]) -> None:
    """One run of the program takes one subcommand."""
    one_of(m, [partial(on_each, m, each, run) for each in commands])


def _add(m: Machine, group: Obj, command: Value) -> None:
    m.store.set(group, group.items, len(group.items), command)


@function(Meaning.RUN_MAIN)
def _run_main(m: Machine, call: Invocation) -> Value:
    return on_each(m, call.get(0, "main", "function") or NONE, lambda each: _run(m, each))


@function(Meaning.CLICK_COMMAND)
def _click_command(m: Machine, call: Invocation) -> Value:
    return _decorator(m, call, None)


@function(Meaning.COMMAND_GROUP)
def _group(m: Machine, call: Invocation) -> Value:
    return m.new(Kind.COMMAND, call.name)


def _decorator(m: Machine, call: Invocation, group: Obj | None) -> Value:
    """It may be applied with or without arguments of its own."""
    decorator = m.new(Kind.COMMAND_DECORATOR, call.last_name)
    decorator.held = [group] if group else []
    given = call.get(0)
    return m.call(decorator, given) if isinstance(given, Function) else decorator


@method(Kind.COMMAND, "command group callback")
def _subcommand(m: Machine, group: Obj, call: Invocation) -> Value:
    return _decorator(m, call, group)


@method(Kind.COMMAND_DECORATOR, "__call__")
def _decorate(m: Machine, decorator: Obj, call: Invocation) -> Value:
    command = call.get(0) or m.unknown()
    group = next((each for each in decorator.held if isinstance(each, Obj)), None)
    # Typer leaves the function as it is, and click puts a command in its place.
    if group is None or not group.maker.startswith("typer."):
        function, command = command, m.new(Kind.COMMAND, "click.Command")
        command.attrs[_CALLBACK] = function
    if group is not None and decorator.maker == _CALLBACK:
        m.store.set(group, group.attrs, _CALLBACK, command)
    elif group is not None:
        _add(m, group, command)
    return command


@method(Kind.COMMAND, "add_command add_typer")
def _add_command(m: Machine, group: Obj, call: Invocation) -> None:
    _add(m, group, call.get(0, "cmd", "typer_instance") or NONE)


@method(Kind.COMMAND, "__call__ main")
def _run_command(m: Machine, command: Obj, call: Invocation) -> Value:
    m.emit(Setting(_CONTEXT, Reach.LIBRARY))
    if (shared := call.get(None, "obj")) is not None:
        m.set_attribute(_context(m), "obj", shared)
    return _run(m, command)


@method(Kind.COMMAND, ANY_METHOD)
def _any_method(m: Machine, command: Obj, call: Invocation) -> Value:
    return m.data()


@function(Meaning.TYPER_OPTION)
def _typer_option(m: Machine, call: Invocation) -> Value:
    default = call.get(0, "default")
    return m.data() if known(default) is ... else flag(m, default)


@function(Meaning.FIRE)
def _fire(m: Machine, call: Invocation) -> Value:
    if (component := call.get(0, "component")) is not None:
        return on_each(m, component, lambda each: _expose(m, each, 0))
    module = m.here.frame.scope.module
    own = [
        value
        for name, value in module.attrs.items()
        if isinstance(value, Function) and value.scope is module and _is_public(name)
    ]
    _one_of(m, [each for each in own if each is not m.here.frame.function], partial(_run, m))
    return m.data()


def _expose(m: Machine, component: Value, depth: int) -> Value:
    """Fire makes a command of each of a dictionary's values, and of an object's methods."""
    if isinstance(component, Class):
        initialiser = component.find("__init__")
        given = (
            flags_for(m, initialiser, is_bound=True) if isinstance(initialiser, Function) else None
        )
        component = m.invoke(component, given or Invocation(open=True))
    if not isinstance(component, Obj) or depth > _MAX_DEPTH:
        return _run(m, component)
    if component.cls is not None:
        members = {n: v for cls in reversed(component.cls.mro) for n, v in cls.attrs.items()}
        commands: list[Value] = [
            Bound(member, component)
            for name, member in members.items()
            if isinstance(member, Function) and not member.traits and _is_public(name)
        ]
    elif component.kind is Kind.DICT:
        commands = [each for _, each in entries(m, component)]
    else:
        return _run(m, component)
    _one_of(m, commands, lambda each: _expose(m, each, depth + 1))
    return m.data()


def _is_public(name: object) -> bool:
    return not str(name).startswith("_")
