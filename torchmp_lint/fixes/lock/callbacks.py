"""Finds the program's code that a library may run in the middle of a span."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...index.modules import CodeId
from ...models.tables import callbacks as table
from ...syntax import nodes as ir
from ...timeline.events import Process
from ...timeline.frames import Frame
from ...timeline.timeline import Timeline
from ...timeline.values import Bound, Class, External, Function, Method, Value, alternatives
from ..evidence import Evidence
from ..lookup import Lookup
from ..plan import position


class Callback(NamedTuple):
    value: Value | None
    """None if it is not known."""
    at: str
    is_for_output: bool = False
    """Whether it runs only when something is printed or logged."""


def in_place(evidence: Evidence, code: CodeId, processes: set[Process]) -> Iterator[Callback]:
    """What these processes set up, or any module does when it is imported."""
    for timeline in evidence.timelines_running(code):
        for frame, callback in evidence.once(_callbacks, timeline):
            if frame.scope.process in processes or frame.function is None:
                yield callback


def _callbacks(timeline: Timeline) -> list[tuple[Frame, Callback]]:
    return [
        (frame, callback)
        for frame in timeline.frames
        for callback in (*_registered(frame), *_overrides(frame), *_streams(frame))
    ]


def _registered(frame: Frame) -> Iterator[Callback]:
    for call, callee, _ in frame.calls:
        name = call.func.name if isinstance(call.func, ir.Attribute) else ""
        if isinstance(callee, External | Method):
            name = callee.name
        if (first := table.position_of_callback(name)) is None:
            continue
        at = position(frame.unit, call)
        for argument in call.args[first:]:
            if not isinstance(argument.value, ir.Constant):
                found: Sequence[Value | None] = Lookup([frame]).values(argument.value) or [None]
                yield from (Callback(each, at, name in table.FOR_OUTPUT) for each in found)


def _overrides(frame: Frame) -> Iterator[Callback]:
    """The methods of subclasses that a library finds by itself, such as a log handler's."""
    for node, cls in frame.seen:
        if isinstance(cls, Class) and cls.library_base is not None:
            base = cls.library_base.name
            for name in table.methods_called_back(base):
                for method in alternatives(cls.find(name)):
                    yield Callback(method, position(frame.unit, node), base.startswith("logging."))


def _streams(frame: Frame) -> Iterator[Callback]:
    """Any file-like object of the program's may stand in for stdout, or be a logger's stream."""
    for call, callee, made in frame.calls:
        if isinstance(callee, Class) and callee.find("write") and _redirects(frame):
            for name in table.STREAM_METHODS:
                for method in alternatives(callee.find(name)):
                    bound = Bound(method, made) if isinstance(method, Function) else method
                    yield Callback(bound, position(frame.unit, call), is_for_output=True)


def _redirects(frame: Frame) -> bool:
    return any(map(frame.unit.outline.mentions, table.REDIRECTIONS))
