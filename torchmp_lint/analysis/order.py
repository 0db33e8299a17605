"""What can happen before what, and what can happen at once."""

from __future__ import annotations

from .conditions import Condition, compatible, older_than
from .events import Access, Event, Form, Loop, Process, Signal, Wait
from .values import Obj


def _common_loops(first: tuple[Loop, ...], second: tuple[Loop, ...]) -> list[Loop]:
    return [loop for loop in first if loop.count != 1 and loop in second]


def may_precede(first: Event, second: Event, beyond: tuple[Loop, ...] = ()) -> bool:
    """For two events of one process. An earlier pass of a loop counts, unless it is `beyond`."""
    if first.index < second.index and compatible(first.path, second.path):
        return True
    return any(
        compatible(older_than(first.path, loop.born), second.path)
        for loop in _common_loops(first.own_loops, second.own_loops)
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


def history(event: Event) -> list[tuple[Process, Event]]:
    """The process of the event, then its ancestors, each with the moment that leads to it."""
    steps = [(event.process, event)]
    while (begin := steps[-1][0].begin) is not None:
        steps.append((begin.process, begin))
    return steps


def _ends_within(process: Process, loop: Loop) -> bool:
    """Whether each pass of the loop waits for the process that it has started."""
    assert process.begin is not None
    begun = process.begin
    return any(
        loop in join.loops
        and join.index > begun.index
        and not any(
            loop.born < fact.subject.born < _innermost(join, loop)
            for fact in join.path - begun.path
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
    if process.launch and process.form in (Form.POOL, Form.EXECUTOR) and process.launch.count == 1:
        return inherited
    own = [
        loop
        for loop in process.begin.own_loops
        if loop.count != 1
        and not _singles_out(process.begin.path, loop)
        and not _ends_within(process, loop)
        and process.form is not Form.LOADER
    ]
    return [*inherited, *own, *([process.crew] if process.crew else [])]


def are_several(processes: list[Process], made: Obj | None) -> bool:
    """Whether these are two or more workers, all with the same object if one is given."""
    if len({process.launch for process in processes}) > 1:
        return not (made and any(loop.picked_apart for loop in made.loops))
    return any(
        made is None or not _made_per_pass(made, loop)
        for process in processes
        for loop in multiplying_loops(process)
    )


def _singles_out(path: Condition, loop: Loop) -> bool:
    return _pass_number(path, loop) is not None


def _pass_number(path: Condition, loop: Loop) -> tuple[object] | None:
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
    joined = any(
        begin.index < join.index < event.index
        and compatible(join.path, event.path)
        and not _is_still_joining(process, join, event)
        for join in process.joins
    )
    if begin.index < event.index and not joined and compatible(begin.path, event.path):
        return True
    return any(
        not _ends_within(process, loop)
        and compatible(older_than(begin.path, loop.born), event.path)
        for loop in _common_loops(begin.own_loops, event.own_loops)
        if event.index < begin.index or not compatible(begin.path, event.path)
        if not any(loop in join.loops and join.index < event.index for join in process.joins)
    )


def _is_still_joining(process: Process, join: Event, event: Event) -> bool:
    """Whether the event is in the loop that waits for several like processes, one by one."""
    made_by = {loop for loop in process.loops if loop.count != 1}
    return any(
        loop not in made_by and (process.crew is not None or not made_by.isdisjoint(loop.mirrors))
        for loop in _common_loops(join.own_loops, event.own_loops)
    )


def may_overlap(first: Access, second: Access, storage: Obj) -> bool:
    """Whether two processes can make these accesses, to the very same storage, at one time."""
    if first.process is second.process:
        together = _twins_overlap(first, second, storage, multiplying_loops(first.process))
    else:
        together = _relatives_overlap(first, second, storage)
    return together and not _take_turns(first, second)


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
    if _relatives_overlap(write, read, storage) and not _hands_over(read, write):
        return True
    if writer.begin is None or not compatible(write.path, read.path):
        return False
    moment = next((event for process, event in history(read) if process is writer.parent), None)
    apart = reader is not writer.parent and any(loop.picked_apart for loop in storage.loops)
    return moment is not None and not apart and moment.index > writer.begin.index


def _made_per_pass(storage: Obj, loop: Loop) -> bool:
    return storage in loop.picks or any(each in (loop, *loop.mirrors) for each in storage.loops)


def _twins_overlap(first: Access, second: Access, storage: Obj, loops: list[Loop]) -> bool:
    """Two of the several processes that one record stands for."""
    sharer = first.shared[storage].process
    for loop in loops:
        if _made_per_pass(storage, loop) or loop in sharer.loops:
            continue
        parts = (first.part, second.part)
        if None not in parts and any(part is loop or part in loop.mirrors for part in parts):
            continue
        number = _pass_number(first.path, loop)
        if number is not None and number == _pass_number(second.path, loop):
            continue
        moment = min(each.born for each in (loop, *loop.mirrors))
        if compatible(older_than(first.path, moment), second.path):
            return True
    return False


def _relatives_overlap(first: Access, second: Access, storage: Obj) -> bool:
    ours, theirs = history(first), history(second)
    ours_at = {process: n for n, (process, _) in enumerate(ours)}
    down = next(n for n, (process, _) in enumerate(theirs) if process in ours_at)
    up = ours_at[theirs[down][0]]
    shared_loops = _common_loops(ours[up][1].own_loops, theirs[down][1].own_loops)
    passes_differ = any(not _made_per_pass(storage, loop) for loop in shared_loops)
    path = older_than(first.path, shared_loops[0].born) if passes_differ else first.path
    if not compatible(path, second.path):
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


def _take_turns(first: Event, second: Event) -> bool:
    """Whether messages, events or barriers keep the two apart."""
    if _in_different_phases(first, second):
        return True
    if first.process is second.process:
        return False
    return (
        _hands_over(first, second)
        or _hands_over(second, first)
        or (_waits_its_turn(first, second.process) and _waits_its_turn(second, first.process))
    )


def _waits(process: Process) -> list[Wait]:
    return [wait for wait in process.all(Wait) if wait.channel is not None and not wait.timed]


def _hands_over(first: Event, second: Event) -> bool:
    """The first is over for good before its process sends what the second has waited for."""
    for wait in _waits(second.process):
        if wait.index < second.index and compatible(wait.path, second.path):
            signals = [each for each in first.process.all(Signal) if each.channel is wait.channel]
            if signals and not any(may_precede(signal, first) for signal in signals):
                return True
    return False


def _waits_its_turn(event: Event, peer: Process) -> bool:
    """Whether, in its loop, the last thing it did with the peer was to wait for it."""
    if not event.own_loops:
        return False
    heard = {signal.channel for signal in peer.all(Signal)}
    told = {wait.channel for wait in _waits(peer)}
    exchanges: list[Wait | Signal] = [
        *(wait for wait in _waits(event.process) if wait.channel in heard),
        *(signal for signal in event.process.all(Signal) if signal.channel in told),
    ]
    exchanges = [each for each in exchanges if _common_loops(each.own_loops, event.own_loops)]
    before = [
        each for each in exchanges if each.index < event.index and compatible(each.path, event.path)
    ]
    last = max(before or exchanges, key=lambda each: each.index, default=None)
    is_barrier = last is not None and last.channel in heard and last.channel in told
    return (
        isinstance(last, Wait)
        and not is_barrier
        and any(isinstance(each, Signal) for each in exchanges)
    )


def _in_different_phases(first: Event, second: Event) -> bool:
    barriers = {
        wait.channel
        for wait in _waits(first.process)
        if wait.channel and wait.channel.name.endswith("Barrier")
    }
    for barrier in barriers:
        phases = [_phase(event, barrier) for event in (first, second)]
        if None not in phases and phases[0] != phases[1]:
            return True
    return False


def _phase(event: Event, barrier: Obj | None) -> int | None:
    """How many times the barrier has been passed, counted round the event's loop."""
    waits = [
        w for w in _waits(event.process) if w.channel is barrier and compatible(w.path, event.path)
    ]
    looped = [wait for wait in waits if _common_loops(wait.own_loops, event.own_loops)]
    passed = sum(wait.index < event.index for wait in looped or waits)
    return (passed % len(looped) if looped else passed) if waits else None
