from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...timeline.events import Collective
from ...timeline.frames import Site
from ...timeline.jobs import Job
from ...timeline.matching import ends_job, skipped_by, within
from ...timeline.ranks import Leave, Parting, Ranks, Side
from ...timeline.timeline import Timeline
from ..catalogue import TracePoint, Violation, rule
from .sides import at


@rule("TMP603", "rank-local-exit", hides=("TMP607",))
def rank_local_exit(timeline: Timeline) -> Iterator[Violation]:
    """A test of a value that differs between ranks lets some of them skip a collective.

    Each rank has its own batches, and so its own loss and metrics. A flag that rank 0 sets is set
    on no other, and a barrier does not carry it. A rank that breaks, continues or returns on such
    a value falls out of step with the rest, whose next backward pass or collective waits for it.

    ## Example

    ```python
    loss = model(batch).mean()
    if torch.isnan(loss):
        continue
    loss.backward()
    ```

    ## Use instead

    ```python
    loss = model(batch).mean()
    skip = torch.isnan(loss).float()
    dist.all_reduce(skip, op=dist.ReduceOp.MAX)
    if skip:
        continue
    loss.backward()
    ```

    ## Silent when

    The value comes from a collective, from synced gradients or from unresolved code; the rank
    raises or exits with a non-zero status, there or on a later test of its flag, so that the
    launcher ends the job; nothing that it skips communicates; the program uses DDP's `join()`.
    Skipping a Lightning `log` that syncs only at the end of the epoch is a near miss, since a rank
    would have to skip it in every step.
    """
    for job in timeline.jobs:
        for parting in () if job.group.allows_uneven_inputs else job.group.partings:
            if len(parting.sides) == 2 and not any(
                ends_job(job, parting, e) for e in parting.sides
            ):
                found = (_uneven(job, parting, side) for side in parting.sides)
                yield from [each for each in found if each is not None][:1]


def _uneven(job: Job, parting: Parting, side: Side) -> Violation | None:
    other = parting.other_side(side)
    made = {each.operation for each in within(job, side)}
    for collective in () if parting.is_by_rank else _deferred_last(within(job, other)):
        if collective.operation not in made:
            is_doubtful = job.may_be_switched_off(collective.path, other.path)
            return _violation(job, parting, parting.site, collective, [], is_doubtful)
    for leave in side.leaves:
        if _is_matched(job, parting, other, leave):
            continue
        for collective in _deferred_last(skipped_by(job, parting, leave)):
            if job.ranks(collective) is Ranks.ALL:
                leaving = TracePoint(job.process, leave.site, "leaves", "one rank")
                is_doubtful = job.may_be_switched_off(leave.path, side.path)
                test = _test_of(leave) if parting.is_by_rank else parting.site
                return _violation(job, parting, test, collective, [leaving], is_doubtful)
    return None


def _deferred_last(collectives: Iterable[Collective]) -> list[Collective]:
    return sorted(collectives, key=lambda each: each.is_deferred)


def _is_matched(job: Job, parting: Parting, other: Side, leave: Leave) -> bool:
    """Whether the other ranks may leave there too, or the rank itself is all that is tested."""
    if any(each.way is leave.way for each in other.leaves):
        return True
    if not parting.is_by_rank:
        return False
    ranks = job.group.ranks(leave.path)
    is_conditional = any(each.subject.by_rank is None for each in leave.path - parting.path)
    return not (ranks.is_one_sided and is_conditional) or any(
        each.way is leave.way and job.group.ranks(each.path) is ranks.opposite
        for elsewhere in job.group.partings
        for side in elsewhere.sides
        for each in side.leaves
        if each.loops == leave.loops
    )


def _test_of(leave: Leave) -> Site:
    statement = leave.site.statement
    test = getattr(statement.block.owner, "test", None) if statement else None
    return leave.site.at(test) if test else leave.site


def _violation(
    job: Job,
    parting: Parting,
    test: Site,
    collective: Collective,
    leaving: list[TracePoint],
    is_doubtful: bool,
) -> Violation:
    return Violation(
        test,
        f"this test can differ between ranks, so some of them skip {collective.name}",
        [
            at(job, test, "each decides by a value of its own"),
            *leaving,
            TracePoint(
                job.process, collective.site, f"wait for it in {collective.name}", "the rest"
            ),
        ],
        "when the ranks decide differently: a timeout or an abort, then or at a later collective",
        "test a value that all ranks have: `all_reduce` the flag, or broadcast it from rank 0.",
        near_miss=is_doubtful or collective.is_deferred,
        about=frozenset({parting}),
    )
