"""Clocks, and tests of the platform."""

from __future__ import annotations

from ...interpreter.invocation import Invocation
from ...interpreter.language.operators import has_affix
from ...interpreter.machine import Machine
from ...timeline.events import Clock
from ...timeline.values import External, Kind, Value
from ..registry import function
from ..tables.calls import Meaning


@function(Meaning.CLOCK)
def _clock(m: Machine, call: Invocation) -> Value:
    m.emit(Clock())
    return m.new(Kind.DATA, call.name)


@function(Meaning.PLATFORM)
def _platform(m: Machine, call: Invocation) -> Value:
    if call.last_name != "startswith":
        return External(f"{call.name}()")
    name = External(call.name.removesuffix(".startswith"))
    return has_affix(m, "startswith", name, call.get(0) or m.data()) or m.data()
