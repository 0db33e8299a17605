"""The state of the process: each call before a launch has to set none, or what a worker gets."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cached_property

from ...models.tables.call_effects import behaviour_of, is_known_library
from ...models.tables.calls import LOGGING_METHODS
from ...models.tables.names import KNOW_THE_RANK
from ...syntax import nodes as ir
from ...timeline.effects import Effect
from ...timeline.events import (
    Event,
    FileWrite,
    Hashing,
    Import,
    LibraryCall,
    Process,
    Setting,
    Unfollowed,
)
from ...timeline.facts import Reach
from ...timeline.frames import Site
from ...timeline.timeline import Timeline
from ..plan import Plan, where
from .parent import Parent

_HDF5 = "h5py.File"
_PLOTTING_METHODS = frozenset("plot imshow hist bar boxplot savefig".split())


def check(plan: Plan, parent: Parent) -> None:
    usage = _Usage(parent)
    for event in parent.repeated:
        if isinstance(event, Setting) and event.reach is Reach.FORK:
            plan.doubt(f"workers would not inherit what {where(event.site)} sets up")
    for event in parent.skipped:
        if isinstance(event, Setting):
            if usage.would_miss(event.name, event.reach):
                plan.doubt(f"workers would not inherit what {where(event.site)} sets up")
            elif event.reach is Reach.RUNTIME:
                plan.carried = plan.carried or f"what {where(event.site)} sets up"
        elif _may_set_up(event, usage):
            plan.doubt(f"the call of {where(event.site)} may set up what only a fork inherits")
        elif isinstance(event, Import) and usage.would_miss_import(event):
            plan.doubt(f"workers would not import what {where(event.site)} does")
    unfollowed = [each for each in parent.skipped if isinstance(each, Unfollowed)]
    if usage.would_miss_any(parent.footprints.of(unfollowed).library_uses):
        uses = ((each, parent.footprints.of([each]).library_uses) for each in unfollowed)
        call = next((each for each, names in uses if usage.would_miss_any(names)), unfollowed[0])
        plan.doubt(f"the call of {where(call.site)} is not followed, and may set up the process")
    _check_group(plan, parent)
    _check_file_locks(plan, parent)
    for worker in parent.workers:
        for hashing in (each for each in worker.all(Hashing) if not each.is_order):
            plan.doubt(f"each worker would compute other hashes at {where(hashing.site)}")


def _check_group(plan: Plan, parent: Parent) -> None:
    """A forked worker finds itself in its parent's process group, and with accelerate's state."""
    timeline, ancestors = parent.timeline, parent.ancestors
    has_state = any(each.group for each in ancestors) or any(_stateful_uses(timeline, ancestors))
    for site in _stateful_uses(timeline, parent.workers) if has_state else ():
        plan.doubt(f"{where(site)} may need what the parent has set up, such as its process group")


def _check_file_locks(plan: Plan, parent: Parent) -> None:
    """HDF5 locks a file that is open for writing. A forked worker shares that lock."""
    theirs = parent.worker_frames
    if not any(_HDF5 in frame.library_calls.values() for frame in theirs):
        return
    for site in (each.site for each in parent.skipped if isinstance(each, FileWrite)):
        if site.library_name == _HDF5 and not _is_closed(site, parent):
            plan.doubt(f"a spawned worker could not open the file that {where(site)} has locked")


def _is_closed(opened: Site, parent: Parent) -> bool:
    """By the end of its `with`, before any launch."""
    block = opened.statement
    return isinstance(block, ir.With) and not any(
        site.unit is opened.unit and block.start <= site.node.start < block.end
        for launch in parent.launches
        for site in launch.site.stack()
    )


def _stateful_uses(timeline: Timeline, processes: list[Process]) -> Iterator[Site]:
    for frame in (frame for each in processes for frame in timeline.frames_of(each)):
        for node, name in frame.library_calls.items():
            if name.startswith(KNOW_THE_RANK):
                yield Site(frame, None, node)


def _may_set_up(event: Event, usage: _Usage) -> bool:
    return isinstance(event, LibraryCall) and usage.would_miss_call(event.name, event.effect)


class _Usage:
    """Which libraries the workers use."""

    def __init__(self, parent: Parent) -> None:
        self._parent = parent
        self._frames = parent.worker_frames
        self._unfollowed = [call for each in parent.workers for call in each.all(Unfollowed)]

    def would_miss(self, name: str, reach: Reach) -> bool:
        if reach is Reach.LIBRARY:
            return _package(name) in self._packages
        return reach in (Reach.IMPORT, Reach.FORK)

    def would_miss_call(self, name: str, effect: Effect) -> bool:
        if effect is Effect.CONFIGURE:
            return self.would_miss(name, behaviour_of(name).reach)
        return effect is Effect.UNKNOWN

    def would_miss_any(self, names: set[str]) -> bool:
        calls = (name for name in names if "." in name or not _is_quiet_import(name))
        return any(self.would_miss_call(name, behaviour_of(name).effect) for name in calls)

    def would_miss_import(self, event: Import) -> bool:
        """A library may register things with another as it loads. Own modules are seen running."""
        own = (each for worker in self._parent.workers for each in worker.all(Import))
        is_repeated = any(each.name == event.name for each in own)
        return not (event.files or is_repeated or _is_quiet_import(event.name))

    @cached_property
    def _packages(self) -> set[str]:
        used = {name for frame in self._frames for name in frame.library_calls.values()}
        used |= self._parent.footprints.of(self._unfollowed).library_uses
        codes = {frame.function.code for frame in self._frames if frame.function}
        nodes = (node for code in codes for node in ir.walk(code))
        methods = {each.name for each in nodes if isinstance(each, ir.Attribute)}
        if self._unfollowed or methods & LOGGING_METHODS:
            used.add("logging")
        if methods & _PLOTTING_METHODS:
            used.add("matplotlib")
        found = set(map(_package, used))
        return found | {"matplotlib", "seaborn"} if found & {"matplotlib", "seaborn"} else found


def _package(name: str) -> str:
    return name.partition(".")[0]


def _is_quiet_import(name: str) -> bool:
    return _package(name) in sys.stdlib_module_names or is_known_library(_package(name))
