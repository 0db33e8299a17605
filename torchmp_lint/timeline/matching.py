"""Pairs the collectives of rank 0 with those of the other ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .events import Collective, Event
from .jobs import Job
from .path_conditions import compatible
from .ranks import Leave, Parting, Side, Way


def unmatched(job: Job) -> list[Collective]:
    """The collectives on the default group that some ranks make, and no other rank answers."""
    lone = [each for each in job.collectives if job.is_one_sided(each)]
    pairs = [
        (each, partner)
        for each in lone
        for partner in job.opposite(each, Collective)
        if partner.operation == each.operation
    ]
    answering: dict[Collective, list[Collective]] = {}
    matched: set[Collective] = set()
    for each, partner in sorted(pairs, key=_distance):
        taken = answering.setdefault(partner, [])
        if each not in matched and all(_may_share(job, each, other, partner) for other in taken):
            matched.add(each)
            taken.append(each)
            if job.ranks(partner).is_one_sided and partner not in matched:
                matched.add(partner)
                answering.setdefault(each, []).append(partner)
    return [each for each in lone if each not in matched and each.is_on_default_group]


def _distance(pair: tuple[Event, Event]) -> tuple[int, int]:
    """Two that one call of a function makes are nearer than any two that it does not."""
    first, second = ({site.frame for site in each.site.stack()} for each in pair)
    return -len(first & second), abs(pair[0].index - pair[1].index)


def _may_share(job: Job, first: Collective, second: Collective, partner: Collective) -> bool:
    """Whether one collective can answer both: they are alternatives, or a loop repeats it."""
    if not compatible(first.path, second.path) or _calls(first) == _calls(second):
        return True
    parted = job.parting_of(first)
    return (
        parted is not None
        and parted[0].side_of(partner) is not None
        and partner.loops != first.loops
    )


def _calls(event: Event) -> list[object]:
    return [site.node for site in event.site.stack()]


def within(job: Job, side: Side) -> list[Collective]:
    return [each for each in job.collectives if side.holds(each) and each.is_on_default_group]


def skipped_by(job: Job, parting: Parting, leave: Leave) -> Iterator[Collective]:
    """The collectives outside an `if` that a rank misses if it leaves from inside."""
    frame, end = parting.site.frame, parting.sides[-1].end
    if leave.way is Way.EXIT:
        left: Sequence[object] = parting.loops[len(job.process.loops) :]
    elif leave.site.frame is not frame or leave.way is Way.FAILURE:
        return
    elif leave.way is Way.RETURN:
        left = [each for each in parting.loops if each.site.frame is frame]
    elif leave.loops == parting.loops and parting.loops:
        left = parting.loops[-1:] if leave.way is Way.BREAK else ()
    else:
        return
    for each in job.collectives:
        if not each.is_on_default_group or parting.side_of(each) is not None:
            continue
        if leave.way is Way.EXIT:
            is_in_reach = True
        elif leave.way is Way.RETURN:
            is_in_reach = any(site.frame is frame for site in each.site.stack())
        else:
            is_in_reach = parting.loops[-1] in each.loops
        is_in_reach &= each.cleans_up_since is None or each.cleans_up_since >= leave.index
        comes_later = is_in_reach and each.index > end and compatible(each.path, parting.path)
        if comes_later or any(loop in left and loop.count != 1 for loop in each.loops):
            yield each


def ends_job(job: Job, parting: Parting, side: Side) -> bool:
    """Whether a rank on this side fails: there, or soon after it has left the block."""
    return side.fails or any(_goes_on_to_fail(job, parting, each) for each in side.leaves)


def _goes_on_to_fail(job: Job, parting: Parting, leave: Leave) -> bool:
    """Whether a later test of a flag or a result of its own raises, ahead of any collective."""
    end, choices = parting.sides[-1].end, job.group.local_choices
    failures = (
        side.start
        for later in job.group.partings
        for side in later.sides
        if side.start > end and side.fails
        if any(each in leave.path or each.subject in choices for each in side.path - later.path)
    )
    if leave.way is Way.CONTINUE or (failure := next(failures, None)) is None:
        return False
    between = {each for each in job.collectives if end < each.index < failure}
    return between <= set(skipped_by(job, parting, leave))
