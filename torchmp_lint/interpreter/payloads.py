"""All that pickling some values would take along to another process."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..syntax import nodes as ir
from ..timeline.events import Payload, moves_to_cuda
from ..timeline.facts import Refusal, State, Tag, Trait
from ..timeline.path_conditions import compatible
from ..timeline.values import (
    PRIMITIVES,
    VAGUE,
    Bound,
    Choice,
    Class,
    External,
    Function,
    Kind,
    Method,
    Obj,
    Refused,
    Scope,
    Value,
    alternatives,
    has_method,
    narrow,
    objects,
    options,
)
from . import pickle_hooks
from .heap import left_on_cpu
from .machine import Machine

NEVER_PICKLED = (
    Kind.THREAD_LOCK,
    Kind.THREAD_QUEUE,
    Kind.FILE,
    Kind.ITERATOR,
    Kind.THREAD,
    Kind.POOL,
    Kind.THREAD_POOL,
    Kind.MANAGER,
)
_NOT_LOOKED_INTO = (Kind.MODULE, Kind.SCOPE, Kind.TASK, Kind.REMOTE)
_RECURSION = Refusal(
    "an object whose `__getattr__` recurses before its attributes are restored",
    "have `__getattr__` raise AttributeError for names that begin with `__`.",
)
_REPLACED = Refusal(
    "a function whose name now stands for its decorator's wrapper",
    "keep the plain function under a name of its own, and send that.",
    goes_by_value=True,
)
_MAX_BACKENDS = 3
"""A program may choose among so many modules. More are the members of one."""


def payload(m: Machine, values: Iterable[Value]) -> Payload:
    found = Payload()
    seen: set[Value] = set()
    values = list(values)
    found.unpicklable += _modules_among(m, values, None)
    dropped = _gather(m, found, seen, [(value, False) for value in values])
    # A fork still takes along what pickling drops, but that exports no CUDA handle.
    while dropped:
        exported = dict(found.on_cuda)
        dropped = _gather(m, found, seen, [(value, True) for value in dropped])
        found.on_cuda = exported
    return found


def _gather(
    m: Machine, found: Payload, seen: set[Value], pending: list[tuple[Value, bool]]
) -> list[Value]:
    """Each flag says that something on the way decides for itself how it is pickled.

    Returns what a `__getstate__` drops, which is left out.
    """
    viewed: list[Obj] = []
    on_cpu: list[Obj] = []
    dropped: list[Value] = []
    while pending or viewed:
        # A view takes its storage along, but not that tensor's graph.
        only_storage = not pending
        value, custom = pending.pop() if pending else (viewed.pop(), False)
        if value in seen:
            continue
        if only_storage and isinstance(value, Obj):
            seen.add(value)
            _add_object(m, found, value, custom)
            continue
        seen.add(value)
        inner: Iterable[Value] = ()
        if isinstance(value, Choice):
            inner = alternatives(narrow(value, m.here.path))
            on_cpu += left_on_cpu(m, value)
        elif isinstance(value, Bound | Method):
            inner = [value.receiver]
            if isinstance(value, Bound) and _is_misnamed(value) and not custom:
                found.misnamed.append(value.function)
        elif isinstance(value, Function | Class):
            found.definitions.append(value)
            if value.is_local and not custom:
                found.unpicklable.append(value)
            elif isinstance(value, Class) and not custom:
                _add_refusals(m, found, value)
            elif isinstance(value, Function) and not custom and _has_lost_its_name(value):
                found.unpicklable.append(Refused(_REPLACED, value.site, value.path))
            inner = _captured(value)
        elif isinstance(value, Obj) and value.kind not in _NOT_LOOKED_INTO:
            _add_object(m, found, value, custom)
            if not custom:
                _add_refusals(m, found, value)
            found.non_leaves += [value] if value.kind is Kind.TENSOR and value.graph else []
            inner = _contents(value)
            viewed += sorted(value.aliases or (), key=lambda each: each.born) * (
                value.tag is not Tag.ARRAY
            )
            custom = custom or pickle_hooks.pickles_itself(value)
            if not custom and value.namespace_of is None:
                found.unpicklable += _modules_among(m, _surely_held(value), value)
            if custom and (omitted := list(pickle_hooks.left_out(value))):
                dropped += omitted
                inner = [each for each in inner if each not in omitted]
        if custom and (value in found.serialised or pickle_hooks.serialises(value)):
            found.serialised.update(inner := list(inner))
        pending += [(each, custom) for each in inner]
    for each in (storage for tensor in on_cpu for storage in (tensor, *(tensor.aliases or ()))):
        found.on_cuda.pop(each, None)
    return dropped


def _has_lost_its_name(function: Function) -> bool:
    """Whether a decorator of the project's has put a wrapper in its place in the module."""
    definition, scope = function.site.statement, function.scope
    if not (isinstance(definition, ir.FunctionDef) and definition.decorators):
        return False
    if function.members is not None:
        return False  # It may have been given a name by which pickle does find it.
    named = scope.attrs.get(function.code.name)
    is_wrapper = isinstance(named, Function) and any(
        each.statement is definition for each in named.site.stack()[:-1]
    )
    return is_wrapper and scope.parent is None and definition.code is function.code


def _is_misnamed(method: Bound) -> bool:
    """A private one, or a decorator's wrapper that has not taken the name of what it wraps."""
    function, name = method.function, method.function.code.name
    if (cls := function.owner) is None or has_method(method.receiver, "__getattr__"):
        return False
    is_private = name.startswith("__") and not name.endswith("__")
    is_renamed = function.members is not None or Trait.OTHER_SIGNATURE in function.traits
    return is_private or (function.is_local and not is_renamed and cls.find(name) is None)


def _add_object(m: Machine, found: Payload, value: Obj, custom: bool) -> None:
    found.objects.append(value)
    spent = State.STARTED in value.state or value.tag is Tag.GENERATOR
    if (spent or value.kind in NEVER_PICKLED) and not custom:
        found.unpicklable.append(value)
    elif value.kind is Kind.UNKNOWN or State.WRAPPED in value.state:
        found.unknown.append(value)
    if State.HANDED_OVER not in value.state and has_memory(value):
        for moved in moves_to_cuda(value.state.get(State.DEVICE), m.here.path):
            found.on_cuda.setdefault(value, moved)


def _add_refusals(m: Machine, found: Payload, value: Obj) -> None:
    marked = alternatives(m.state(value, State.REFUSED))
    found.unpicklable += [each for each in marked if isinstance(each, Refused)]
    if pickle_hooks.recurses(value):
        found.unpicklable.append(Refused(_RECURSION, value.site, value.path))
    if value.kind in PRIMITIVES and value.tag not in (Tag.PROXY, Tag.FILE_LOCK):
        found.primitives.append(value)


def _surely_held(value: Obj) -> list[Value]:
    """A container that a loop has filled may have been filtered by type."""
    entries = value.items.values() if value.exact else ()
    return [*value.attrs.values(), *entries, *(value.held if value.kind is Kind.PARTIAL else ())]


def _modules_among(m: Machine, values: list[Value], holder: Obj | None) -> Iterator[Refused]:
    """And streams. No line makes them, so they are shown where their holder is made."""
    for value in (each for each in values if isinstance(each, External | Scope | Choice)):
        among = alternatives(value)
        if len(among) > _MAX_BACKENDS or any(isinstance(each, Class | Function) for each in among):
            continue  # It is picked among a module's members, and will be none of its imports.
        for condition, each in options(value):
            refusal = each.refusal if isinstance(each, External) else None
            if isinstance(each, Scope) and each.kind is Kind.MODULE:
                refusal = Refusal.of_module(Path(each.folder or each.unit.path).stem)
            if refusal and compatible(condition, m.here.path):
                yield Refused(refusal, holder.site if holder else m.site, condition)


def has_memory(value: Obj) -> bool:
    """False for a model whose tensors, if it has any, are all in parts that are known."""
    if value.tag is not Tag.COMPOSITE or value.aliases:
        return True
    members = (each for v in (*value.attrs.values(), *value.items.values()) for each in objects(v))
    return any(each.kind is Kind.UNKNOWN and each.owner and not each.member_of for each in members)


def _contents(value: Obj) -> Iterator[Value]:
    if value.kind in VAGUE:
        # Attributes that were only ever read off it are guesses, not contents.
        stored = [*value.attrs.values(), *value.items.values()]
        yield from (v for v in stored if not isinstance(v, Obj) or v.member_of is None)
    elif value.tag is not Tag.BATCHES:  # A loader's iterator keeps no batch that it has given out.
        yield from value.attrs.values()
        yield from value.items.values()
    for held in value.held:
        read = [e for e in objects(held) if _is_only_read(e) and value.kind is not Kind.PARTIAL]
        yield from (entry for each in read for entry in each.items.values())
        yield from (each for each in alternatives(held) if each not in read) if read else [held]
    if value.cls is not None:
        yield value.cls


def _is_only_read(given: Obj) -> bool:
    """A library's class keeps what a generator, a view or the like has to give, and not that."""
    return given.is_used_up or given.is_dict_view


def _captured(definition: Function | Class) -> list[Value]:
    """The values of enclosing calls that a local function or class uses."""
    if not definition.is_local:
        return []
    if isinstance(definition, Class):
        members = (each for value in definition.attrs.values() for each in alternatives(value))
        return [
            value for each in members if isinstance(each, Function) for value in _captured(each)
        ]
    used = ir.names_in(definition.code)
    found = list(definition.defaults.values())
    scope = definition.scope
    while scope.parent is not None:
        found += [scope.attrs[name] for name in sorted(used) if name in scope.attrs]
        scope = scope.parent
    return found
