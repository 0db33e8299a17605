"""Workers that a pool or an executor spawns after its first ones."""

from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.events import Assignment, Event, GlobalRead, Launch, Payload, Seed, Send, Write
from ...timeline.frames import Site
from ...timeline.happens_before import may_precede
from ...timeline.timeline import Timeline
from ...timeline.values import Kind, Obj, is_plain, objects, reached_from
from ..plan import Plan, named, where

_CHANGEABLE = (Kind.LIST, Kind.DICT, Kind.INSTANCE)


def check(
    plan: Plan, timeline: Timeline, launch: Launch, loads: list[Payload], reads: list[GlobalRead]
) -> None:
    """An executor forks all its workers at the first task, but spawns them one by one as needed.

    A late one would get what the parent has changed since.
    """
    tasks = [each for each in timeline.all(Send) if each.launch is launch and each.is_task]
    if launch.form is not Form.EXECUTOR or launch.count == 1 or not tasks:
        return
    given = {each for load in loads for each in load.objects}
    given |= {each for read in reads for each in read.payload.objects}
    between = (
        each
        for each in launch.process.events
        if _changes(each, given, reads)
        and any(may_precede(task, each, launch.handle.loops) for task in tasks)
        and any(may_precede(each, task, launch.handle.loops) for task in tasks)
    )
    for site in [*(each.site for each in between), *_touched_between(tasks, given)][:1]:
        plan.doubt(f"a worker that is spawned for a later task would see what {where(site)} does")


def check_replacements(plan: Plan, launch: Launch, loads: list[Payload]) -> None:
    """With `maxtasksperchild`, the initializer's arguments are pickled again for each worker."""
    given = {each for load in loads for each in load.objects}
    added = reached_from(given) - given if launch.tasks_per_worker else ()
    for each in sorted((e for e in added if not is_plain(e)), key=lambda e: e.born)[:1]:
        plan.doubt(f"a worker that replaces another would be handed {named(each)}")


def _changes(event: Event, given: set[Obj], reads: list[GlobalRead]) -> bool:
    if isinstance(event, Write):
        return any(e.root in given and not event.is_really_shared(e) for e in event.storages)
    if isinstance(event, Assignment):
        is_read = any((each.owner, each.key) == (event.owner, event.key) for each in reads)
        return is_read or event.owner in given
    return isinstance(event, Seed) and event.source in given


def _touched_between(tasks: list[Send], given: set[Obj]) -> Iterator[Site]:
    """Where the function that submits stores into a local object, or calls a method of it."""
    first, last = tasks[0].call, tasks[-1].call
    loops = [each.site.statement for each in tasks[0].own_loops if each.site.frame is first.frame]
    start = min([first.node.end, *(each.start for each in loops if each)])
    end = max([last.node.start, *(each.end for each in loops if each)])
    held = {
        node
        for node, value in first.frame.seen
        if start <= node.start < end and not given.isdisjoint(objects(value, *_CHANGEABLE))
    }
    function = first.frame.function
    for node in ir.walk(function.code.body if function else first.unit.module.body) if held else ():
        match node:
            case (
                ir.Assign(targets=[ir.Attribute(value=owner) | ir.Subscript(value=owner)])
                | ir.AugAssign(target=ir.Attribute(value=owner) | ir.Subscript(value=owner))
                | ir.Evaluate(value=ir.Call(func=ir.Attribute(value=owner)))
            ) if owner in held:
                yield first.at(node)
