"""The lines of configuration files that a violation depends on."""

from __future__ import annotations

from collections.abc import Iterator

from ..diagnostics.finding import Excerpt
from ..timeline.path_conditions import ALWAYS, Condition
from ..timeline.values import Flag, alternatives
from .catalogue import TracePoint, Violation
from .provisos import launches_behind


def configuration_behind(violation: Violation) -> dict[Excerpt, str]:
    """Those that set up its launches, name its GPU or keep it from happening, with a note."""
    lines = [line for launch in launches_behind(violation) for line in launch.configured]
    lines += [line for point in violation.trace for line in _devices_at(point)]
    path = ALWAYS.union(*(point.path for point in violation.trace))
    against = sorted(
        lines_against(path), key=lambda each: (each.location.path, each.location.start)
    )
    return dict.fromkeys(lines, "") | dict.fromkeys(against, "what follows needs another value")


def lines_against(path: Condition) -> Iterator[Excerpt]:
    """Those whose values keep a run off the path."""
    flags = {each.subject for each in path if isinstance(each.subject, Flag) and each.subject.lines}
    for flag in flags:
        if not flag.may_be_default(path):
            yield from flag.lines


def _devices_at(point: TracePoint) -> Iterator[Excerpt]:
    step = point.site.node
    for node, value in point.site.frame.seen:
        for each in alternatives(value) if step.start <= node.start < step.end else ():
            if isinstance(each, Flag) and str(each.default).startswith("cuda"):
                yield from each.lines
