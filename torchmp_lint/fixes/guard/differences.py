"""What a spawned worker would silently find otherwise than a forked one.

A guard, or a lambda that becomes a function, lets such a worker start where it used to raise. Each
function gives the reason, or "" if there is no such difference.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from itertools import product

from ...syntax import nodes as ir
from ...timeline.events import Assignment, Clock, Draw, Event, Hashing, Process, Seed, Setting
from ...timeline.facts import Whole
from ...timeline.frames import Site
from ...timeline.happens_before import may_precede
from ...timeline.timeline import Timeline
from ...timeline.values import Const, Kind
from ..changes import changes_before
from ..plan import where
from ..scoping import DEFINITIONS, bound_in, free_names, root_name, targets_in, top_level_at
from .dependents import global_reads, top_of
from .wrapping import is_guard

_ASK_FOR_FOLDER = ("os.getcwd", "pathlib.Path.cwd", "os.path.abspath", "os.path.realpath")


def under_spawn(timeline: Timeline, workers: list[Process], guarded: Set[ir.Stmt]) -> str:
    """`guarded` are the statements that the fix puts under a guard."""
    family = [each for worker in workers for each in worker.family()]
    return (
        varying_import(timeline, workers)
        or other_hashes(family)
        or _other_folder(timeline, workers)
        or _changed_class(timeline, family, guarded)
    )


def lost_change(timeline: Timeline, workers: list[Process]) -> str:
    """To a global that they read, by code that a guard already keeps from them."""
    for read in global_reads(workers):
        changes = (each for each in read.inner_changes if not each.at_import)
        if read.parent_only_assignment or read.connection or any(changes):
            return f"a spawned worker would lose what {where(read.site)} reads"
    for change in changes_before(timeline, workers):
        is_skipped = not change.at_import or (change.top and is_guard(timeline.entry, change.top))
        if is_skipped and not change.is_unknown:
            return f"{where(change.site)} may change a global that workers read"
    return ""


def varying_import(timeline: Timeline, workers: list[Process]) -> str:
    """A global of an imported module that is random, time-based or in the order of a set."""
    imported = [e for e in timeline.main.events if e.at_import and not timeline.runs_on_reimport(e)]
    seeds = [each for each in imported if isinstance(each, Seed) and each.is_constant]
    varying = (e for e in imported if isinstance(e, Clock | Draw) and not _is_seeded(e, seeds))
    for name, top in _read_by(workers, (_in_module(each.site) for each in varying)):
        return f"each worker would compute a different `{name}` at {where(top)}"
    return ""


def other_hashes(workers: list[Process]) -> str:
    for hashing in (e for worker in workers for e in worker.all(Hashing) if not e.is_order):
        return f"each worker would compute other hashes at {where(hashing.site)}"
    return ""


def _is_seeded(event: Event, seeds: list[Seed]) -> bool:
    """By the module that draws, so that nothing can come between the two."""
    return isinstance(event, Draw) and any(
        each.source == event.source
        and each.index < event.index
        and each.path <= event.path
        and _in_module(each.site).frame is _in_module(event.site).frame
        for each in seeds
    )


def _other_folder(timeline: Timeline, workers: list[Process]) -> str:
    """Its import runs in the folder that the parent has by then."""
    launches = [each.launch for each in workers if each.launch]
    for move in (each for each in timeline.main.all(Setting) if each.name == "os.chdir"):
        if any(may_precede(move, each) for each in launches):
            for name, top in _read_by(workers, _taken_from_folder(timeline, move)):
                place = where(move.site)
                return f"after {place}, each worker would get another `{name}` at {where(top)}"
    return ""


def _taken_from_folder(timeline: Timeline, move: Setting) -> Iterator[Site]:
    """The module-level calls, ahead of the move, whose results depend on the working folder."""
    moved_at = move.site.stack()[0].node.start
    for frame in (each for each in timeline.frames_of_main if each.function is None):
        for call, name in frame.library_calls.items():
            site = Site(frame, None, call)
            is_relative = name in _ASK_FOR_FOLDER and "__file__" not in free_names(call)
            if is_relative and site.stack()[0].node.start < moved_at:
                yield site


def _changed_class(timeline: Timeline, workers: list[Process], guarded: Set[ir.Stmt]) -> str:
    """Also under a computed name, or between two starts of the workers, which no read shows."""
    changes = (each for each in timeline.main.all(Assignment) if each.owner.kind is Kind.CLASS)
    skipped = [each for each in changes if not each.at_import or top_of(each) in guarded]
    for change, worker in product(skipped, workers):
        key = change.key if isinstance(change.key, str) else Whole.CONTENTS
        is_earlier = worker.launch is not None and may_precede(change, worker.launch)
        if is_earlier and timeline.looks_at(worker, change.owner, key):
            return f"a spawned worker would not see what {where(change.site)} sets"
    return ""


def _in_module(site: Site) -> Site:
    """The step of the innermost top level that leads there."""
    return [each for each in site.stack() if each.frame.function is None][-1]


def _read_by(workers: list[Process], sources: Iterable[Site]) -> Iterator[tuple[str, Site]]:
    """The globals that the workers read, and that follow from one of these module-level places."""
    reads = global_reads(workers)
    slots = {(each.owner, each.key) for each in reads}
    values = {each.value for each in reads if not isinstance(each.value, Const)}
    for source in dict.fromkeys(sources) if reads else ():
        module = source.frame.scope.module
        for name in sorted(_following_from(source)):
            if (module, name) in slots or module.attrs.get(name) in values:
                yield name, source


def _following_from(source: Site) -> set[str]:
    """What its statement sets or works on, and what later statements make of that."""
    first = top_level_at(source.unit, source.node.start)
    names = _changed_by(first)
    for top in source.unit.module.body.statements:
        is_later = top.start > first.start and not isinstance(top, DEFINITIONS)
        if is_later and not names.isdisjoint(free_names(top, into_functions=False)):
            names |= _changed_by(top)
    return names


def _changed_by(top: ir.Stmt) -> set[str]:
    changed = list(targets_in(top))
    match top:
        case ir.Evaluate(value=ir.Call(func=func, args=args)):
            changed += [func, *(each.value for each in args)]
    return bound_in(top) | set(filter(None, map(root_name, changed)))
