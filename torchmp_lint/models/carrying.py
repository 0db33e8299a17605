"""Which globals the runtime carries to a worker. docs/runtime.md calls their values plain data.

A finding asks whether a global may be carried, and a fix whether it certainly is.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from math import prod

from ..syntax import nodes as ir
from ..timeline.effects import Effect
from ..timeline.events import Assignment, GlobalRead, Import, MakePrimitive, Process
from ..timeline.facts import State, Tag
from ..timeline.timeline import Timeline
from ..timeline.values import (
    CONTAINERS,
    PRIMITIVES,
    VAGUE,
    Class,
    External,
    Flag,
    Function,
    Kind,
    Method,
    Obj,
    Scope,
    Value,
    alternatives,
    known,
    objects,
    reached_from,
)
from .tables.call_effects import Product, behaviour_of, behaviour_of_method
from .torch.devices import dtype_of

_SMALL = 1_000_000
"""Elements. A few such values together are far below the runtime's limit."""
_OF_TORCH = (Kind.TENSOR, Kind.MODEL, Kind.OPTIMIZER, Kind.DATASET)
_PLAIN_KINDS = (*CONTAINERS, *VAGUE, *_OF_TORCH, Kind.INSTANCE, Kind.GENERATOR, Kind.PARTIAL)
_UNCARRIED = (External, Scope, Method)
_NAMESPACES = ("argparse.Namespace", "types.SimpleNamespace")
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
_PLAIN_BASES = (
    *("torch.nn.Module", "torch.utils.data.Dataset", "torch.utils.data.IterableDataset"),
    *("torch.optim.Optimizer", "multiprocessing.Process", "threading.Thread"),
)
_HOOKS = [
    f"__{name}__"
    for name in "new del getattr getattribute reduce reduce_ex getstate setstate".split()
]


class Carrying:
    def __init__(self, timeline: Timeline, workers: Iterable[Process]) -> None:
        self._timeline = timeline
        reads = (read for each in workers for read in each.all(GlobalRead))
        self._variables = [read for read in reads if _is_variable(read.owner)]
        self._verdicts: dict[Obj, bool] = {}

    def may_carry(self, read: GlobalRead) -> bool:
        if not _is_variable(read.owner):
            return any(map(self.may_carry, self._holders(read.owner)))
        is_defined = any(
            isinstance(each.site.statement, ir.Import | ir.ImportFrom | ir.ClassDef)
            for each in read.assignments
        )
        is_hidden = str(read.key).startswith("__") or (
            isinstance(read.owner, Scope)
            and read.owner.unit is self._timeline.entry
            and read.site.unit is not read.owner.unit
        )
        load = read.payload
        return not (is_defined or is_hidden or load.on_cuda or load.non_leaves) and all(
            map(self._may_be_plain, load.objects)
        )

    def carries(self, read: GlobalRead) -> bool:
        if not _is_variable(read.owner):
            return self.carries_object(read.owner)
        owner, load = read.owner, read.payload
        home = owner.unit if isinstance(owner, Scope) else owner.site.unit
        return (
            self._is_imported_again
            and self.may_carry(read)
            and home.path not in self._imported_late
            and not (isinstance(owner, Class) and any(map(_may_bring_metaclass, owner.mro)))
            and not any(isinstance(each, _UNCARRIED) for each in alternatives(read.value))
            and all(each.at_import and not each.is_local for each in load.definitions)
            and all(self._is_plain(each) and each not in self._pinned for each in load.objects)
            and self._bound_methods.isdisjoint(load.objects)
            and not (known(read.value) is True and self._has_lazy_variable(owner))
        )

    def carries_object(self, value: Obj) -> bool:
        holders = self._holders(value)
        return bool(holders) and all(map(self.carries, holders))

    def _holders(self, value: Obj) -> list[GlobalRead]:
        return [read for read in self._variables if value in read.payload.objects]

    @property
    def _is_imported_again(self) -> bool:
        entry = self._timeline.entry
        is_script = not entry.source.is_notebook and entry.path.name != "__main__.py"
        return is_script and self._timeline.function is None

    @cached_property
    def _imported_late(self) -> set[object]:
        return {path for each in self._timeline.main.all(Import) for path in each.files}

    @cached_property
    def _bound_methods(self) -> set[Obj]:
        """Those of libraries' objects, which only a call tells from an attribute."""
        return {
            each
            for frame in self._timeline.frames
            for call, callee, _ in frame.calls
            for each in objects(callee, *VAGUE)
            if each.cls is None and each.site.node is not call.func
        }

    def _has_lazy_variable(self, module: Obj) -> bool:
        """The runtime leaves a flag False if it may say that such a variable is set up."""
        stores = (each for each in self._timeline.main.all(Assignment) if each.owner is module)
        names = {each.key for each in stores if each.at_import} or module.attrs.keys()
        values = reached_from(module.attrs[name] for name in names if name in module.attrs)
        return not all(each.at_import or self._is_plain(each) for each in values)

    @cached_property
    def _pinned(self) -> set[Obj]:
        """What a function or a variable that is not carried holds. That is not replaced either."""
        pinned: set[Obj] = set()
        modules = {frame.scope for frame in self._timeline.frames if frame.function is None}
        for value in (each for module in modules for each in module.attrs.values()):
            reached = (
                reached_from([value]) if any(each.at_import for each in objects(value)) else set()
            )
            if foreign := [each for each in reached if not self._may_be_known(each)]:
                pinned |= reached | reached_from(
                    part for each in foreign for part in _operands(each)
                )
        defined = {
            each
            for module in modules
            for owner in (
                module,
                *(c for v in module.attrs.values() for c in objects(v, Kind.CLASS)),
            )
            for value in owner.attrs.values()
            for each in alternatives(value)
            if isinstance(each, Function)
        }
        for function in defined:
            enclosed = function.scope.attrs.values() if function.scope.parent else ()
            pinned |= reached_from([*function.defaults.values(), *enclosed])
        return {each for each in pinned if not isinstance(each.site.node, ir.Constant)}

    def _may_be_plain(self, value: Obj) -> bool:
        if value.kind in PRIMITIVES:
            makings = (
                each for each in self._timeline.all(MakePrimitive) if each.primitive is value
            )
            return not any(self._timeline.forks(each.starts) for each in makings)
        if value.cls is not None and any(value.cls.find(hook) for hook in _HOOKS):
            return False
        return value.kind in _PLAIN_KINDS and not value.is_used_up

    def _may_be_known(self, value: Obj) -> bool:
        """Whether its type is plain, whatever its size."""
        if value.kind is Kind.UNKNOWN or not self._may_be_plain(value) or _is_special(value):
            return False
        if value.cls is not None:
            base = value.cls.library_base
            return base is None or base.name.startswith(("torch.", "abc.ABC", "builtins.object"))
        return not value.maker or value.maker in _NAMESPACES or _makes_plain_data(value.maker)

    def _is_plain(self, value: Obj) -> bool:
        """Whether it is plain data, and small. Its attributes and items are judged apart."""
        if value not in self._verdicts:
            self._verdicts[value] = True  # For a value that is computed from itself.
            self._verdicts[value] = (
                value.kind in PRIMITIVES or self._may_be_known(value)
            ) and self._is_small(value)
        return self._verdicts[value]

    def _is_small(self, value: Obj) -> bool:
        if value.tag is Tag.COUNTER or value.maker in _NAMESPACES or State.SHARED in value.state:
            return True
        if is_chain(value) or prod(loop.count or _SMALL for loop in value.loops) > _SMALL // 1_000:
            return False
        if value.kind in (Kind.INSTANCE, Kind.GENERATOR, *PRIMITIVES) or value.tag is Tag.COMPOSITE:
            return True
        if _is_sized_by_flag(value):
            return False
        if value.size is not None:
            return value.size <= _SMALL
        if value.kind in CONTAINERS and value.exact and not value.maker:
            return True
        return self._is_computed_from_little(value)

    def _is_computed_from_little(self, value: Obj) -> bool:
        frame, statement, _ = value.site
        if statement is None or ir.blocks_of(statement):
            return False
        nodes = list(ir.walk(statement))
        for call in (each for each in nodes if isinstance(each, ir.Call)):
            name = frame.library_name(call)
            is_method = not name and isinstance(call.func, ir.Attribute)
            behaviour = behaviour_of_method(getattr(call.func, "name", ""))
            if is_method and (behaviour.effect or behaviour.product is Product.HANDLE):
                return False
            if not is_method and not _makes_plain_data(name):
                return False
        operands = _operands(value)
        literals = (each.value for each in nodes if isinstance(each, ir.Constant))
        numbers = [
            each for each in (*literals, *map(known, operands)) if isinstance(each, int | float)
        ]
        return (
            not any(isinstance(e, ir.Lambda) or getattr(e, "op", "") in ("**", "<<") for e in nodes)
            and prod(max(abs(each), 1) for each in numbers) <= _SMALL
            and all(map(self._is_plain, reached_from(operands)))
        )


def _is_sized_by_flag(value: Obj) -> bool:
    """The user may ask for more than the default."""
    is_list = value.kind is Kind.LIST and not value.exact
    if value.size is None and not is_list and not _ALLOCATES.fullmatch(value.site.library_name):
        return False
    frame, _, made = value.site
    results = (result for call, _, result in frame.calls if made.start <= call.start < made.end)
    flags = (each for part in (*_operands(value), *results) for each in alternatives(part))
    return any(isinstance(each, Flag) and type(each.default) is int for each in flags)


def _is_special(value: Obj) -> bool:
    """Whether it is, or holds, one of those things of torch, NumPy or Python that are not plain."""
    inherited = (
        each for cls in (value.cls.mro if value.cls else ()) for each in cls.attrs.values()
    )
    parts = (*value.attrs.values(), *value.items.values(), *inherited)
    foreign = (each for part in parts for each in alternatives(part) if isinstance(each, External))
    return (
        State.REFUSED in value.state
        or value.tag is Tag.CONVERTED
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
    match node.func if isinstance(node, ir.Call) else node:
        case ir.Attribute(name=name):
            return name
        case ir.Name(id=name) if isinstance(node, ir.Call):
            return name
    return ""


def is_chain(value: Obj) -> bool:
    """Whether a loop may link each such object to the last, too deep for pickle."""
    statement = value.site.statement
    if prod(loop.count or _SMALL for loop in value.loops) < 50 or statement is None:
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


def _is_variable(owner: Obj) -> bool:
    if isinstance(owner, Class):
        is_global = owner.site.frame.scope.kind is Kind.MODULE and not owner.is_local
        return is_global and not _names_metaclass(owner)
    return owner.kind is Kind.MODULE


def _names_metaclass(cls: Class) -> bool:
    return cls.node is not None and any(each.keyword for each in cls.node.bases)


def _may_bring_metaclass(cls: Class) -> bool:
    """The runtime leaves the attributes of a class to any metaclass but `ABCMeta`."""
    bases = cls.node.bases if cls.node else ()
    if _names_metaclass(cls) or any("Protocol" in cls.site.unit.text(each.value) for each in bases):
        return True
    if cls.library_base is None:
        return cls.instance_kind is Kind.UNKNOWN
    name = cls.library_base.name
    return not (name in _PLAIN_BASES or name.startswith("builtins."))


def _makes_plain_data(name: str) -> bool:
    behaviour = behaviour_of(name)
    is_handle = behaviour.product is Product.HANDLE and name != "torch.Generator"
    return name.startswith(_MAKE_PLAIN_DATA) and not (
        is_handle or behaviour.effect & Effect.READ_FILE
    )


def _operands(value: Obj) -> list[Value]:
    """What the names of the statement that made it stood for."""
    frame, statement, node = value.site
    span = statement if statement is not None and not ir.blocks_of(statement) else node
    return [seen for each, seen in frame.seen if span.start <= each.start < span.end]
