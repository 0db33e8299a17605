"""The settings, and the lines of configuration files, that a violation depends on."""

from __future__ import annotations

from collections.abc import Iterator

from ..diagnostics.finding import Excerpt
from ..syntax import nodes as ir
from ..timeline.events import Choose
from ..timeline.frames import Frame, Site
from ..timeline.path_conditions import ALWAYS, Condition
from ..timeline.timeline import Timeline
from ..timeline.values import (
    Class,
    Flag,
    Function,
    Value,
    alternatives,
    changed_settings,
    objects,
)
from .catalogue import TracePoint, Violation
from .provisos import facts_of, launches_behind

NEEDS_OTHER_VALUE = "what follows needs another value"


def configuration_behind(violation: Violation) -> dict[Excerpt, str]:
    """Those that set up its launches, name its GPU or keep it from happening, with a note."""
    lines = [line for launch in launches_behind(violation) for line in launch.configured]
    lines += [line for point in violation.trace for line in _devices_at(point)]
    path = ALWAYS.union(*(point.path for point in violation.trace))
    against = sorted(
        lines_against(path), key=lambda each: (each.location.path, each.location.start)
    )
    return dict.fromkeys(lines, "") | dict.fromkeys(against, NEEDS_OTHER_VALUE)


def options_against(violation: Violation) -> list[Site]:
    """The options of the command line whose defaults keep a run from the fault."""
    flags = (each for each in changed_settings(facts_of(violation)) if not each.lines)
    sites = {e.declared for each in flags for e in (each, *each.settings) if e.declared}
    return sorted(sites, key=lambda each: (each.unit.path, each.node.start))


def lines_against(path: Condition) -> Iterator[Excerpt]:
    """Those whose values keep a run off the path."""
    return (line for flag in changed_settings(path) for line in flag.lines)


def needs_other_choice(timeline: Timeline, violation: Violation) -> bool:
    """Whether it is in code that a setting's default names, on a path that needs another value."""
    path = ALWAYS.union(*(point.path for point in violation.trace))
    tested = {each.subject for each in path if isinstance(each.subject, Flag)}
    changed = [each.settings for each in tested if not each.may_be_default(path)]
    if not changed:
        return False
    for frame in {site.frame for point in violation.trace for site in point.site.stack()}:
        choices = [each for each in timeline.all(Choose) if _is_called_as(frame, each.code)]
        if choices and all(any(some <= e.by.settings for some in changed) for e in choices):
            return True
    return False


def _is_called_as(frame: Frame, chosen: Value) -> bool:
    """Whether it runs the chosen function, or is a method of an object of the chosen class.

    Code that is also called by its own name does not depend on the choice.
    """
    if isinstance(chosen, Function) and frame.function is chosen and frame.call is not None:
        return not _spells_out(frame.call, chosen.code.name)
    return isinstance(chosen, Class) and any(
        each.cls is chosen and not _spells_out(each.site, chosen.name)
        for each in objects(frame.receiver)
    )


def _spells_out(call: Site, name: str) -> bool:
    return bool(name) and ir.called_name(call.node) == name


def _devices_at(point: TracePoint) -> Iterator[Excerpt]:
    step = point.site.node
    for node, value in point.site.frame.seen:
        for each in alternatives(value) if step.start <= node.start < step.end else ():
            if isinstance(each, Flag) and str(each.default).startswith("cuda"):
                yield from each.lines
