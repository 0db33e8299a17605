from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Collective
from ...timeline.jobs import Job
from ...timeline.matching import unmatched
from ...timeline.timeline import Timeline
from ..catalogue import Violation, rule
from .sides import HANGS, role, step, what_others_do, where_they_part


@rule("TMP601", "rank-only-collective", hides=("TMP602",))
def rank_only_collective(timeline: Timeline) -> Iterator[Violation]:
    """Because of a test of the rank, some ranks reach a collective that the others never match.

    Collectives pair up by their position in each rank's sequence, not by their line. One that a
    rank skips waits out the timeout, or pairs with the next one that the rank does make. The
    collectives that libraries hide count too, such as FSDP's `state_dict` or accelerate's `gather`.

    ## Example

    ```python
    if dist.get_rank() == 0:
        dist.all_reduce(loss)
        print(loss.item())
    ```

    ## Use instead

    ```python
    dist.all_reduce(loss)
    if dist.get_rank() == 0:
        print(loss.item())
    ```

    ## Silent when

    The other ranks make the same call on their own side: in the other branch, after an early
    return or across a `yield`. Also when `group=` may be a subgroup, when a constant argument or
    `eval()` turns the collective off, or when the other side runs unresolved code. Also for
    accelerate's `save_state` where a test has ruled out the backend that shards. It is a near miss
    if the collective depends on a setting that is unknown, or off by default, or is made in
    an `except` block that raises again.
    """
    for job in timeline.jobs:
        reported: set[object] = set()
        for collective in unmatched(job):
            parted = job.parting_of(collective)
            is_unseen = job.has_unseen_opposite(collective) or job.may_be_called_back(collective)
            if is_unseen or (parted and not parted[0].is_by_rank):
                continue
            cause = parted[0] if parted else collective
            is_doubtful = (
                timeline.cut_short or collective.is_last_resort or _is_doubtful(job, collective)
            )
            if (cause, is_doubtful) not in reported:
                reported.add((cause, is_doubtful))
                yield Violation(
                    job.blamed(collective),
                    f"{collective.name} runs only on {role(job.ranks(collective))}, "
                    "and nothing on the other side matches it",
                    [
                        *where_they_part(job, collective),
                        step(job, collective, f"waits for all ranks in {collective.name}"),
                        what_others_do(job, collective),
                    ],
                    HANGS,
                    "make the call on every rank, and test the rank only where its result is used.",
                    near_miss=is_doubtful,
                    about=frozenset({cause}),
                )


def _is_doubtful(job: Job, collective: Collective) -> bool:
    parted = job.parting_of(collective)
    if job.may_be_switched_off(collective.path, parted[1].path if parted else frozenset()):
        return True
    # Its partner may stand under a test of the rank that was not recognised.
    position = job.collectives.index(collective)
    return any(
        each.operation == collective.operation
        and not job.ranks(each).is_one_sided
        and job.may_be_switched_off(each.path, collective.path)
        for each in job.collectives[max(position - 1, 0) : position + 2]
    )
