"""Defining the project's own classes, and making instances of them."""

from __future__ import annotations

from msgspec.structs import replace

from ...syntax import nodes as ir
from ...timeline.facts import Tag
from ...timeline.values import (
    FALSE,
    Bound,
    Class,
    Const,
    External,
    Function,
    Kind,
    Method,
    Obj,
    Table,
    Value,
    alternatives,
    known,
)
from ..branching import on_each
from ..invocation import Invocation
from ..machine import Machine
from ..symbols import flag
from .functions import new_scope

_NEUTRAL_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol")


def define(m: Machine, node: ir.ClassDef) -> Class:
    bases = [
        (argument, base)
        for argument in node.bases
        if argument.keyword is None
        for base in alternatives(m.evaluate(argument.value))[:1]
    ]
    m.here.node = node
    cls = m.make(Class, Kind.CLASS)
    cls.name = node.name
    cls.node, cls.is_local = node, m.here.frame.function is not None
    inherited = [each for _, base in bases if isinstance(base, Class) for each in base.mro]
    # Keeping the last of each gives C3's order for all but contrived hierarchies.
    cls.mro = [cls, *reversed(dict.fromkeys(reversed(inherited)))]
    for argument, base in bases:
        _inherit(m, cls, base, argument)
    outer = m.here.frame.scope
    m.here.frame.scope = body = new_scope(m, Kind.CLASS, outer, ir.Names())
    m.execute(node.body)
    m.here.frame.scope, m.here.frame.statement = outer, node
    cls.attrs.update(body.attrs)
    for member in cls.attrs.values():
        for function in alternatives(member):
            if isinstance(function, Function) and function.owner is None:
                m.store.update(function, owner=cls)
    if cls.instance_kind is Kind.UNKNOWN and cls.find("forward") is not None:
        cls.instance_kind = Kind.MODEL
    if cls.library_base == External("typing.NamedTuple"):
        cls.fields, cls.instance_kind = node.fields, Kind.TUPLE
    if isinstance(hook := cls.find("__init_subclass__", after=cls), Function):
        given = {each.keyword: m.evaluate(each.value) for each in node.bases if each.keyword}
        given.pop("metaclass", None)
        m.here.node = node
        m.invoke(Bound(hook, cls), Invocation(kwargs=given))
    return cls


def _inherit(m: Machine, cls: Class, base: Value, argument: ir.Argument) -> None:
    if cls.instance_kind not in (Kind.INSTANCE, Kind.UNKNOWN, Kind.DATA):
        return
    if isinstance(base, Class):
        cls.fields = cls.fields or base.fields
        if base.instance_kind is not Kind.INSTANCE:
            cls.instance_kind, cls.library_base = base.instance_kind, base.library_base
            cls.base_site = base.base_site
    elif not isinstance(base, External):
        cls.instance_kind = Kind.UNKNOWN
    elif base.name not in _NEUTRAL_BASES:
        cls.library_base, cls.base_site = base, m.site.at(argument.value)
        cls.instance_kind = m.library.instance_kind(base)


def instantiate(m: Machine, cls: Class, call: Invocation) -> Value:
    if cls.instance_kind is Kind.INSTANCE and isinstance(own := cls.find("__new__"), Function):
        made = m.invoke(Bound(own, cls), call)
        return on_each(m, made, lambda each: _initialised(m, cls, each, call))
    made = blank(m, cls)
    if (base := cls.library_base) is not None:
        m.library.special(m, made, "__new__", replace(call, context=base.context))
    return _initialised(m, cls, made, call)


def blank(m: Machine, cls: Class) -> Obj:
    """What `object.__new__` makes."""
    made = m.new(cls.instance_kind, cls.library_base.name if cls.library_base else "")
    made.cls = cls
    return made


def _initialised(m: Machine, asked: Class, made: Value, call: Invocation) -> Value:
    """A class's own `__new__` may give something else, which is left as it is."""
    if not isinstance(made, Obj) or (cls := made.cls) is None or asked not in cls.mro:
        return made
    if cls.fields is not None and cls.find("__init__") is None:
        _fill_fields(m, made, cls.fields, call)
    elif cls.find("__init__") is not None:
        m.invoke(m.attribute(made, "__init__"), call)
    else:
        m.invoke(Method(made, "__init__"), call)
    return made


def _fill_fields(m: Machine, made: Obj, fields: list[str], call: Invocation) -> None:
    assert made.cls is not None
    if made.kind is Kind.UNKNOWN and made.cls.library_base is not None:
        # A library's dataclass has fields too, which are not listed.
        inherited = {name: value for name, value in call.kwargs.items() if name not in fields}
        m.invoke(Method(made, "__init__"), Invocation(kwargs=inherited, open=call.open))
        made.attrs.update(inherited.items())
        call = call.with_args([])  # Those come first.
    options = {name: field_options(made.cls, name) for name in fields}
    parameters = [name for name in fields if options[name].get("init") != FALSE]
    for position, name in enumerate(fields):
        # attrs drops the underscore of a private field's parameter.
        bare = name if name.lstrip("_") in fields else name.lstrip("_")
        keyword = known(options[name].get("alias")) or bare
        given = call.get(parameters.index(name), name, keyword) if name in parameters else None
        value = given or field_default(m, made.cls.find(name), call.open)
        if (convert := options[name].get("converter")) is not None:
            value = m.call(convert, value)
        made.attrs[name] = value
        if made.kind is Kind.TUPLE:
            made.items[position] = value
    for hook in filter(made.cls.find, ("__post_init__", "__attrs_post_init__")):
        m.call_method(made, hook)


def field_options(cls: Class, name: str) -> Table:
    """The keywords of the `field(...)` that declares it, if one does."""
    declared = cls.find(name)
    return declared.attrs if isinstance(declared, Obj) and declared.tag is Tag.FIELD else {}


def field_default(m: Machine, declared: Value | None, may_be_given: bool) -> Value:
    while isinstance(declared, Obj) and declared.tag is Tag.FIELD:
        factory = declared.attrs.get("default_factory")
        declared = m.call(factory) if factory else declared.attrs.get("default")
    if may_be_given and isinstance(declared, Const):
        return flag(m, declared)
    return declared or m.unknown()
