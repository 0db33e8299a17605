"""Splits what a parent does before a launch by whether a worker's import does it again."""

from __future__ import annotations

import re
from collections.abc import Set
from functools import cached_property
from pathlib import Path

from ...syntax import nodes as ir
from ...timeline.events import Event, Import, Launch, Process
from ...timeline.frames import Frame, Site
from ...timeline.timeline import Timeline
from ..changes import follows
from ..guard.dependents import top_of
from ..guard.wrapping import is_guard
from ..scoping import top_level_at
from ..unfollowed import Footprints

_EXAMINED = (ir.Call, ir.Attribute, ir.Subscript, ir.Operation, ir.ClassDef, ir.Delete)
_ASSIGNMENT = re.compile(r" *=[^=]")


class Parent:
    def __init__(
        self,
        timeline: Timeline,
        launches: list[Launch],
        workers: list[Process],
        guarded: set[ir.Stmt],
    ) -> None:
        """`guarded` are the statements that the fix puts under a guard."""
        self.timeline, self.launches, self.guarded = timeline, launches, guarded
        self.workers = [each for worker in workers for each in worker.family()]
        self.ancestors = _ancestors(launches)
        self.footprints = Footprints()
        self.imported_late = {
            path
            for each in timeline.main.all(Import)
            if not each.at_import or top_of(each) in guarded
            for path in each.files
        }
        self.repeated: list[Event] = []
        self.skipped: list[Event] = []
        """What a forked worker would have inherited the results of."""
        for process in self.ancestors:
            for event in process.events:
                if self.repeats(event):
                    self.repeated.append(event)
                elif process is not launches[0].process or self._precedes(event.site):
                    self.skipped.append(event)

    def repeats(self, event: Event) -> bool:
        return (
            event.at_import and top_of(event) not in self.guarded and not self.is_late(event.site)
        )

    def is_late(self, site: Site) -> bool:
        """Whether it is part of the import of a module that only the guarded code asks for."""
        return is_during_import(site.frame, self.imported_late)

    @cached_property
    def worker_frames(self) -> list[Frame]:
        return [frame for each in self.workers for frame in self.timeline.frames_of(each)]

    @cached_property
    def skipped_nodes(self) -> list[Site]:
        """The code of the main process that comes before a launch, and that no import repeats."""
        return [
            site for site in self._nodes if not self._is_imported(site) and self._precedes(site)
        ]

    @cached_property
    def repeated_nodes(self) -> list[Site]:
        return list(filter(self._is_imported, self._nodes))

    @cached_property
    def _nodes(self) -> list[Site]:
        runs = {
            (frame.code_id, frame.call and frame.call.stack()[0].node): frame
            for frame in self.timeline.frames_of_main
        }
        return [
            Site(frame, None, node)
            for frame in runs.values()
            for node in ir.walk(
                frame.function.code.body if frame.function else frame.unit.module.body,
                into_functions=False,
            )
            if isinstance(node, _EXAMINED)
        ]

    def _is_imported(self, site: Site) -> bool:
        outermost = site.stack()[0]
        unit = outermost.unit
        if outermost.frame.function is not None or unit.source.is_notebook or self.is_late(site):
            return False
        if not unit.module.body.statements:
            return True
        top = top_level_at(unit, min(outermost.node.start, unit.module.body.statements[-1].start))
        return top not in self.guarded and not is_guard(unit, top)

    def _precedes(self, site: Site) -> bool:
        return not all(follows(site, launch) for launch in self.launches)


def is_during_import(frame: Frame, files: Set[Path]) -> bool:
    """Whether it is the top level of one of these, or is called from there."""
    frames = [frame, *(each.frame for each in (frame.call.stack() if frame.call else ()))]
    return any(each.function is None and each.unit.path in files for each in frames)


def is_assigned(site: Site) -> bool:
    return _ASSIGNMENT.match(site.unit.source.code, site.node.end) is not None


def _ancestors(launches: list[Launch]) -> list[Process]:
    found: dict[Process, None] = {}
    for launch in launches:
        process: Process | None = launch.process
        while process is not None:
            found[process] = None
            process = process.parent
    return list(found)
