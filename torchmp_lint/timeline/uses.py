"""How a program goes on to use a value, as far as its frames have seen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..syntax import nodes as ir
from .frames import Frame, Site
from .values import Obj, Value, alternatives, objects

_TESTS = ("is", "is not", "==", "!=", "not")
_OF_HANDLES = ("wait", "is_completed", "get_future", "synchronize")


def appearances(frames: Iterable[Frame], made_at: Site, value: Obj) -> Iterator[Site]:
    """The expressions that evaluate to what the call at a site returned."""
    site: Site | None = made_at
    while site is not None:
        yield site
        is_returned = any(value in alternatives(each) for _, each in site.frame.results)
        site = site.frame.call if is_returned else None
    for frame in frames:
        for node, seen in frame.seen:
            if value in alternatives(seen):
                yield Site(frame, None, node)


def parent(site: Site) -> ir.Node | None:
    function = site.frame.function
    whole = function.code.body if function else site.unit.module.body
    for node in ir.walk(whole):
        if node.start <= site.node.start <= node.end and site.node in ir.children(node):
            return node
    return None


def needs_a_value(site: Site) -> bool:
    """Whether None there would raise, or stand where the program means a number."""
    match holder := parent(site):
        case ir.Operation(op=op):
            return op not in _TESTS
        case ir.Attribute(name=name):
            return name not in _OF_HANDLES
        case ir.Argument():
            return parent(site.at(holder)) in site.frame.library_calls
    return isinstance(holder, ir.Subscript | ir.Format | ir.AugAssign | ir.For)


def is_discarded(site: Site) -> bool:
    """Whether the expression is a statement of its own, or is only given a plain name."""
    match parent(site):
        case ir.Assign(targets=targets):
            return all(isinstance(each, ir.Name) for each in targets)
        case holder:
            return isinstance(holder, ir.Evaluate)


def next_look(after: Site, value: Value) -> Site | None:
    """The first expression after a call, there or in a caller, that is a tensor of the value."""
    tensors = {part for each in objects(value) for part in (each, *(each.aliases or ()))}
    for site in reversed(after.stack()):
        for node, seen in site.frame.seen:
            if node.start >= site.node.end and not tensors.isdisjoint(objects(seen)):
                return site.at(node)
    return None


def unvisited_calls(frames: Iterable[Frame], method: str, visited: Iterable[Site]) -> bool:
    """Whether the files of these frames call a method of this name anywhere else."""
    nodes = {site.node for each in visited for site in each.stack()}
    units = {each.unit.path: each.unit for each in frames}
    return any(
        isinstance(node, ir.Call)
        and isinstance(node.func, ir.Attribute)
        and node.func.name == method
        and node not in nodes
        for unit in units.values()
        if method in unit.source.code
        for node in ir.walk(unit.module.body)
    )
