"""Reads the arguments of a launcher's call by the names that its row gives them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...interpreter.heap import sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...settings.launchers import Launcher
from ...timeline.values import Const, Kind, Value
from .counts import number_of


@dataclass(frozen=True)
class Arguments:
    launcher: Launcher
    call: Invocation
    values: Mapping[str, Value]
    """By parameter: what the call gives, or else the signature's default."""

    @classmethod
    def of(cls, m: Machine, name: str, call: Invocation) -> Arguments:
        launcher, values = m.library.launchers[name], {}
        for parameter, (position, default, is_variadic) in launcher.parameters.items():
            value = (
                sequence(m, call.args[position:], Kind.TUPLE)
                if is_variadic
                else call.get(position, parameter)
            )
            if value is None and isinstance(default, str | int) and not call.open:
                value = Const(default)
            if value is not None:
                values[parameter] = value
        return cls(launcher, call, values)

    def get(self, field: str | int) -> Value | None:
        """The value of one of the row's fields, which names a parameter or is a constant."""
        return self.values.get(field) if isinstance(field, str) else Const(field)

    def count(self, m: Machine) -> int | None:
        """The number of workers, if it is known."""
        return number_of(m, self.get(self.launcher.workers))
