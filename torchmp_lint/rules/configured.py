"""The lines of configuration files that a violation depends on."""

from __future__ import annotations

from collections.abc import Iterator

from ..diagnostics.finding import Excerpt
from ..timeline.values import Flag, alternatives
from .catalogue import TracePoint, Violation
from .provisos import launches_behind


def configuration_behind(violation: Violation) -> list[Excerpt]:
    """Those that set up its launches, and those that name the GPU in a step of its trace."""
    lines = [line for launch in launches_behind(violation) for line in launch.configured]
    lines += [line for point in violation.trace for line in _devices_at(point)]
    return list(dict.fromkeys(lines))


def _devices_at(point: TracePoint) -> Iterator[Excerpt]:
    step = point.site.node
    for node, value in point.site.frame.seen:
        for each in alternatives(value) if step.start <= node.start < step.end else ():
            if isinstance(each, Flag) and str(each.default).startswith("cuda"):
                yield from each.lines
