"""What a class's own methods do about its being pickled."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import filterfalse

from ..syntax import nodes as ir
from ..timeline.facts import Tag
from ..timeline.values import Function, Kind, Obj, Value

_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__")


def pickles_itself(value: Obj) -> bool:
    if value.maker == "logging.getLogger":
        return True  # By its name.
    if value.kind is Kind.UNKNOWN and value.tag is not Tag.TRANSPARENT:
        return True
    return value.cls is not None and any(value.cls.find(hook) for hook in _HOOKS)


def left_out(value: Obj) -> Iterator[Value]:
    """The attributes that its `__getstate__` deletes from the state, sets to None or leaves out."""
    hook = value.cls.find("__getstate__") if value.cls else None
    nodes = list(ir.walk(hook.code)) if isinstance(hook, Function) else []
    named = {each.name for each in nodes if isinstance(each, ir.Attribute)}
    if nodes and named <= value.attrs.keys() and not any(isinstance(e, ir.Call) for e in nodes):
        yield from (each for name, each in value.attrs.items() if name not in named)
    for node in nodes:
        match node:
            case (
                ir.Delete(target=ir.Subscript(index=ir.Constant(value=name)))
                | ir.Assign(
                    targets=[ir.Subscript(index=ir.Constant(value=name))],
                    value=ir.Constant(value=None),
                )
                | ir.Call(
                    func=ir.Attribute(name="pop"),
                    args=[ir.Argument(value=ir.Constant(value=name)), *_],
                )
            ) if name in value.attrs:
                yield value.attrs[name]


def serialises(value: Value) -> bool:
    """Whether it is pickled as what some `dumps` makes of it."""
    if isinstance(value, Obj) and value.maker.endswith(".CloudpickleWrapper"):
        return True
    cls = value.cls if isinstance(value, Obj) else None
    return cls is not None and any(
        isinstance(node, ir.Attribute) and node.name == "dumps"
        for hook in map(cls.find, _HOOKS)
        if isinstance(hook, Function)
        for node in ir.walk(hook.code)
    )


def recurses(value: Obj) -> bool:
    """Whether its `__getattr__` only forwards to an attribute, which unpickling has not set yet."""
    cls = value.cls
    if cls is None or not value.attrs or value.kind not in (Kind.INSTANCE, Kind.DATASET):
        return False
    hook = cls.find("__getattr__")
    if not isinstance(hook, Function) or not isinstance(hook.code.body, ir.Block):
        return False
    match list(filterfalse(_does_nothing, hook.code.body.statements)):
        case [ir.Jump(value=ir.Call(func=ir.Name(id="getattr"), args=[first, *_]))]:
            owner, _, name = hook.site.unit.text(first.value).partition(".")
            is_decorated = any(each.node and each.node.decorators for each in cls.mro)
            is_helped = is_decorated or any(
                map(cls.find, (name, "__setstate__", "__new__", *_HOOKS))
            )
            return owner == "self" and name.isidentifier() and not is_helped
    return False


def _does_nothing(statement: ir.Stmt) -> bool:
    match statement:
        case ir.Pass() | ir.Evaluate(value=ir.Constant()):
            return True
    return False
