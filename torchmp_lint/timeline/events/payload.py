"""What goes along when values are sent to another process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct, field

from ...syntax import nodes as ir
from ..facts import Tag
from ..values import CONTAINERS, Class, Function, Kind, Obj, Refused, Value

if TYPE_CHECKING:
    from .tensors import Cuda


class Payload(Struct, eq=False):
    """All that pickling some values would take along."""

    objects: list[Obj] = field(default_factory=list)
    definitions: list[Function | Class] = field(default_factory=list)
    unpicklable: list[Obj | Function | Refused] = field(default_factory=list)
    """What stock pickle refuses, leaving out what a `__getstate__` or wrapper may deal with."""
    primitives: list[Obj] = field(default_factory=list)
    """Likewise the locks, queues and so on, which pickle only while a process is being started."""
    misnamed: list[Function] = field(default_factory=list)
    """Bound methods that their object lacks under their `__name__`, by which they are pickled."""
    unknown: list[Obj] = field(default_factory=list)
    """What may or may not pickle."""
    on_cuda: dict[Obj, Cuda] = field(default_factory=dict)
    """Storages that may be on CUDA, and that `share_cuda` has not seen."""
    serialised: set[Value] = field(default_factory=set)
    """What a wrapper turns into bytes by itself, and so sends as a copy."""
    non_leaves: list[Obj] = field(default_factory=list)

    @property
    def has_tensors(self) -> bool:
        kinds = (Kind.TENSOR, Kind.MODEL)
        return any(each.kind in kinds and each.tag is not Tag.ARRAY for each in self.objects)

    @property
    def may_be_large(self) -> bool:
        """Whether it is more than a few scalars."""
        return any(
            each.kind is Kind.MODEL
            or (each.kind in CONTAINERS and _may_be_long(each))
            or (each.tag is Tag.ARRAY and (each.size or 0) > 8_000)
            for each in self.objects
        )


def _may_be_long(container: Obj) -> bool:
    """A comprehension that filters a few known entries is not."""
    is_filtered = isinstance(container.site.node, ir.Comprehension) and not container.repeats
    return not (container.exact or is_filtered) and (container.length or 100) > 20
