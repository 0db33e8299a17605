"""What a script's workers rely on."""

from __future__ import annotations

from ...index.modules import Unit
from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.events import (
    Assignment,
    Draw,
    Event,
    GlobalRead,
    Opaque,
    Payload,
    Process,
    Seed,
    Unfollowed,
    Write,
)
from ...timeline.facts import GlobalGenerator
from ...timeline.frames import Site
from ...timeline.timeline import Timeline
from ...timeline.values import Class, Function, Scope, objects
from ..scoping import DEFINITIONS, bound_in, free_names, top_level_of
from ..unfollowed import Variable

_IMPLICIT_METHODS = ("__setstate__", "__reduce__", "__new__", "__len__", "__getitems__", "__del__")


def top_of(event: Event) -> ir.Stmt | None:
    """The script's top-level statement during which an event of the main process happens."""
    return top_at(event.site)


def top_at(site: Site) -> ir.Stmt | None:
    statement = site.stack()[0].statement
    return statement and top_level_of(statement)


def global_reads(workers: list[Process]) -> list[GlobalRead]:
    return [read for worker in workers for each in worker.family() for read in each.all(GlobalRead)]


def unfollowed_calls(workers: list[Process]) -> list[Unfollowed]:
    return [call for worker in workers for each in worker.family() for call in each.all(Unfollowed)]


def names_for_worker(timeline: Timeline, process: Process, *, by_value: bool = False) -> set[str]:
    """The script's globals that a worker may read: those seen, and those on paths not followed.

    With `by_value`, leave out those that the runtime sends along with a lambda or the like.
    """
    script = timeline.entry
    names: set[str] = set()
    functions: list[Function] = []
    for each in process.family():
        for read in each.all(GlobalRead):
            if isinstance(read.owner, Scope) and read.owner.unit is script:
                names.update([] if by_value and read.comes_along else [str(read.key)])
        names.update(_names_to_pickle(script, each.payload) if not by_value else ())
        functions += [frame.function for frame in timeline.frames_of(each) if frame.function]
        unfollowed = not each.resolved or bool(each.all(Opaque))
        for definition in each.payload.definitions:
            functions += _functions_of(definition, whole=unfollowed)
    defined = {
        name
        for top in script.module.body.statements
        if isinstance(top, DEFINITIONS)
        for name in bound_in(top)
    }
    for function in dict.fromkeys(functions):
        if function.site.unit is script:
            sent = (
                by_value and function.travels_by_value and function.scope.process is timeline.main
            )
            names |= _globals_of(function) & defined if sent else _globals_of(function)
    return names


def _names_to_pickle(script: Unit, load: Payload) -> set[str]:
    found = (each for each in load.definitions if each.site.unit is script and not each.is_local)
    return {each.code.name if isinstance(each, Function) else each.name for each in found}


def _globals_of(function: Function) -> set[str]:
    names, scope = free_names(function.code), function.scope
    while scope.parent is not None:
        names, scope = names - scope.names.bound, scope.parent
    return names


def _functions_of(definition: Function | Class, *, whole: bool) -> list[Function]:
    """For a class: all its methods, or only those that are called without being followed."""
    if isinstance(definition, Function):
        return [definition]
    members = (each for cls in definition.mro for each in cls.attrs.values())
    methods = (each for each in members if isinstance(each, Function))
    return [each for each in methods if whole or each.code.name in _IMPLICIT_METHODS]


def assigning_statements(
    timeline: Timeline, workers: list[Process], unseen: set[Variable]
) -> set[ir.Stmt]:
    """The top-level statements that set, at any depth of calls, what workers read.

    `unseen` are the globals that they may read in calls that were not followed.
    """
    reads = global_reads(workers)
    slots = {(read.owner, read.key) for read in reads} | unseen
    reached = {each for read in reads for each in read.payload.objects}
    values = (each for owner, name in unseen for each in objects(owner.attrs.get(name)))
    reached.update(each for each in values if not isinstance(each, Scope))
    unnamed = {each for read in reads for each in read.inner_changes}
    changes: list[Event] = [
        each
        for each in timeline.main.all(Assignment)
        if (each.owner, each.key) in slots or each.owner in reached or each in unnamed
    ]
    changes += [each for each in timeline.main.all(Write) if each.storages & reached]
    return {top for each in changes if each.at_import and (top := top_of(each))}


def drawn_from(workers: list[Process]) -> set[GlobalGenerator]:
    """The generators that workers use as they find them."""
    return {
        draw.source
        for worker in workers
        if worker.form is not Form.LOADER and not worker.all(Seed)
        for draw in worker.all(Draw)
        if not draw.indirect and isinstance(draw.source, GlobalGenerator)
    }
