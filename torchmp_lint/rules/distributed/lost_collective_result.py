from __future__ import annotations

from collections.abc import Iterator

from ...syntax import nodes as ir
from ...timeline import uses
from ...timeline.events import Collective, HandOver, Loss, Step
from ...timeline.frames import Site
from ...timeline.jobs import Job
from ...timeline.ranks import Ranks
from ...timeline.timeline import Timeline
from ...timeline.values import objects
from ..catalogue import FixKind, Violation, rule
from .sides import SILENTLY, at, step

_LOSSES = {
    Loss.TEMPORARY: (
        "writes its result into a temporary that nothing keeps",
        "give the tensor or list a name first, and read the result from that.",
    ),
    Loss.REPEATED_TENSOR: (
        "is given one tensor many times, so each entry ends up with the last rank's values",
        "make a tensor for each rank, as in `[torch.empty_like(x) for _ in range(world_size)]`.",
    ),
    Loss.DROPPED: (
        "returns its result and leaves its argument alone, but the result is dropped",
        "use the value that it returns.",
    ),
}


@rule("TMP605", "lost-collective-result", fix=FixKind.KEEP_RESULT)
def lost_collective_result(timeline: Timeline) -> Iterator[Violation]:
    """The result of a collective is lost, or is read before it is there.

    The collectives of `torch.distributed` write into their argument and return None. So the result
    is lost if the None is used, if the argument is a temporary, or if a list holds one tensor many
    times. The functional forms and accelerate's do the reverse: they return the result. With
    `async_op=True` the result is there only after `wait()`.

    ## Example

    ```python
    total = dist.all_reduce(loss)
    print(total / world_size)
    ```

    ## Use instead

    ```python
    dist.all_reduce(loss)
    print(loss / world_size)
    ```

    ## Silent when

    The argument is a view, `.data`, `.detach()` or a cast that may change nothing; the temporary is
    on the sending rank, or holds only constants; the None is assigned and never read; the handle is
    kept or passed on, or a blocking collective comes before the read.
    """
    for job in timeline.jobs:
        made_at = {each.result: each.site for each in job.collectives if each.result is not None}
        appearances = uses.appearances(timeline.frames_of(job.process), made_at)
        for collective in job.collectives:
            if collective.result is not None:
                sites = appearances[collective.result]
                found = _none_used if collective.may_block else _never_awaited
                if (violation := found(job, collective, sites)) is not None:
                    yield violation
                    continue
            if collective.loss is not None and not _only_sends(job, collective):
                problem, remedy = _LOSSES[collective.loss]
                trace = [step(job, collective, "the result is lost")]
                message = f"{collective.name} {problem}"
                yield Violation(collective.site, message, trace, SILENTLY, remedy, event=collective)


def _only_sends(job: Job, collective: Collective) -> bool:
    if collective.loss is not Loss.TEMPORARY:
        return False
    if collective.operation.startswith("broadcast"):
        return (
            job.ranks(collective) is not Ranks.OTHERS and not job.is_surely_on_all_ranks(collective)
        ) or (job.ranks(collective) is Ranks.OTHERS and collective.source != 0)
    # A rank may take part only for the sake of the others.
    return not job.is_surely_on_all_ranks(collective)


def _none_used(job: Job, collective: Collective, sites: list[Site]) -> Violation | None:
    use = next(filter(uses.needs_a_value, sites), None)
    if use is None:
        return None
    return Violation(
        collective.site,
        f"{collective.name} works in place and returns None, which is used as its result",
        [step(job, collective, "returns None"), at(job, use, "uses it", job.ranks(collective))],
        "every run that gets here: a TypeError or an AttributeError, or None for a value",
        "call it as a statement, and read the result from its argument.",
        event=collective,
    )


def _never_awaited(job: Job, collective: Collective, sites: list[Site]) -> Violation | None:
    is_named = any(not isinstance(each.node, ir.Call) for each in sites)
    if is_named or collective.output is None or not uses.is_discarded(sites[-1]):
        return None
    read = _first_read(job, collective)
    if read is None:
        return None
    return Violation(
        collective.site,
        f"nothing waits for this asynchronous {collective.name} before its result is read",
        [
            step(job, collective, "only starts it"),
            at(job, read, "may see the old values", job.ranks(collective)),
        ],
        "most runs with more than one rank, silently",
        "keep the handle and call its `wait()` first, or drop `async_op=True`.",
        event=collective,
    )


def _first_read(job: Job, collective: Collective) -> Site | None:
    """None if a blocking collective may come first."""
    assert collective.output is not None
    blocking = [e for e in job.collectives if e.may_block and e.index > collective.index]
    gradients = {part for each in objects(collective.output) for part in each.gradient_of}
    for access in sorted((*job.all(HandOver), *job.all(Step)), key=lambda each: each.index):
        if access.index > collective.index and not gradients.isdisjoint(access.storages):
            return None if any(each.index < access.index for each in blocking) else access.site
    look = uses.next_look(collective.site, collective.output)
    is_ordered = look is not None and any(
        site.frame is look.frame and site.node.start < look.node.start
        for each in blocking
        for site in each.site.stack()
    )
    return None if is_ordered else look
