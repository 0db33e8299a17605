"""Clocks, and tests of the platform."""

from __future__ import annotations

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Clock
from ...timeline.path_conditions import compared
from ...timeline.platforms import subject_for
from ...timeline.values import FALSE, TRUE, Const, External, Kind, Value, join
from ..registry import function
from ..tables.calls import Meaning


@function(Meaning.CLOCK)
def _clock(m: Machine, call: Invocation) -> Value:
    m.emit(Clock())
    return m.new(Kind.DATA, call.name)


@function(Meaning.PLATFORM)
def _platform(m: Machine, call: Invocation) -> Value:
    if call.last_name == "system":
        return External("platform.system()")
    prefix = call.get(0)
    if not isinstance(prefix, Const):
        return m.data()
    predicate = compared(subject_for("sys.platform"), "startswith", prefix.value, True)
    arms = [(frozenset({predicate}), TRUE), (frozenset({predicate.negated()}), FALSE)]
    return join(arms, m.tick()) or m.data()
