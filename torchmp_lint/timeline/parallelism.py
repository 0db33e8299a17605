"""Whether two processes can reach one storage at the same time."""

from __future__ import annotations

from .events import Access, Event, Process
from .frames import Loop
from .handoffs import alternate, hands_over
from .happens_before import (
    any_pass,
    common_loops,
    is_running,
    made_per_pass,
    multiplying_loops,
    pass_number,
)
from .path_conditions import ON_FIRST_RANK, compatible, older_than
from .ranks import on_any_rank
from .values import Obj


def may_happen_in_parallel(first: Access, second: Access, storage: Obj) -> bool:
    """Whether two processes can make these accesses, to the very same storage, at one time."""
    if first.process is second.process:
        together = _twins_overlap(first, second, storage, multiplying_loops(first.process))
    else:
        together = _relatives_overlap(first, second, storage)
    return together and not alternate(first, second)


def may_follow(write: Access, read: Access, storage: Obj) -> bool:
    """Whether another process or task can make the read during or after the write."""
    writer, reader = write.process, read.process
    if writer is reader:
        repeats = [
            loop
            for loop in writer.loops
            if loop.count != 1 and loop not in write.shared[storage].process.loops
        ]
        return _twins_overlap(write, read, storage, repeats)
    if _relatives_overlap(write, read, storage) and not hands_over(read, write):
        return True
    if writer.begin is None or not compatible(write.path, read.path):
        return False
    moment = next((event for process, event in _history(read) if process is writer.parent), None)
    apart = reader is not writer.parent and any(loop.picked_apart for loop in storage.loops)
    return moment is not None and not apart and moment.index > writer.begin.index


def _history(event: Event) -> list[tuple[Process, Event]]:
    """The process of the event, then its ancestors, each with the moment that leads to it."""
    steps = [(event.process, event)]
    while (begin := steps[-1][0].begin) is not None:
        steps.append((begin.process, begin))
    return steps


def _twins_overlap(first: Access, second: Access, storage: Obj, loops: list[Loop]) -> bool:
    """Two of the several processes that one record stands for."""
    sharer = first.shared[storage].process
    for loop in loops:
        if made_per_pass(storage, loop) or loop in sharer.loops:
            continue
        parts = (first.part, second.part)
        if None not in parts and any(part is loop or part in loop.mirrors for part in parts):
            continue
        number = _worker_number(first, loop)
        if number is not None and number == _worker_number(second, loop):
            continue
        moment = min(each.born for each in (loop, *loop.mirrors))
        if compatible(older_than(on_any_rank(first.path), moment), second.path):
            return True
    return False


def _worker_number(access: Access, loop: Loop) -> tuple[object] | None:
    is_first_rank = access.process.group is not None and ON_FIRST_RANK in access.path
    return (0,) if is_first_rank else pass_number(access.path, loop)


def _relatives_overlap(first: Access, second: Access, storage: Obj) -> bool:
    ours, theirs = _history(first), _history(second)
    ours_at = {process: n for n, (process, _) in enumerate(ours)}
    down = next(n for n, (process, _) in enumerate(theirs) if process in ours_at)
    up = ours_at[theirs[down][0]]
    shared_loops = common_loops(ours[up][1].own_loops, theirs[down][1].own_loops)
    passes_differ = any(not made_per_pass(storage, loop) for loop in shared_loops)
    path = older_than(first.path, shared_loops[0].born) if passes_differ else first.path
    if not compatible(any_pass(path), second.path):
        return False
    if (
        first.part is not None
        and second.part is not None
        and (first.part != second.part or isinstance(first.part, Loop))
    ):
        return False
    if up and down:
        if any(loop.picked_apart for loop in storage.loops):
            return False
        one, other = ours[up - 1][0], theirs[down - 1][0]
        if one.launch is other.launch and one.launch is not None and _one_at_a_time(one, other):
            return False
        return is_running(one, theirs[down][1]) or is_running(other, ours[up][1])
    return is_running(ours[up - 1][0], second) if up else is_running(theirs[down - 1][0], first)


def _one_at_a_time(one: Process, other: Process) -> bool:
    """For two pieces of work of one pool. A worker takes tasks after its initializer."""
    assert one.launch is not None
    return one.launch.count == 1 or one.launch in (one.begin, other.begin)
