"""What depends on a setting that names code. The analysis has followed only its default."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..timeline.events import Choose
from ..timeline.frames import Frame
from ..timeline.timeline import Timeline
from ..timeline.values import Bound, External, Method, Obj, Value, alternatives, objects


def choice_of_calls(timeline: Timeline, frames: Iterable[Frame]) -> Choose | None:
    """Where a setting names the function of one of these calls, or what it is a method of."""
    return choice_of(timeline, (e for frame in frames for e in (frame.function, frame.receiver)))


def choice_of(timeline: Timeline, values: Iterable[Value | None]) -> Choose | None:
    """Where a setting names one of these, its class, or a function that has returned it."""
    if not (choices := timeline.all(Choose)):
        return None
    options = {each for value in values for each in alternatives(value)}
    behind = {source for each in options for source in _sources(each)}
    for frame in timeline.frames:
        results = (each for _, result in frame.results for each in objects(result))
        if frame.function is not None and not behind.isdisjoint(results):
            behind.add(frame.function)
    return next((each for each in choices if each.code in behind), None)


def choice_of_name(timeline: Timeline, name: str) -> Choose | None:
    """Where a setting names a library's class, or the module or context that it is in."""
    for each in timeline.all(Choose):
        if isinstance(each.code, External) and f"{name}.".startswith(f"{each.code.name}."):
            return each
    return None


def _sources(value: Value) -> Iterator[Value | None]:
    yield value
    if isinstance(value, Bound):
        yield value.function
    if isinstance(value, Bound | Method):
        yield from _sources(value.receiver)
    elif isinstance(value, Obj):
        yield from (value.cls, External(value.maker))
