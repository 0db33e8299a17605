"""What can happen before what, and which processes are running meanwhile."""

from __future__ import annotations

from itertools import combinations

from ..settings.launchers import Form
from .events import Event, Process
from .frames import Loop
from .path_conditions import Condition, Subject, compatible, older_than
from .values import Obj


def common_loops(first: tuple[Loop, ...], second: tuple[Loop, ...]) -> list[Loop]:
    return [loop for loop in first if loop.count != 1 and loop in second]


def may_precede(first: Event, second: Event, beyond: tuple[Loop, ...] = ()) -> bool:
    """For two events of one process. An earlier pass of a loop counts, unless it is `beyond`."""
    if first.index < second.index and compatible(first.path, second.path):
        return True
    return any(
        compatible(older_than(first.path, loop.born), second.path)
        for loop in common_loops(first.own_loops, second.own_loops)
        if loop not in beyond
    )


def repeating_loops(event: Event) -> list[Loop]:
    return [loop for loop in event.own_loops if not loop.over_parameters]


def in_one_pass(first: Event, second: Event) -> bool:
    """Whether one process does both in the same pass of whatever loops repeat them."""
    return (
        first.process is second.process
        and repeating_loops(first) == repeating_loops(second)
        and compatible(first.path, second.path)
    )


def _ends_within(process: Process, loop: Loop) -> bool:
    """Whether each pass of the loop waits for the process that it has started."""
    assert process.begin is not None
    begun = process.begin
    return any(
        loop in join.loops
        and join.index > begun.index
        and not any(
            loop.born < predicate.subject.born < _innermost(join, loop)
            for predicate in join.path - begun.path
        )
        for join in process.joins
    )


def _innermost(join: Event, loop: Loop) -> float:
    """When the loop that goes through the handles began. Tests within it do not matter."""
    inner = join.loops[join.loops.index(loop) + 1 :]
    return inner[-1].born if inner else float("inf")


def multiplying_loops(process: Process) -> list[Loop]:
    """The loops that make several of this process run at once."""
    if process.begin is None:
        return []
    inherited = multiplying_loops(process.begin.process)
    if process.launch and process.launch.form.takes_tasks and process.launch.count == 1:
        return inherited
    own = [
        loop
        for loop in process.begin.own_loops
        if loop.count != 1
        and pass_number(process.begin.path, loop) is None
        and not _ends_within(process, loop)
        and process.form is not Form.LOADER
    ]
    return [*inherited, *own, *([process.worker_loop] if process.worker_loop else [])]


def are_several(processes: list[Process], made: Obj | None) -> bool:
    """Whether these are two or more workers, all with the same object if one is given."""
    launches = {process.launch for process in processes if process.launch is not None}
    if any(compatible(any_pass(a.path), b.path) for a, b in combinations(launches, 2)):
        return not (made and any(loop.picked_apart for loop in made.loops))
    return any(
        made is None or not made_per_pass(made, loop)
        for process in processes
        for loop in multiplying_loops(process)
    )


def any_pass(path: Condition) -> Condition:
    """Without the facts about loop variables, which differ between the things that a loop made."""
    return frozenset(predicate for predicate in path if not _varies(predicate.subject))


def _varies(subject: Subject) -> bool:
    return isinstance(subject, Obj) and any(isinstance(each, Loop) for each in subject.origin)


def pass_number(path: Condition, loop: Loop) -> tuple[object] | None:
    """The one pass, such as `rank == 0`, that the path belongs to."""
    for subject, op, operand, holds in path:
        if isinstance(subject, Obj) and subject.index_of in (loop, *loop.mirrors):
            if op == "==" and holds:
                return (operand,)
            if (op, operand, holds) in (("", None, False), (">", 0, False)):
                return (0,)
    return None


def is_running(process: Process, event: Event) -> bool:
    """Whether a process may be running at an event of its parent."""
    begin = process.begin
    assert begin is not None
    if _goes_on_until(event, begin):
        return True
    joined = any(
        begin.index < join.index < event.index
        and compatible(join.path, event.path)
        and not _is_still_joining(process, join, event)
        for join in process.joins
    )
    if begin.index < event.index and not joined and compatible(any_pass(begin.path), event.path):
        return True
    return any(
        not _ends_within(process, loop)
        and compatible(older_than(begin.path, loop.born), event.path)
        for loop in common_loops(begin.own_loops, event.own_loops)
        if event.index < begin.index or not compatible(begin.path, event.path)
        if not any(loop in join.loops and join.index < event.index for join in process.joins)
    )


def _goes_on_until(event: Event, later: Event) -> bool:
    """Whether another thread may still be repeating an event at a later one."""
    thread = event.thread
    return (
        thread is not None
        and thread is not later.thread
        and (thread.joined is None or thread.joined > later.index)
        and event.index < later.index
        and any(loop.is_while and loop not in later.loops for loop in event.own_loops)
        and compatible(event.path, later.path)
    )


def _is_still_joining(process: Process, join: Event, event: Event) -> bool:
    """Whether the event is in the loop that waits for several like processes, one by one."""
    made_by = {loop for loop in process.loops if loop.count != 1}
    return any(
        loop not in made_by
        and (process.worker_loop is not None or not made_by.isdisjoint(loop.mirrors))
        for loop in common_loops(join.own_loops, event.own_loops)
    )


def made_per_pass(storage: Obj, loop: Loop) -> bool:
    # A mirrored loop may have come to mirror others since.
    alike = {loop, *loop.mirrors}.union(*(each.mirrors for each in loop.mirrors))
    return any(storage in each.picks or each in storage.loops for each in alike)
