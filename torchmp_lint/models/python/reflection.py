"""Builtins and standard helpers that work on objects and functions themselves."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from typing import Any

from ...interpreter import dataflow, ranking
from ...interpreter.branching import on_each
from ...interpreter.heap import entries, leaves, mapping
from ...interpreter.inheritance import changed
from ...interpreter.invocation import Invocation
from ...interpreter.language import classes, variables
from ...interpreter.machine import Machine
from ...interpreter.overwriting import may_overwrite
from ...interpreter.spreads import note_blind_store
from ...interpreter.symbols import chosen_by, flag, remembered
from ...syntax import nodes as ir
from ...timeline.facts import Item, Tag, Trait, Whole
from ...timeline.values import (
    NONE,
    SEQUENCES,
    VAGUE,
    Bound,
    Choice,
    Class,
    Const,
    External,
    Flag,
    Function,
    Kind,
    Obj,
    Scope,
    Value,
    alternatives,
    computed,
    is_plain,
    is_section,
    known,
    objects,
    surely_set,
)
from .. import refusals, unknown
from ..registry import function, member, method
from ..tables import unpicklable
from ..tables.calls import Meaning
from ..tables.names import TYPICAL_MEMBERS
from .type_tests import has_attribute

_NUMBER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "int": int,
    "float": float,
    "bool": bool,
    "min": min,
    "max": max,
    "abs": abs,
    "round": round,
}
_TRAITS = {
    "staticmethod": {Trait.STATIC_METHOD},
    "classmethod": {Trait.CLASS_METHOD},
    "property": {Trait.PROPERTY},
    "cached_property": {Trait.PROPERTY, Trait.KEPT},
    "singledispatch": {Trait.DISPATCHES},
}
_REGISTER = "functools.singledispatch.register"
_MAX_CHOICES = 2


@function(Meaning.SUPER)
def _super(m: Machine, call: Invocation) -> Value:
    owner = call.get(0) or (m.here.frame.function.owner if m.here.frame.function else None)
    receiver = call.get(1) or m.here.frame.receiver
    if not isinstance(owner, Class) or receiver is None:
        return m.unknown()
    proxy = m.new(Kind.SUPER)
    proxy.cls, proxy.held = owner, [receiver]
    return proxy


@function(Meaning.NEW)
def _new(m: Machine, call: Invocation) -> Value:
    """A class that is not known is taken for the one that was asked for."""

    def made(given: Value) -> Value:
        cls = given if isinstance(given, Class) else m.here.frame.receiver
        return classes.blank(m, cls) if isinstance(cls, Class) else m.unknown()

    return on_each(m, call.get(0) or NONE, made)


@function(Meaning.GETATTR)
def _getattr(m: Machine, call: Invocation) -> Value:
    owner, default = call.get(0) or m.unknown(), call.get(2)
    match owner, [node.value for node, _ in call.written]:
        case External(name="sys.modules"), [ir.Subscript(index=ir.Name(id="__name__")), *_]:
            owner = m.here.frame.scope.module

    def get(name: Value) -> Value:
        if not isinstance(m.presumed(name), str):
            if isinstance(owner, External) and owner.name in TYPICAL_MEMBERS:
                return m.attribute(owner, TYPICAL_MEMBERS[owner.name])
            if datasets := _datasets_of(owner):
                return m.any_of([*datasets, m.unknown()])
            layers = objects(owner, Kind.MODEL)
            return m.any_of(layer for model in layers for _, layer in entries(m, model))
        if default is not None and has_attribute(owner, known(name)) is False:
            return default
        if default is not None and isinstance(owner, Obj) and owner.tag is Tag.CONFIGURATION:
            return m.library.call_method(
                m, owner, Invocation([Const(known(name)), default], name="get")
            )
        found = chosen_by(m, name, m.attribute(owner, known(name)))
        return found if default is None else ranking.on_every_rank(m, found, default)

    return on_each(m, call.get(1) or NONE, get)


@function(Meaning.EVAL)
def _eval(m: Machine, call: Invocation) -> Value:
    """Only the name of a dataset's class is understood, as in `eval("datasets." + name)`."""
    name = m.presumed(call.get(0)) if len(call.values) == 1 else None
    if isinstance(name, str) and all(map(str.isidentifier, parts := name.split("."))):
        found = variables.look_up(m, parts[0])
        for part in parts[1:]:
            found = m.attribute(found, part) if isinstance(found, Scope) else NONE
        if isinstance(found, Class) and found.instance_kind is Kind.DATASET:
            return chosen_by(m, call.get(0), found)
    return unknown.call_outside(m, call, plain=True)


def _datasets_of(module: Value) -> list[Class]:
    """If it has no other classes. A setting then chooses one of these by its name."""
    members = (value for each in objects(module, Kind.MODULE) for value in each.attrs.values())
    found = [each for each in members if isinstance(each, Class)]
    if any(each.instance_kind not in (Kind.DATASET, Kind.LOADER) for each in found):
        return []
    bases = {base for each in found for base in each.mro[1:]}
    return [each for each in found if each not in bases]


@function(Meaning.DELATTR)
def _delattr(m: Machine, call: Invocation) -> None:
    for owner in objects(call.get(0)):
        m.store.set(owner, owner.attrs, known(call.get(1)), None)


@function(Meaning.SETATTR)
def _setattr(m: Machine, call: Invocation) -> None:
    if len(call.args) != 3:
        return
    owner, name, value = call.args
    if isinstance(name, Const) and isinstance(name.value, str):
        m.set_attribute(owner, name.value, value)
        return
    for each in objects(owner):
        m.store.update(each, exact=False)
        note_blind_store(m, each, each.attrs, value)
        is_global = each.kind in (Kind.MODULE, Kind.CLASS)
        if is_global or (each.at_import and m.here.process is not m.main):
            changed(m, each, Whole.PERHAPS)
        may_overwrite(m, each, each.attrs)
        # Any attribute may have been replaced, so none is certain any more.
        is_configured = any(isinstance(v, Flag) and v.lines for v in alternatives(value))
        for key, old in list(each.attrs.items()):
            if is_configured and isinstance(old, Const | Flag):
                m.store.set(each, each.attrs, key, Flag(known(old), m.tick(), is_estimate=True))
            elif isinstance(old, Const):
                m.store.set(each, each.attrs, key, Flag(old.value, m.tick()))
        # Code that copies attributes of any name onto a model from outside seldom means layers.
        is_building = any(receiver is each for _, receiver in m.here.active)
        is_new = all(part.born > each.born for part in objects(value))
        if each.kind is Kind.MODEL and (is_building or is_new):
            m.call_method(each, "append", value)


@function(Meaning.VARS)
def _vars(m: Machine, call: Invocation) -> Value:
    if is_section(section := call.get(0)):
        return section  # `EasyDict` keeps each entry as an attribute too.
    found = m.new(Kind.DICT)
    found.exact = False
    for owner in (
        [m.here.frame.scope.module] if call.last_name == "globals" else objects(call.get(0))
    ):
        found.items.update(owner.attrs)
        found.namespace_of = owner
    return found


@function(Meaning.NUMBER)
def _number(m: Machine, call: Invocation) -> Value:
    if call.last_name == "bool" and call.args and not objects(call.args[0], Kind.TENSOR):
        return call.args[0]
    if call.last_name == "int" and len(call.args) == 1:
        ranked = ranking.apply(m, "int", int, call.args)
        if ranked is not None:
            return ranked
    if call.last_name in ("min", "max") and (bounds := _bounds(m, call)):
        choices = [each for each in bounds if isinstance(each, Choice)]
        if 0 < len(choices) <= _MAX_CHOICES:
            others = [each for each in bounds if each is not choices[0]]
            return on_each(m, choices[0], lambda each: _number(m, call.with_args([each, *others])))
        if call.last_name == "min" and (cap := _lowest_count(bounds)):
            is_certain = isinstance(cap, Flag) or None not in map(known, bounds)
            return cap if is_certain else Flag(known(cap), m.tick())
        call = call.with_args(bounds)
    numbers = [known(each) for each in call.args]
    if numbers and None not in numbers and not call.kwargs:
        try:
            result = _NUMBER_FUNCTIONS[call.last_name](*numbers)
        except (TypeError, ValueError, OverflowError):
            return m.data()
        is_same = numbers == [result] and type(numbers[0]) is type(result)
        made = computed(result, call.args, m.tick())
        return call.args[0] if is_same else remembered(m, call.name, call.args, made)
    if len(call.args) == 1 and call.last_name in ("min", "max"):
        return m.any_of(
            [*leaves(m, [m.as_list(call.args[0])], 1), dataflow.compute(m, call.args, Kind.DATA)]
        )
    if call.last_name == "int" and len(call.args) == 1 and isinstance(call.args[0], Choice):
        return on_each(m, call.args[0], lambda each: _number(m, call.with_args([each])))
    is_converted = call.last_name not in ("abs", "min", "max")
    return surely_set(dataflow.compute(m, call.args, Kind.DATA, differentiable=not is_converted))


def _bounds(m: Machine, call: Invocation) -> list[Value]:
    """The plain values that `min` or `max` chooses among, if they are all written out."""
    given = call.args
    if len(given) == 1 and isinstance(listed := given[0], Obj) and listed.kind in SEQUENCES:
        given = [each for _, each in entries(m, listed)] if listed.exact else []
    are_plain = all(is_plain(each) for value in given for each in alternatives(value))
    return given if are_plain and len(given) > 1 and not (call.kwargs or call.open) else []


def _lowest_count(bounds: list[Value]) -> Value | None:
    """A bound of 0 or 1 decides the least of several counts, whatever the others are."""
    sure = [
        b for b in bounds if type(known(b)) is int and not (isinstance(b, Flag) and b.is_estimate)
    ]
    lowest = min(sure, key=known, default=None)
    return lowest if len(sure) < len(bounds) and known(lowest) in (0, 1) else None


@function(Meaning.PARTIAL)
def _partial(m: Machine, call: Invocation) -> Obj:
    partial = m.new(Kind.PARTIAL)
    partial.attrs["func"] = call.get(0) or m.unknown()
    partial.attrs["keywords"] = mapping(m, call.kwargs)
    partial.held, partial.exact = call.args[1:], not call.open
    return partial


@method(Kind.PARTIAL, "__call__")
def _call_partial(m: Machine, partial: Obj, call: Invocation) -> Value:
    keywords = {
        str(k): v for each in objects(partial.attrs["keywords"]) for k, v in each.items.items()
    }
    whole = Invocation(
        [*partial.held, *call.args], keywords | call.kwargs, call.open or not partial.exact
    )
    whole.written = call.written
    return m.invoke(partial.attrs["func"], whole)


@function(Meaning.FIRST_ARGUMENT)
def _first_argument(m: Machine, call: Invocation) -> Value:
    return call.get(0, "iterable") or m.new(Kind.DATA, call.name)


@function(Meaning.CAST)
def _cast(m: Machine, call: Invocation) -> Value:
    return call.get(1, "val") or m.unknown()


@function(Meaning.NULL_CONTEXT)
def _null_context(m: Machine, call: Invocation) -> Value:
    return m.new(Kind.DATA, call.name)


@function(Meaning.METHOD_KIND)
def _method_kind(m: Machine, call: Invocation) -> Value | None:
    for each in call.args[:1]:
        if isinstance(each, Function) and call.last_name in _TRAITS:
            m.store.update(each, traits=each.traits | _TRAITS[call.last_name])
            if (setter := call.get(1, "fset")) is not None:
                m.set_attribute(each, "fset", setter)
            if Trait.DISPATCHES in each.traits:
                m.set_attribute(each, "register", m.new(Kind.DATA, _REGISTER))
    return call.get(0)


@member(_REGISTER, "__call__")
def _register(m: Machine, register: Obj, call: Invocation) -> Value:
    """Given only a class, it gives a decorator."""
    given = [each for each in call.values if isinstance(each, Function)]
    m.store.update(register, held=[*register.held, *given])
    return given[0] if given else register


@function(Meaning.CACHE)
def _cache(m: Machine, call: Invocation) -> Value:
    cached = call.get(0)
    if isinstance(cached, Bound):
        wrapper = _partial(m, call)
        refusals.mark(m, wrapper, unpicklable.CACHE)
        return wrapper
    if not isinstance(cached, Function):
        return External(call.name)
    m.store.update(cached, traits=cached.traits | {Trait.CACHED})
    return cached


@function(Meaning.WRAPS)
def _wraps(m: Machine, call: Invocation) -> Value:
    decorator = m.new(Kind.WRAPS)
    decorator.held = call.args[:1]
    return decorator


@method(Kind.WRAPS, "__call__")
def _take_name(m: Machine, decorator: Obj, call: Invocation) -> Value | None:
    """The wrapper takes the wrapped function's name, and pickle finds it by that."""
    for wrapper, wrapped in product(alternatives(call.get(0)), decorator.held):
        if isinstance(wrapper, Function):
            m.store.update(wrapper, is_local=isinstance(wrapped, Function) and wrapped.is_local)
    return call.get(0)


@function(Meaning.UPDATE_WRAPPER)
def _update_wrapper(m: Machine, call: Invocation) -> Value:
    decorator = _wraps(m, Invocation([call.get(1, "wrapped") or NONE]))
    return m.call(decorator, call.get(0, "wrapper") or NONE)


@function(Meaning.DATACLASS)
def _dataclass(m: Machine, call: Invocation) -> Value:
    cls = call.get(0)
    if not isinstance(cls, Class):
        return External(call.name)
    nodes = [each.node for each in reversed(cls.mro) if each.node is not None]
    names = [name for node in nodes for name in node.fields]
    for each in reversed(cls.mro) if call.name.startswith("attr") else ():
        names += [str(k) for k, v in each.attrs.items() if getattr(v, "tag", None) is Tag.FIELD]
    m.store.update(cls, fields=list(dict.fromkeys(names)))
    return cls


@function(Meaning.FIELD)
def _field(m: Machine, call: Invocation) -> Value:
    field = m.new(Kind.DATA, tag=Tag.FIELD)
    field.attrs.update(call.kwargs.items())
    if call.args:
        field.attrs["default"] = call.args[0]
    if (factory := call.get(None, "factory")) is not None:
        field.attrs["default_factory"] = factory
    return field


@function(Meaning.FACTORY)
def _factory(m: Machine, call: Invocation) -> Value:
    if call.get(1, "takes_self") is not None:
        return m.unknown()
    return _field(m, Invocation(kwargs={"factory": call.get(0, "factory") or m.unknown()}))


@function(Meaning.NAMESPACE)
def _namespace(m: Machine, call: Invocation) -> Value:
    namespace = m.new(Kind.DATA, call.name)
    namespace.attrs.update(call.kwargs.items())
    namespace.exact = not call.open
    for node, value in call.written:
        for source in objects(value, *VAGUE) if node.stars == "**" else ():
            # Of a mapping that is not known, what the program has stored is a setting's default.
            stored = ((k.key, v) for k, v in entries(m, source) if isinstance(k, Item))
            namespace.attrs.update((k, flag(m, v)) for k, v in stored if not objects(v))
    return namespace


@function(Meaning.IMPORT_MODULE)
def _import_module(m: Machine, call: Invocation) -> Value:
    name, package = known(call.get(0, "name")), call.get(1, "package")
    if not isinstance(name, str):
        return m.unknown()
    if call.last_name == "__import__" and "." in name and call.get(3, "fromlist") is None:
        m.import_module(name)
        return chosen_by(m, call.get(0, "name"), m.import_module(name.partition(".")[0]))
    if name[1:2].isalpha() and name[0] == "." and isinstance(known(package), str):
        name = known(package) + name
    unit = m.here.frame.unit
    is_own = name[:1] == "." and any(unit.text(n.value) == "__package__" for n, _ in call.written)
    found = m.import_module(name) if name[:1].isalpha() or is_own else m.unknown()
    return chosen_by(m, call.get(0, "name"), found)
