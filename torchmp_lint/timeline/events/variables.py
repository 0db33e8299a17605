"""Changing and reading the state that a worker inherits, and is not handed."""

from __future__ import annotations

from collections.abc import Hashable

from ..effects import Effect
from ..values import Obj, Scope, Value
from .base import Event
from .payload import Payload


class Assignment(Event):
    """The program sets a global, or changes an object that importing it makes."""

    EFFECT = Effect.WRITE_GLOBAL

    owner: Obj
    key: Hashable


class GlobalRead(Event):
    """A worker reads state that it was not handed."""

    EFFECT = Effect.READ_GLOBAL

    owner: Obj
    key: Hashable
    value: Value
    assignments: list[Assignment]
    inner_changes: list[Assignment]
    """Changes to parts of the value, which the worker may or may not look at."""
    payload: Payload
    shared: list[Obj]
    """The shared storages in the value."""

    @property
    def comes_along(self) -> bool:
        """Whether it is read by a function that can only be sent together with its globals."""
        function = self.site.frame.function
        # One that the worker makes is a part of the function that makes it.
        while function is not None and function.site.frame.scope.process is self.process:
            function = function.site.frame.function
        if function is None:
            return False
        is_own = isinstance(self.owner, Scope) and self.owner.unit is self.site.unit
        return self.site.unit.source.is_notebook or (function.travels_by_value and is_own)

    @property
    def parent_only_assignment(self) -> Assignment | None:
        return self.lost_assignment(imports_script=True)

    def lost_assignment(self, *, imports_script: bool) -> Assignment | None:
        """One that importing does not repeat, by code that the worker does not run as well."""
        running = {site.frame.function.code for site in self.site.stack() if site.frame.function}
        for assignment in self.assignments:
            function = assignment.site.frame.function
            is_repeated = imports_script and assignment.at_import
            if not is_repeated and not (function and function.code in running):
                return assignment
        return None

    @property
    def connection(self) -> Obj | None:
        """A shared model, lock or queue in the value. One made anew would connect to nothing."""
        primitives = [
            each
            for each in self.payload.objects
            if each.connects_processes and each.process is not self.process
        ]
        return next(iter(self.shared or primitives), None)
