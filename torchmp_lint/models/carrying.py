"""Which globals the runtime carries to a worker. docs/runtime.md calls their values plain data.

A finding asks whether a global may be carried, and a fix whether it certainly is.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from math import prod

from ..syntax import nodes as ir
from ..timeline.events import Assignment, GlobalRead, Import, MakePrimitive, Process
from ..timeline.facts import State, Tag
from ..timeline.timeline import Timeline
from ..timeline.values import (
    CONTAINERS,
    PRIMITIVES,
    VAGUE,
    Class,
    External,
    Function,
    Kind,
    Method,
    Obj,
    Scope,
    alternatives,
    known,
    objects,
    reached_from,
)
from .plain_data import SMALL, is_chain, is_sized_by_flag, is_special, makes_plain_data, operands_of
from .tables.call_effects import Product, behaviour_of_method

_OF_TORCH = (Kind.TENSOR, Kind.MODEL, Kind.OPTIMIZER, Kind.DATASET)
_PLAIN_KINDS = (*CONTAINERS, *VAGUE, *_OF_TORCH, Kind.INSTANCE, Kind.GENERATOR, Kind.PARTIAL)
_SMALL_TRANSFORMER = 64
"""The most that its width, or any other of its numbers, may be."""
_UNCARRIED = (External, Scope, Method)
_NAMESPACES = ("argparse.Namespace", "types.SimpleNamespace")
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
            and all(map(_is_found_by_name, load.definitions))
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
                    part for each in foreign for part in operands_of(each)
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
            members = function.members.attrs.values() if function.members else ()
            pinned |= reached_from([*function.defaults.values(), *enclosed, *members])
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
        if value.kind is Kind.UNKNOWN or not self._may_be_plain(value) or is_special(value):
            return False
        if value.cls is not None:
            base = value.cls.library_base
            return base is None or base.name.startswith(("torch.", "abc.ABC", "builtins.object"))
        return not value.maker or value.maker in _NAMESPACES or makes_plain_data(value.maker)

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
        if is_chain(value) or prod(loop.count or SMALL for loop in value.loops) > SMALL // 1_000:
            return False
        if value.maker.startswith("torch.nn.Transformer"):
            return max(_numbers_in(value), default=SMALL) <= _SMALL_TRANSFORMER
        if value.kind in (Kind.INSTANCE, Kind.GENERATOR, *PRIMITIVES) or value.tag is Tag.COMPOSITE:
            return True
        if is_sized_by_flag(value):
            return False
        if value.size is not None:
            return value.size <= SMALL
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
            if not is_method and not makes_plain_data(name):
                return False
        return (
            not any(isinstance(e, ir.Lambda) or getattr(e, "op", "") in ("**", "<<") for e in nodes)
            and prod(max(abs(each), 1) for each in _numbers_in(value)) <= SMALL
            and all(map(self._is_plain, reached_from(operands_of(value))))
        )


def _numbers_in(value: Obj) -> list[float]:
    """Those that the statement which made it spells out or names, be it in a shape."""
    nodes = ir.walk(value.site.statement or value.site.node)
    literals = (each.value for each in nodes if isinstance(each, ir.Constant))
    operands = operands_of(value)
    shapes = (each for operand in operands for each in objects(operand, Kind.TUPLE))
    named = [*operands, *(size for shape in shapes for size in shape.items.values())]
    return [each for each in (*literals, *map(known, named)) if isinstance(each, int | float)]


def _is_found_by_name(definition: Function | Class) -> bool:
    is_wrapper = isinstance(definition, Function) and definition.is_wrapped_by_call
    return definition.at_import and not definition.is_local and not is_wrapper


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
