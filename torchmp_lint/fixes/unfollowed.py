"""What the calls that the analysis summarised or skipped may do, judging by their text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..models.tables import names
from ..models.tables.calls import LOGGING_METHODS
from ..syntax import nodes as ir
from ..timeline.events import Unfollowed
from ..timeline.values import Bound, Class, External, Function, Obj, Scope, Value, alternatives
from .scoping import free_names, targets_in

Variable = tuple[Obj, str]
"""A global, with its module."""


@dataclass
class Footprint:
    reads: set[Variable] = field(default_factory=set)
    changes: set[Variable] = field(default_factory=set)
    """Those that it binds, stores into, or calls a method of and drops the result."""
    library_uses: set[str] = field(default_factory=set)
    """The functions that it calls, the variables that it sets, and the modules that it imports."""

    def add(self, other: Footprint) -> None:
        self.reads |= other.reads
        self.changes |= other.changes
        self.library_uses |= other.library_uses


class Footprints:
    def __init__(self) -> None:
        self._texts: dict[ir.Code, _Text] = {}

    def of(self, calls: Iterable[Unfollowed]) -> Footprint:
        """It includes all the code that they name, and the methods of what they are handed."""
        total, attributes = Footprint(), {"forward"}
        pending = [each for call in calls for each in (call.function, *call.values)]
        seen: set[Value] = set()
        classes: list[Class] = []
        while pending:
            for value in alternatives(pending.pop()):
                if value in seen:
                    continue
                seen.add(value)
                if isinstance(value, Function):
                    text = self._text(value)
                    total.add(text.footprint)
                    attributes |= text.attributes
                    pending += text.values
                elif isinstance(value, Bound):
                    pending += (value.function, value.receiver)
                elif isinstance(value, Class):
                    classes += value.mro
                elif isinstance(value, Obj) and not isinstance(value, Scope):
                    pending += (*value.attrs.values(), *value.items.values(), *value.held)
                    pending += [value.cls] if value.cls else []
            if not pending:
                pending = [
                    member
                    for cls in classes
                    for name, member in cls.attrs.items()
                    if (name in attributes or str(name).startswith("__"))
                    and not seen.issuperset(alternatives(member))
                ]
        return total

    def changing(
        self, calls: list[Unfollowed], variables: set[Variable]
    ) -> Iterator[tuple[Unfollowed, str]]:
        """Each call that may change one of the variables, with its name."""
        for call in calls if variables & self.of(calls).changes else ():
            for name in sorted(name for _, name in variables & self.of([call]).changes):
                yield call, name

    def _text(self, function: Function) -> _Text:
        if function.code not in self._texts:
            self._texts[function.code] = _Text(function)
        return self._texts[function.code]


class _Text:
    """What one function's own body mentions."""

    def __init__(self, function: Function) -> None:
        self.footprint = Footprint()
        self.attributes: set[str] = set()
        self.values: list[Value] = []
        self._scope = function.scope
        self._free = free_names(function.code) | function.code.names.globals
        for node in ir.walk(function.code.body):
            self._note(node)

    def _note(self, node: ir.Node) -> None:
        footprint = self.footprint
        if isinstance(node, ir.Name | ir.Attribute):
            variable, value = self._resolve(node)
            footprint.reads.update([variable] if variable else [])
            self.values += [value] if value else []
            self.attributes.update([node.name] if isinstance(node, ir.Attribute) else [])
        elif isinstance(node, ir.Call):
            callees = alternatives(self._resolve(node.func)[1])
            footprint.library_uses.update(e.name for e in callees if isinstance(e, External))
        elif isinstance(node, ir.Import):
            footprint.library_uses.update(each.name for each in node.aliases)
        elif isinstance(node, ir.ImportFrom):
            footprint.library_uses.add(node.module)
        elif isinstance(node, ir.Assign | ir.AugAssign | ir.Delete):
            for target in targets_in(node):
                self._change(target)
        elif isinstance(node, ir.Evaluate) and isinstance(node.value, ir.Call):
            self._call_for_effect(node.value.func)

    def _call_for_effect(self, callee: ir.Expr) -> None:
        if isinstance(callee, ir.Attribute) and callee.name not in LOGGING_METHODS:
            variable, value = self._resolve(callee.value)
            if variable and not isinstance(value, External | Scope):
                self.footprint.changes.add(variable)

    def _change(self, target: ir.Expr) -> None:
        variable, value = self._resolve(target)
        if isinstance(value, External):
            self.footprint.library_uses.add(value.name)
        elif variable:
            self.footprint.changes.add(variable)

    def _resolve(self, node: ir.Expr) -> tuple[Variable | None, Value | None]:
        """The global that an expression starts from, and its own value if that is known."""
        if isinstance(node, ir.Name) and node.id in self._free:
            scope = self._scope
            while scope.parent is not None and node.id not in scope.names.bound:
                scope = scope.parent
            return (scope, node.id), scope.attrs.get(node.id)
        if not isinstance(node, ir.Attribute | ir.Subscript):
            return None, None
        variable, owner = self._resolve(node.value)
        if isinstance(node, ir.Subscript):
            return variable, owner if isinstance(owner, External) else None
        if isinstance(owner, Scope):
            return (owner, node.name), owner.attrs.get(node.name)
        if isinstance(owner, External):
            return None, External(names.member(owner.name, node.name))
        return variable, None
