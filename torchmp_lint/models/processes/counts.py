"""What a value says about the number of workers."""

from __future__ import annotations

from collections.abc import Iterable

from ...interpreter.machine import Machine
from ...timeline.events import Workers
from ...timeline.path_conditions import ALWAYS, Condition, compared
from ...timeline.values import VAGUE, Choice, Const, Flag, Obj, Value, known

_POSITIVE = (("", None, True), (">", 0, True), (">=", 1, True), ("==", 0, False))
_SEVERAL = ((">", 1, True), (">=", 2, True))


def workers_of(value: Value | None) -> Workers:
    """For a count of which 0 means that the work stays in the process."""
    if value is None:
        return Workers.NONE
    count = known(value)
    if isinstance(value, Const):
        return Workers.SOME if type(count) is int and count > 0 else Workers.NONE
    if not isinstance(value, Flag) or value.is_estimate or type(count) is not int:
        return Workers.UNKNOWN
    if count > 0:
        return Workers.SOME
    if count < 0:
        return Workers.UNKNOWN  # By custom, the program replaces it with the number of CPUs.
    return Workers.NONE if value.lines else Workers.NONE_BY_DEFAULT


def number_of(m: Machine, value: Value | None) -> int | None:
    """The count, if it is known and above 0."""
    count = None if isinstance(value, Flag) and value.is_estimate else m.presumed(value)
    return count if type(count) is int and count > 0 else None


def is_positive(value: Value) -> Condition:
    """There are workers only where a test of their number says so too."""
    if isinstance(value, Choice):
        return frozenset(compared(value.subject, *test) for test in _POSITIVE)
    return _tested(value, _POSITIVE)


def is_several(value: Value | None) -> Condition:
    return _tested(value, _SEVERAL)


def _tested(value: Value | None, tests: Iterable[tuple[str, int | None, bool]]) -> Condition:
    if isinstance(value, Flag) or (isinstance(value, Obj) and value.kind in VAGUE):
        return frozenset(compared(value, *test) for test in tests)
    return ALWAYS
