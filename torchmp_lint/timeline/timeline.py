"""What every process of one program does, and the questions that rules ask about it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..index.modules import Unit
from ..settings.hosts import Hosts, Platform
from ..settings.launchers import Start
from ..settings.schema import Settings
from ..syntax import nodes as ir
from .events import E, Event, Launch, Parallel, Process, Starts
from .facts import Item, Tag, Whole
from .frames import Frame, Site
from .happens_before import may_precede
from .jobs import Job
from .path_conditions import Condition, compatible, older_than
from .platforms import hosts_where
from .races import Race, find_races
from .uses import may_read_entry
from .values import Obj, objects


@dataclass(eq=False)
class Timeline:
    entry: Unit
    function: str | None
    """The library function that the run starts in, or None for a script."""
    main: Process
    frames: list[Frame]
    settings: Settings
    cut_at: int | None
    uses_torch: bool
    files: frozenset[Path]
    """All that the run read, or tried to."""
    unresolved: frozenset[str]
    """The imports that the project has no module for."""

    @property
    def cut_short(self) -> bool:
        return self.cut_at is not None

    def is_past_budget(self, site: Site) -> bool:
        """Whether the call that it is in came after the budget had run out."""
        return self.cut_at is not None and site.frame.scope.born > self.cut_at

    @cached_property
    def processes(self) -> list[Process]:
        return list(self.main.family())

    @cached_property
    def races(self) -> list[Race]:
        return list(find_races(self.processes))

    @cached_property
    def jobs(self) -> list[Job]:
        found = (Job(each, each.group) for each in self.processes if each.group is not None)
        return [each for each in found if each.has_all_ranks]

    @property
    def workers(self) -> list[tuple[Process, Launch]]:
        return [(each, each.launch) for each in self.processes if each.launch is not None]

    def all(self, kind: type[E]) -> list[E]:
        return [event for process in self.processes for event in process.all(kind)]

    def forks(self, starts: Starts) -> list[Condition]:
        """The conditions under which these start methods may fork."""
        return [
            condition
            for condition, start in starts
            if start in (Start.FORK, Start.DEFAULT)
            and any(
                host.platform is not Platform.WINDOWS
                if start is Start.FORK
                else host.forks_by_default
                for host in hosts_where(condition, self.settings.hosts)
            )
        ]

    def spawns(self, starts: Starts, *, runtime: bool = False) -> list[Condition]:
        """The same for spawn and forkserver, and on request for the runtime's context."""
        return [
            condition
            for condition, start in starts
            if start in (Start.SPAWN, Start.FORKSERVER, Start.DEFAULT)
            or (runtime and start is Start.RUNTIME)
            if self.spawning_hosts([(condition, start)])
        ]

    def spawning_hosts(self, starts: Starts) -> Hosts:
        """Those on which these start methods may do anything else than fork."""
        return frozenset(
            host
            for condition, start in starts
            for host in hosts_where(condition, self.settings.hosts)
            if not (host.forks_by_default if start is Start.DEFAULT else start is Start.FORK)
            if start is not Start.UNKNOWN or len(starts) == 1
        )

    def forked_workers(self) -> list[tuple[Process, Launch]]:
        return [(process, launch) for process, launch in self.workers if self.forks(launch.starts)]

    def forked_at(self, launch: Launch, event: Event) -> bool:
        """Whether the child may have been forked, in a run in which it gets to the event."""
        return any(compatible(condition, event.path) for condition in self.forks(launch.starts))

    def inherits(self, launch: Launch) -> bool:
        """Whether the child may get private copies of tensors and generators, as under fork."""
        return bool(self.forks(launch.starts)) or any(s is Start.RUNTIME for _, s in launch.starts)

    def runs_on_reimport(self, event: Event) -> bool:
        """Whether the script's own top level leads to the event, outside any main guard."""
        tops = [site for site in event.site.stack() if site.frame.function is None]
        return event.at_import and len(tops) == 1 and self.function is None

    def frames_of(self, process: Process) -> list[Frame]:
        return self._frames_by_process.get(process, [])

    @cached_property
    def frames_of_main(self) -> list[Frame]:
        """With those of the modules' summaries, which belong to the process that recorded them."""
        own = ((each, each.scope.process) for each in self.frames)
        return [frame for frame, process in own if process is self.main or process.is_shared]

    @cached_property
    def _frames_by_process(self) -> dict[Process, list[Frame]]:
        found: dict[Process, list[Frame]] = {}
        for frame in self.frames:
            found.setdefault(frame.scope.process, []).append(frame)
        return found

    def looks(self, process: Process, owner: Obj, key: Hashable) -> Iterator[Site]:
        """Where a process reads this attribute of an object, or mentions a container or tensor."""
        for frame in self.frames_of(process):
            owners = dict.fromkeys(node for node, value in frame.seen if owner in objects(value))
            if key in (Whole.CONTENTS, Whole.VALUES):
                yield from (Site(frame, None, node) for node in owners)
            elif isinstance(key, Item) and owner.tag is Tag.CONFIGURATION:
                sites = (Site(frame, None, node) for node in owners)
                yield from (each for each in sites if may_read_entry(each, key.key))
            for node, _ in frame.seen if owners else ():
                if isinstance(node, ir.Attribute) and node.name == key and node.value in owners:
                    yield Site(frame, None, node)

    def looks_at(self, process: Process, owner: Obj, key: Hashable) -> bool:
        return key != Whole.VALUES and any(self.looks(process, owner, key))

    def before_fork(self, launch: Launch, kind: type[E]) -> Iterator[E]:
        """The events whose effects a child of this launch inherits, if it is forked."""
        conditions = self.forks(launch.starts)
        for event in launch.process.all(kind):
            # Each thread has an OpenMP pool of its own, and a fork copies one thread.
            if isinstance(event, Parallel) and event.thread is not launch.thread:
                continue
            if may_precede(event, launch) and any(compatible(c, event.path) for c in conditions):
                yield event
        if conditions and launch.process.launch is not None:
            yield from self.before_fork(launch.process.launch, kind)

    def across_fork(
        self, process: Process, kind: type[E], matters: Callable[[E], bool] = lambda _: True
    ) -> tuple[E | None, E | None]:
        """An event of the parent before the fork, and one of the child on the same path."""
        assert process.launch is not None
        later = [e for e in process.all(kind) if matters(e) and self.forked_at(process.launch, e)]
        first = None
        for before in self.before_fork(process.launch, kind):
            first = first or before
            for after in later:
                if _same_run(before, after):
                    return before, after
        return first, None


def _same_run(before: Event, after: Event) -> bool:
    repeating = [loop for loop in before.loops if loop in after.loops and loop.count != 1]
    path = older_than(before.path, repeating[0].born) if repeating else before.path
    return compatible(path, after.path)
