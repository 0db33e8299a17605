"""Defining the project's own classes, and making instances of them."""

from __future__ import annotations

from ...knowledge.calls import Meaning, meaning_of
from ...knowledge.names import is_plain
from ...lowering import nodes as ir
from ..library import processes
from ..library.flags import flag
from ..machine import Invocation, Machine
from ..values import Class, Const, External, Function, Kind, Method, Obj, Value, alternatives
from .functions import new_scope

_KINDS = {
    Meaning.LAYER: Kind.MODEL,
    Meaning.MODULE_LIST: Kind.MODEL,
    Meaning.READY_MODEL: Kind.MODEL,
    Meaning.OPTIMIZER: Kind.OPTIMIZER,
    Meaning.PROCESS: Kind.PROCESS,
    Meaning.POOL: Kind.POOL,
    Meaning.EXECUTOR: Kind.POOL,
    Meaning.THREAD: Kind.THREAD,
    Meaning.LOADER: Kind.LOADER,
    Meaning.DATASET_WRAPPER: Kind.DATASET,
}
_DATASETS = ("torch.utils.data.Dataset", "torch.utils.data.IterableDataset", "torchvision.datasets")
_NEUTRAL_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol")


def define(m: Machine, node: ir.ClassDef) -> Class:
    bases = [
        (argument, base)
        for argument in node.bases
        if argument.keyword is None
        for base in alternatives(m.evaluate(argument.value))[:1]
    ]
    m.node = node
    cls = m.make(Class, Kind.CLASS, node.name)
    cls.node, cls.is_local = node, m.frame.function is not None
    inherited = [each for _, base in bases if isinstance(base, Class) for each in base.mro]
    # Keeping the last of each gives C3's order for all but contrived hierarchies.
    cls.mro = [cls, *reversed(dict.fromkeys(reversed(inherited)))]
    for argument, base in bases:
        _inherit(m, cls, base, argument)
    outer = m.frame.scope
    m.frame.scope = body = new_scope(m, Kind.CLASS, outer, ir.Names())
    m.execute(node.body)
    m.frame.scope, m.frame.statement = outer, node
    cls.attrs.update(body.attrs)
    for member in cls.attrs.values():
        for function in alternatives(member):
            if isinstance(function, Function) and function.owner is None:
                function.owner = cls
    if cls.instance_kind is Kind.UNKNOWN and cls.find("forward") is not None:
        cls.instance_kind = Kind.MODEL
    if cls.library_base == External("typing.NamedTuple"):
        cls.fields, cls.instance_kind = node.fields, Kind.TUPLE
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
        cls.instance_kind = _kind_of(base.name)


def _kind_of(base: str) -> Kind:
    if base.startswith(_DATASETS):
        return Kind.DATASET
    meaning = meaning_of(base)
    return _KINDS[meaning] if meaning in _KINDS else Kind.DATA if is_plain(base) else Kind.UNKNOWN


def instantiate(m: Machine, cls: Class, call: Invocation) -> Value:
    base = cls.library_base
    made = m.new(cls.instance_kind, base.name if base else "")
    made.cls = cls
    if made.kind is Kind.PROCESS:
        processes.constructed(m, made, call, base.context if base else None)
    if cls.fields is not None and cls.find("__init__") is None:
        _fill_fields(m, made, cls.fields, call)
    elif cls.find("__init__") is not None:
        m.invoke(m.attribute(made, "__init__"), call)
    else:
        m.invoke(Method(made, "__init__"), call)
    return made


def _fill_fields(m: Machine, made: Obj, fields: list[str], call: Invocation) -> None:
    assert made.cls is not None
    for position, name in enumerate(fields):
        value = call.get(position, name) or _field_default(m, made.cls.find(name), call.open)
        made.attrs[name] = value
        if made.kind is Kind.TUPLE:
            made.items[position] = value
    if made.cls.find("__post_init__") is not None:
        m.call_method(made, "__post_init__")


def _field_default(m: Machine, declared: Value | None, may_be_given: bool) -> Value:
    if isinstance(declared, Obj) and declared.name == "field":
        factory = declared.attrs.get("default_factory")
        declared = m.call(factory) if factory else declared.attrs.get("default")
    if may_be_given and isinstance(declared, Const):
        return flag(m, declared)
    return declared or m.unknown()
