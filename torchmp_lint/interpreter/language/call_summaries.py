"""In a large program, stands in for the calls that cannot launch, synchronise or share.

A call can if its function's text leads to an essential call, or if it is handed the means: an
object that links processes, or code that leads to an essential call.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...index.modules import Unit
from ...syntax.outline import Definition, calls_in
from ...timeline.events import Unfollowed
from ...timeline.facts import State, Tag
from ...timeline.values import (
    PRIMITIVES,
    Bound,
    Class,
    Flag,
    Function,
    Kind,
    Obj,
    Scope,
    Value,
    alternatives,
    is_plain,
    is_section,
    objects,
)
from .. import budget, dataflow
from ..heap import leaves, storages_in
from ..machine import Machine

_LAUNCHED = frozenset({Kind.PROCESS, Kind.POOL, Kind.LOADER})
_CHOSEN = _LAUNCHED | {Kind.DATASET}
_LINKS = frozenset(
    {*PRIMITIVES, *_LAUNCHED, Kind.PIPE, Kind.PROXY, Kind.TASK}
    | {Kind.REPLICA, Kind.SAMPLER, Kind.ACCELERATOR, Kind.METRIC}
)
_CLASS_PATH = re.compile(r"(?:\w+\.)+[A-Z]\w*")
_LOADER_HOOK = re.compile(r"_(?:data)?loader$")
_MOVE = re.compile(r"(?:^|_)(?:to|cpu|device)$")
_RETURNED = re.compile(r"\breturn ([\w, ]+)$", re.MULTILINE)
_LOOK_DEPTH = 2
_SHORT_BODY = 300
"""In characters. Following such a function costs about as much as summarising it."""

_Method = tuple[Function, Class | None]
"""A function, with the class of its receiver."""


@dataclass
class _Verdicts:
    essential_calls: dict[Unit, frozenset[str]] = field(default_factory=dict)
    is_essential: dict[_Method, bool] = field(default_factory=dict)
    is_essential_to_rank: dict[_Method, bool] = field(default_factory=dict)


def may_summarise(
    m: Machine, function: Function, receiver: Value | None, values: Sequence[Value]
) -> bool:
    definition = _definition(function) if m.summarises(function.scope.unit) else None
    return (
        # What a closure works on is not among its arguments.
        definition is not None
        and definition.end - definition.body > _SHORT_BODY
        and not _is_essential(m, (function, receiver.cls if isinstance(receiver, Obj) else None))
        and (_is_left_to_package(m, function) or not _holds_means(m, values, _called(function)))
        and not _keeps_model(m, function, values)
        and not _builds_for_workers(m, function, receiver)
        and (receiver is not None or not classes_named(values))
        and not _returns_configuration(function, definition, values)
        and not is_move(m, function)
    )


def is_move(m: Machine, function: Function) -> bool:
    """To leave out a move back to the CPU would leave things on the GPU that are not there."""
    return bool(_MOVE.search(function.code.name)) and not m.is_large(function.scope.unit)


def classes_named(values: Sequence[Value]) -> list[str]:
    """By settings among these, or in sections among these. The call may build such a class."""
    found = []
    for value in values:
        held: Iterable[Value] = (value,)
        if isinstance(value, Obj) and value.tag is Tag.CONFIGURATION:
            held = value.items.values()
        for each in held:
            if isinstance(each, Flag) and each.lines and _CLASS_PATH.fullmatch(str(each.default)):
                found.append(each.default)
    return found


def _is_left_to_package(m: Machine, function: Function) -> bool:
    """With no worker to be seen on the other side, a library's queues and locks tell nothing."""
    process = m.here.process
    return (
        m.steps > budget.LARGE_LAUNCHES_UNTIL
        and m.is_large(function.scope.unit)
        and not m.is_large(m.entry)
        and process is m.main
        and process.group is None
        and not any(each.resolved for each in process.children)
    )


def _keeps_model(m: Machine, function: Function, values: Sequence[Value]) -> bool:
    """A trainer's constructor, without which all that it later does to the model would be lost."""
    is_model = [bool(objects(each, Kind.MODEL)) for each in values]
    is_trainer = function.code.name == "__init__" and any(is_model) and not is_model[0]
    return is_trainer and not m.is_large(function.scope.unit)


def _builds_for_workers(m: Machine, function: Function, receiver: Value | None) -> bool:
    """What a dataset or a data module keeps is what workers get, however late it is made."""
    made = objects(receiver) if function.code.name == "__init__" else []
    if m.is_large(function.scope.unit):
        return any(_is_data_module(each) and not m.is_large(each.site.unit) for each in made)
    return any(each.kind is Kind.DATASET or _is_data_module(each) for each in made)


def _is_data_module(instance: Obj) -> bool:
    classes = instance.cls.mro if instance.cls else ()
    return any(_LOADER_HOOK.search(str(name)) for each in classes for name in each.attrs)


def _returns_configuration(
    function: Function, definition: Definition, values: Sequence[Value]
) -> bool:
    """As `cfg, model = load(cfg, model)` does, after which no setting would be known."""
    sections = [n for n, each in enumerate(values) if is_section(each)]
    text = function.scope.unit.outline.text
    returned = _RETURNED.findall(text, definition.body, definition.end) if sections else ()
    names = {name.strip() for each in returned for name in each.split(",")}
    parameters = function.code.parameters if names else ()
    return any(each.name in names for n, each in enumerate(parameters) if n in sections)


def stand_in(
    m: Machine, function: Function, receiver: Value | None, values: Sequence[Value]
) -> Value:
    """For a call that is not followed: its result is unknown, as is all that it sets on `self`."""
    m.emit(Unfollowed(storages_in(m, values), function=function, values=values))
    if isinstance(receiver, Obj) and (definition := _definition(function)) is not None:
        m.store.update(receiver, exact=False)
        for name in function.scope.unit.outline.assigned_in(definition):
            if all(map(is_plain, alternatives(receiver.attrs.get(name)))):
                m.store.set(receiver, receiver.attrs, name, m.unknown())
    return dataflow.derived(m, values, Kind.UNKNOWN)


def _definition(function: Function) -> Definition | None:
    return function.scope.unit.outline.function_at(function.code.start)


def _called(function: Function) -> frozenset[str]:
    outline, code = function.scope.unit.outline, function.code
    if (definition := outline.definition_at(code.start)) is not None:
        return outline.calls(definition)
    return calls_in(outline.text[code.start : code.end])


def _is_essential(m: Machine, start: _Method) -> bool:
    notes = m.notes(_Verdicts)
    verdicts = notes.is_essential_to_rank if m.here.process.group else notes.is_essential
    if start in verdicts:
        return verdicts[start]
    found, seen = [start], {start}
    for each in found:
        if each not in verdicts and _makes_essential_call(m, each[0]):
            verdicts[each] = True
        if verdicts.get(each):
            verdicts[start] = True
            return True
        for callee in () if each in verdicts else _callees(*each):
            if callee not in seen:
                seen.add(callee)
                found.append(callee)
    verdicts.update(dict.fromkeys(found, False))
    return False


def _makes_essential_call(m: Machine, function: Function) -> bool:
    """A launch must not be missed, so for that the index's looser search by names counts too."""
    unit, definition = function.scope.unit, _definition(function)
    calls = m.notes(_Verdicts).essential_calls
    if unit not in calls:
        calls[unit] = m.index.gate.calls | m.library.essential_calls(unit.outline.code)
    if not calls[unit].isdisjoint(_called(function)) or _names_launcher(m, function):
        return True
    m.imports.searched.add(unit.path)
    searches = [m.index.launch_callers]
    if m.here.process.group is not None:
        searches.append(m.index.callers(m.library.collective_calls))
    return definition is not None and any(
        each.includes(unit.path, definition, if_likely=m.is_large(unit)) for each in searches
    )


def _names_launcher(m: Machine, function: Function) -> bool:
    """As one does that chooses a class or a maker of loaders, or that uses a global loader."""
    definition = _definition(function)
    words = function.scope.unit.outline.words(definition) if definition else frozenset()
    named = [function.scope.attrs[word] for word in function.scope.attrs.keys() & words]
    makers = (_called(each) for each in named if isinstance(each, Function))
    return not all(map(m.index.gate.calls.isdisjoint, (words, *makers))) or any(
        each.instance_kind in _CHOSEN if isinstance(each, Class) else each.kind in _LAUNCHED
        for each in leaves(m, named, 1)
    )


def _callees(function: Function, cls: Class | None) -> Iterator[_Method]:
    """What the names that it calls mean in the scopes around it, and as its receiver's methods."""
    for name in sorted(_called(function)):
        scope = function.scope.home_of(name)
        for each in alternatives(scope.attrs.get(name)):
            if isinstance(each, Function):
                # A decorator's wrapper hands its receiver on to the method that it wraps.
                yield each, cls if scope.parent is not None else None
            elif isinstance(each, Class) and isinstance(init := each.find("__init__"), Function):
                yield init, each
        for holder in cls.mro if cls else ():
            if isinstance(method := holder.attrs.get(name), Function):
                yield method, cls


def _holds_means(m: Machine, values: Sequence[Value], called: frozenset[str]) -> bool:
    level = [each for value in values for each in alternatives(value)]
    seen: set[Value] = set()
    classes: set[Class | None] = {None}
    for _ in range(_LOOK_DEPTH):
        held: list[Value] = []
        for value in level:
            if isinstance(value, Obj):
                if value in seen:
                    continue
                seen.add(value)
                if _is_link(value):
                    return True
                if not isinstance(value, Scope | Class):
                    held += (*value.attrs.values(), *value.items.values(), *(value.aliases or ()))
                    if value.cls in classes:
                        continue
                    classes.add(value.cls)
            elif isinstance(value, Bound):
                held.append(value.receiver)
            elif not isinstance(value, Function):
                continue
            if any(_is_essential(m, each) for each in _code_in(value, called)):
                return True
        level = [each for value in held for each in alternatives(value)]
    return any(_is_link(each) for each in level if isinstance(each, Obj))


def _is_link(value: Obj) -> bool:
    return value.kind in _LINKS or State.SHARED in value.state or stands_for_loader(value)


def stands_for_loader(value: Obj) -> bool:
    """As a generator does that is to go through one."""
    if value.kind is Kind.ITERATOR:
        return any(objects(each, Kind.LOADER) for each in value.held)
    return value.kind is Kind.LOADER


def _code_in(value: Value, called: frozenset[str]) -> Iterator[_Method]:
    """What a function that calls these names may run of a value that it is given."""
    if isinstance(value, Function):
        yield value, None
    elif isinstance(value, Bound):
        yield value.function, value.receiver.cls if isinstance(value.receiver, Obj) else None
    elif isinstance(value, Obj) and (cls := value if isinstance(value, Class) else value.cls):
        names = {*called, "__init__"} if cls is value else called
        for holder in cls.mro:
            methods = (holder.attrs[name] for name in holder.attrs.keys() & names)
            yield from ((each, cls) for each in methods if isinstance(each, Function))
