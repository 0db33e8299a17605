"""What the making of a value says about whether it is plain data, and about its size."""

from __future__ import annotations

import re
from math import prod

from ..syntax import nodes as ir
from ..timeline.effects import Effect
from ..timeline.facts import State, Tag
from ..timeline.values import (
    VAGUE,
    Class,
    External,
    Flag,
    Kind,
    Obj,
    Value,
    alternatives,
    objects,
)
from .tables.call_effects import Product, behaviour_of
from .torch.devices import dtype_of

SMALL = 1_000_000
"""Elements. A few such values together are far below the runtime's limit."""
_MAKE_PLAIN_DATA = (
    *("builtins.", "math.", "os.", "pathlib.", "random.", "time.", "numpy.", "torch."),
    *("json.loads", "logging.getLogger", "re.compile", "collections.Counter", "itertools.count"),
)
_OWN_CLASSES = ("torch.distributions.", "torch.amp.", "torch.cuda.")
_NOT_PLAIN = re.compile(
    r"""[fi]info | flat | flags | ctypes | storage | layout  # of dtypes, arrays and tensors
    | PCG64\w* | MT19937 | Philox | SFC64 | manual_seed  # bit generators, and torch's global one
    | Lazy\w+ | get_\w+_avg_fn  # with uninitialised parameters, or a closure
    | elements | items | keys | reversed | (?:full)?match | search | \w+Error""",
    re.VERBOSE,
)
"""Among the calls and attributes of libraries that otherwise give plain data."""
_ALLOCATES = re.compile(
    r"numpy\.(?:zeros|ones|empty|full|arange|eye|linspace|tile|repeat|random\.\w+)"
)
_BY_NAME = re.compile(
    r"(?:builtins|math)\.\w+|(?!typing\.)[a-z_\d.]+\.[A-Z]\w*|numpy\.(?:float|u?int)\d+"
)
"""A library's classes and the like. Many of its functions are wrappers, which are not carried."""


def is_sized_by_flag(value: Obj) -> bool:
    """The user may ask for more than the default."""
    is_list = value.kind is Kind.LIST and not value.exact
    if value.size is None and not is_list and not _ALLOCATES.fullmatch(value.site.library_name):
        return False
    flags = (each for part in _sources_of(value) for each in alternatives(part))
    return any(isinstance(each, Flag) and type(each.default) is int for each in flags)


def _sources_of(value: Obj) -> list[Value]:
    """Its operands, and the results of the calls within the expression that made it."""
    frame, _, made = value.site
    results = (result for call, _, result in frame.calls if made.start <= call.start < made.end)
    return [*operands_of(value), *results]


def is_special(value: Obj) -> bool:
    """Whether it is, or holds, one of those things of torch, NumPy or Python that are not plain."""
    inherited = (
        each for cls in (value.cls.mro if value.cls else ()) for each in cls.attrs.values()
    )
    parts = (*value.attrs.values(), *value.items.values(), *inherited)
    foreign = (each for part in parts for each in alternatives(part) if isinstance(each, External))
    sources = (each for source in (value, *_sources_of(value)) for each in objects(source))
    return (
        State.REFUSED in value.state
        or State.WRAPPED in value.state
        or value.tag is Tag.CONVERTED
        or any(isinstance(each.namespace_of, Class) for each in sources)
        or (value.cls is not None and State.REFUSED in value.cls.state)
        or (value.kind in VAGUE and value.maker.startswith(_OWN_CLASSES))
        or not all(_BY_NAME.fullmatch(each.name) or dtype_of(each) for each in foreign)
        or (value.cls is None and _NOT_PLAIN.fullmatch(_last_name(value.site.node)) is not None)
        or any(_names_special_kind(each) for each in ir.walk(value.site.node, into_functions=False))
    )


def _names_special_kind(node: ir.Node) -> bool:
    """As `to_sparse` and `device="meta"` do."""
    match node:
        case ir.Attribute(name=name):
            return "sparse" in name or name in ("to_mkldnn", "recarray", "parametrizations")
        case ir.Argument(value=ir.Constant(value="meta")):
            return True
    return False


def _last_name(node: ir.Node) -> str:
    """That of the function, method or attribute that gives the value."""
    return node.name if isinstance(node, ir.Attribute) else ir.called_name(node)


def is_chain(value: Obj) -> bool:
    """Whether a loop may link each such object to the last, too deep for pickle."""
    statement = value.site.statement
    if prod(loop.count or SMALL for loop in value.loops) < 50 or statement is None:
        return False
    if value.kind is not Kind.INSTANCE and not isinstance(
        value.site.node, ir.Display | ir.DictDisplay
    ):
        return False
    text = value.site.unit.text
    parts = [getattr(each, "value", each) for each in ir.children(value.site.node)]
    given = {
        text(each) for each in (*parts, *ir.children(value.site.node)) if isinstance(each, ir.Expr)
    }
    if isinstance(statement, ir.Assign) and not given.isdisjoint(map(text, statement.targets)):
        return True
    loop = value.loops[-1].site.statement
    stores = [each for each in ir.walk(loop) if isinstance(each, ir.Assign)] if loop else []
    for store in stores if value.kind is Kind.INSTANCE else ():
        # As in `last.next = node` or `node = Node(last)`, and then `last = node`.
        cursors = [each.id for each in store.targets if isinstance(each, ir.Name)]
        is_step = isinstance(store.value, ir.Name | ir.Attribute) and store.start > statement.start
        if is_step and any(value in objects(value.site.frame.scope.attrs.get(n)) for n in cursors):
            return True
    return False


def makes_plain_data(name: str) -> bool:
    behaviour = behaviour_of(name)
    is_handle = behaviour.product is Product.HANDLE and name != "torch.Generator"
    return name.startswith(_MAKE_PLAIN_DATA) and not (
        is_handle or behaviour.effect & Effect.READ_FILE
    )


def operands_of(value: Obj) -> list[Value]:
    """What the names of the statement that made it stood for."""
    frame, statement, node = value.site
    span = statement if statement is not None and not ir.blocks_of(statement) else node
    return [seen for each, seen in frame.seen if span.start <= each.start < span.end]
