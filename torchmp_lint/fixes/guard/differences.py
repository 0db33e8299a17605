"""What a spawned worker would silently find otherwise than a forked one.

A guard, or a lambda that becomes a function, lets such a worker start where it used to raise. Each
function gives the reason, or "" if there is no such difference.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from itertools import product
from pathlib import PurePath

from ...models.tables.calls import LOGGING_METHODS
from ...syntax import nodes as ir
from ...timeline import uses
from ...timeline.events import Assignment, Clock, Draw, Event, Hashing, Process, Seed, Setting
from ...timeline.facts import State, Whole
from ...timeline.frames import Site
from ...timeline.happens_before import may_precede
from ...timeline.timeline import Timeline
from ...timeline.values import Const, External, Kind, Obj, Scope
from ..changes import changes_before
from ..plan import where
from ..scoping import (
    DEFINITIONS,
    bound_in,
    free_names,
    own_scope,
    root_name,
    targets_in,
    top_level_at,
)
from . import unreached
from .dependents import global_reads, top_of
from .wrapping import is_guard

_ASK_FOR_FOLDER = (
    *("os.getcwd", "pathlib.Path.cwd", "os.path.abspath", "os.path.realpath", "builtins.open"),
)
_MOVES = ("os.chdir", "hydra.main")
"""Hydra moves to its output folder by default before 1.2, and whenever a command asks for it."""


def under_spawn(timeline: Timeline, workers: list[Process], guarded: Set[ir.Stmt]) -> str:
    """`guarded` are the statements that the fix puts under a guard."""
    family = [each for worker in workers for each in worker.family()]
    return (
        varying_global(timeline, workers)
        or _other_hashes(family)
        or _other_folder(timeline, workers)
        or _changed_class(timeline, family, guarded)
        or unreached.connection(timeline, workers)
        or unreached.change(timeline, workers)
    )


def as_it_stands(timeline: Timeline, workers: list[Process]) -> str:
    """For a fix that leaves the script's guards as they are."""
    return (
        _lost_change(timeline, workers)
        or varying_global(timeline, workers, in_script=True)
        or under_spawn(timeline, workers, set())
    )


def _lost_change(timeline: Timeline, workers: list[Process]) -> str:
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


def varying_global(timeline: Timeline, workers: list[Process], *, in_script: bool = False) -> str:
    """One that each import computes anew, and that is random, time-based or in a set's order.

    The script's own top level counts only if asked for, since a guard decides what of it stays.
    """
    imported = [each for each in timeline.main.events if each.at_import]
    seeds = [each for each in imported if isinstance(each, Seed)]
    sources = (
        _in_module(each.site)
        for each in imported
        if isinstance(each, Clock | Draw) and not _is_seeded(each, seeds)
        if in_script or not timeline.runs_on_reimport(each)
    )
    name, top = next(_read_by(workers, sources), ("", None))
    return f"each worker would compute a different `{name}` at {where(top)}" if top else ""


def _is_seeded(event: Event, seeds: list[Seed]) -> bool:
    """By the module that draws, so that nothing can come between the two."""
    if not isinstance(event, Draw):
        return False
    if isinstance(event.source, Obj):
        return State.SEEDED in event.source.state
    own = [each for each in seeds if each.source == event.source]
    return all(each.is_constant for each in own) and any(
        each.index < event.index
        and each.path <= event.path
        and _in_module(each.site).frame is _in_module(event.site).frame
        for each in own
    )


def _other_hashes(workers: list[Process]) -> str:
    """An object's own `__hash__` only has to agree with itself."""
    for hashing in (e for worker in workers for e in worker.all(Hashing) if not e.is_order):
        function = hashing.site.frame.function
        if function is None or function.code.name != "__hash__":
            return f"each worker would compute other hashes at {where(hashing.site)}"
    return ""


def _other_folder(timeline: Timeline, workers: list[Process]) -> str:
    """Its import runs in the folder that the parent has by then."""
    launches = [each.launch for each in workers if each.launch]
    for move in (each for each in timeline.main.all(Setting) if each.name in _MOVES):
        name, top = next(_read_by(workers, _taken_from_folder(timeline, move)), ("", None))
        if top and any(may_precede(move, each) for each in launches):
            place = where(move.site)
            return f"after {place}, each worker would get another `{name}` at {where(top)}"
    return ""


def _taken_from_folder(timeline: Timeline, move: Setting) -> Iterator[Site]:
    """The module-level calls, ahead of the move, whose results depend on the working folder."""
    moved_at = move.site.stack()[0].node.start
    for frame in (each for each in timeline.frames_of_main if each.function is None):
        for call, name in frame.library_calls.items():
            site = Site(frame, None, call)
            asks = name in _ASK_FOR_FOLDER or (name == "pathlib.Path" and _is_resolved(site))
            is_relative = asks and all(map(_is_relative, call.args[:1]))
            if is_relative and site.stack()[0].node.start < moved_at:
                yield site


def _is_resolved(path: Site) -> bool:
    holder = uses.parent(path)
    return isinstance(holder, ir.Attribute) and holder.name in ("resolve", "absolute", "read_text")


def _is_relative(path: ir.Argument) -> bool:
    return isinstance(path.value, ir.Constant) and not PurePath(str(path.value.value)).is_absolute()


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
    changes = [(e, read) for read in reads for e in (*read.assignments, *read.inner_changes)]
    stores = {_top_of(_in_module(e.site)): read for e, read in changes if e.at_import}
    for source in dict.fromkeys(sources) if reads else ():
        module = source.frame.scope.module
        statements, names = _following_from(source)
        for name in sorted(names):
            if (module, name) in slots or module.attrs.get(name) in values:
                yield name, source
        for read in (stores[each] for each in statements if each in stores):
            yield read.site.unit.text(read.site.node), source


def _top_of(site: Site) -> ir.Stmt:
    return top_level_at(site.unit, site.node.start)


def _following_from(source: Site) -> tuple[list[ir.Stmt], set[str]]:
    """Its statement and the later ones that use the outcome, with the names that they change."""
    first = _top_of(source)
    module = source.frame.scope.module
    libraries = {key for key, value in module.attrs.items() if isinstance(value, External | Scope)}
    names = _changed_by(first)
    if isinstance(first, ir.Evaluate) and isinstance(source.node, ir.Call):
        is_shuffle = first.value is source.node and "shuffle" in source.library_name
        names |= {root_name(each.value) or "" for each in source.node.args if is_shuffle}
    statements, names = [first], names - libraries
    for top in source.unit.module.body.statements:
        is_later = top.start > first.start and not isinstance(top, DEFINITIONS)
        if is_later and not names.isdisjoint(free_names(top, into_functions=False)):
            statements.append(top)
            names |= _changed_by(top) - libraries
    return statements, names


def _changed_by(top: ir.Stmt) -> set[str]:
    changed = list(targets_in(top))
    for each in own_scope(top):
        match each:
            case ir.Evaluate(value=ir.Call(func=ir.Attribute(name=name) as method)):
                changed += [method] * (name not in LOGGING_METHODS)
    return bound_in(top) | set(filter(None, map(root_name, changed)))
