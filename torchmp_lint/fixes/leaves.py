"""Whether a tensor that the analysis saw in a graph can be a leaf in some run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..models.tables.torch_api import may_return_input
from ..syntax import nodes as ir
from ..timeline.frames import Frame, Loop
from ..timeline.values import External, Kind, Method, Obj, Value, alternatives, objects
from .lookup import Lookup


def may_be_leaf(runs: Sequence[Frame], node: ir.Expr) -> bool:
    """Whether it may be a tensor that can be sent as it is, and that `detach()` would change."""
    found = _outcomes(Lookup(runs), node)
    if any(objects(each, Kind.UNKNOWN) for each in found):
        return True
    for value in found:
        for tensor in objects(value, Kind.TENSOR):
            found += [each for each in _stand_ins(tensor) if each not in found]
    return any(_is_leaf(tensor) for value in found for tensor in objects(value, Kind.TENSOR))


def _is_leaf(tensor: Obj) -> bool:
    # With a graph it is still one if the program calls `requires_grad_()` on it, not on its base.
    is_view_in_graph = bool(tensor.graph) and tensor.aliases is not None
    return (tensor.trainable or tensor.registered) and not is_view_in_graph


def _outcomes(lookup: Lookup, node: ir.Expr) -> list[Value]:
    """The values that may pass through an expression as they are."""
    match node:
        case ir.Conditional(body=first, orelse=second) | ir.Boolean(left=first, right=second):
            return [*_outcomes(lookup, first), *_outcomes(lookup, second)]
        case ir.Walrus():
            return _outcomes(lookup, node.value)
    return lookup.values(node)


def _stand_ins(tensor: Obj) -> Iterator[Value]:
    """What is in the tensor's place if the work that made it turns out to be none."""
    for loop in tensor.loops:
        yield from _before(loop)
    frame, _, call = tensor.site
    lookup = Lookup([frame])
    if isinstance(call, ir.Call) and any(map(_may_pass_on, lookup.callees(call))):
        sources = [each.value for each in call.args[:1]]
        sources += [call.func.value] if isinstance(call.func, ir.Attribute) else []
        yield from (each for source in sources for each in _outcomes(lookup, source))


def _before(loop: Loop) -> Iterator[Value]:
    """What a loop's variables keep if it makes no pass."""
    frame, statement, _ = loop.site
    if not loop.count and isinstance(statement, ir.For | ir.While):
        for node, value in frame.seen:
            if isinstance(node, ir.Name) and node.id in statement.rebinds:
                yield from (each for each in objects(value, Kind.TENSOR) if each.born < loop.born)


def _may_pass_on(callee: Value) -> bool:
    if isinstance(callee, External | Method):
        return may_return_input(callee.name)
    if not isinstance(callee, Obj) or callee.cls is not None:
        return False
    if callee.maker != "torch.nn.Sequential":
        return may_return_input(callee.maker)
    made = callee.site.node
    is_spread = isinstance(made, ir.Call) and all(each.stars for each in made.args)
    layers = callee.items.values()
    return is_spread or all(any(map(_may_pass_on, alternatives(each))) for each in layers)
