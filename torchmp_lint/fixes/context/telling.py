"""Whether a program could tell a `def` from the lambda that it replaces."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from ...index.modules import Unit
from ...syntax import nodes as ir
from ...timeline.frames import Frame
from ...timeline.timeline import Timeline
from ...timeline.values import (
    VAGUE,
    Function,
    Kind,
    Scope,
    Value,
    alternatives,
    objects,
    reached_from,
)
from ..lookup import Lookup

SAVES_HYPERPARAMETERS = "save_hyperparameters"
_NAMES = ("__name__", "__qualname__")
_LIST_NAMES = ("globals", "locals", "vars", "dir", "getmembers")
_COMPARE = ("id", "hash", "set", "frozenset", "Counter", "add", "index", "count", "remove")
_KEYED = ("setdefault", "fromkeys")


class Telling:
    """A `def` has a name, is made only once, and is among its module's globals."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def uses_attributes(self, function: Function) -> bool:
        owners = (
            each
            for frame in self._timeline.frames
            for node, value in frame.seen
            if frame.unit.source.code.startswith(".", node.end)
            for each in alternatives(value)
        )
        named = (lookup.values(owner) for _, node, lookup in self._nodes if (owner := _named(node)))
        return (
            function.members is not None
            or any(each is function for each in owners)
            or any(not values or _has(values, function) or _is_vague(values) for values in named)
        )

    @cached_property
    def tries_pickling(self) -> bool:
        """Whether it may keep only what pickles, and so would now keep the function too."""
        calls = (e for frame in self._timeline.frames for e in frame.library_calls.items())
        tried = {call for call, name in calls if name == "pickle.dumps"}
        guarded = (node.body for _, node, _ in self._nodes if tried and isinstance(node, ir.Try))
        return any(not tried.isdisjoint(ir.walk(body)) for body in guarded)

    def is_hyperparameter(self, function: Function) -> bool:
        """Lightning leaves one out of its checkpoints only while it does not pickle."""
        frames = self._timeline.frames
        owners = (each for frame in frames for each in objects(frame.receiver))
        holders = {each.attrs["hparams"] for each in owners if "hparams" in each.attrs}
        if any(frame.unit.outline.mentions(SAVES_HYPERPARAMETERS) for frame in frames):
            calls = (each for frame in frames for each in frame.calls)
            holders |= {result for _, callee, result in calls if _may_be_own_class(callee)}
        parts = (
            value
            for each in reached_from(holders)
            for value in (*each.attrs.values(), *each.items.values(), *each.held)
        )
        return _has([each for part in parts for each in alternatives(part)], function)

    def compares(self, function: Function) -> bool:
        """Whether it may be a key, a member of a set or one side of a comparison."""
        return any(
            _has(lookup.values(each.value if isinstance(each, ir.Walrus) else each), function)
            for _, node, lookup in self._nodes
            for each in _compared(node)
        )

    def lists_globals(self, unit: Unit) -> bool:
        looked_up = {node.value for _, node, _ in self._nodes if isinstance(node, ir.Subscript)}
        for frame, node, lookup in self._nodes:
            match node:
                case _ if node in looked_up:
                    continue
                case ir.Call(func=ir.Name(id=name), args=[]) if name in _LIST_NAMES:
                    if frame.unit is unit and (name == "globals" or frame.function is None):
                        return True
                    continue
                case ir.Call(args=[ir.Argument(value=owner), *_]) if _callee(node) in _LIST_NAMES:
                    pass
                case ir.Attribute(value=owner, name="__dict__"):
                    pass
                case _:
                    continue
            is_module = (isinstance(e, Scope) and e.unit is unit for e in lookup.values(owner))
            if any(is_module) or "modules[" in frame.unit.text(owner):
                return True
        return False

    @cached_property
    def _nodes(self) -> list[tuple[Frame, ir.Node, Lookup]]:
        runs: dict[ir.Block | ir.Expr, list[Frame]] = defaultdict(list)
        for frame in self._timeline.frames:
            runs[frame.function.code.body if frame.function else frame.unit.module.body].append(
                frame
            )
        lookups = {body: Lookup(frames) for body, frames in runs.items()}
        return [
            (frames[0], node, lookups[body])
            for body, frames in runs.items()
            for node in ir.walk(body, into_functions=False)
        ]


def _may_be_own_class(callee: Value) -> bool:
    """One that is looked up under a name that is not known."""
    return any(not (each.maker or each.member_of) for each in objects(callee, Kind.UNKNOWN))


def _callee(call: ir.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "name", "")


def _named(node: ir.Node) -> ir.Expr | None:
    """What the node reads the name of, unless that is plainly a class."""
    match node:
        case ir.Attribute(value=owner, name=name) if name in _NAMES:
            pass
        case ir.Call(
            args=[ir.Argument(value=owner), ir.Argument(value=ir.Constant(value=key)), *_]
        ) if key in _NAMES:
            pass
        case _:
            return None
    match owner:
        case ir.Call(func=ir.Name(id="type")) | ir.Attribute(name="__class__"):
            return None
    return owner


def _compared(node: ir.Node) -> Iterator[ir.Expr]:
    match node:
        case ir.Display(kind="set"):
            yield from node.items
        case ir.DictDisplay():
            yield from filter(None, node.keys)
        case ir.Comprehension(kind="set" | "dict"):
            yield node.key or node.element
        case ir.Subscript():
            yield node.index
        case ir.Operation() if not any(isinstance(each, ir.Constant) for each in node.operands):
            yield from node.operands
        case ir.Call(args=[first, *_]) if _callee(node) in (*_COMPARE, *_KEYED):
            yield first.value


def _has(values: list[Value], function: Function) -> bool:
    items = (
        e for v in values for o in objects(v) for i in o.items.values() for e in alternatives(i)
    )
    return any(isinstance(e, Function) and e.code is function.code for e in (*values, *items))


def _is_vague(values: list[Value]) -> bool:
    return any(objects(each, *VAGUE) for each in values)
