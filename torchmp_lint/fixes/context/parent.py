"""Splits what a parent does before a launch by whether a worker's import does it again."""

from __future__ import annotations

from ...syntax import nodes as ir
from ...timeline.events import Event, Import, Launch, Process
from ...timeline.frames import Site
from ...timeline.timeline import Timeline
from ..changes import follows
from ..guard.dependents import top_of
from ..unfollowed import Footprints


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
        for process in _ancestors(launches):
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
        tops = (each for each in site.stack() if each.frame.function is None)
        return any(each.unit.path in self.imported_late for each in tops)

    def _precedes(self, site: Site) -> bool:
        return not all(follows(site, launch) for launch in self.launches)


def _ancestors(launches: list[Launch]) -> list[Process]:
    found: dict[Process, None] = {}
    for launch in launches:
        process: Process | None = launch.process
        while process is not None:
            found[process] = None
            process = process.parent
    return list(found)
