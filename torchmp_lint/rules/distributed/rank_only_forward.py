from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Forward, Read
from ...timeline.jobs import Job
from ...timeline.ranks import Ranks
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from .sides import HANGS, next_of_others, role, step, what_others_do, where_they_part


@rule("TMP602", "rank-only-forward", fix=FixKind.INNER_MODULE)
def rank_only_forward(timeline: Timeline) -> Iterator[Violation]:
    """Only some ranks call a DDP wrapper whose model has buffers, so its broadcast is not matched.

    The wrapper's forward pass broadcasts the model's buffers, such as those of batch normalisation.
    `eval()` does not stop that, and under `no_grad` the first pass after training still does it.

    ## Example

    ```python
    if dist.get_rank() == 0:
        validate(ddp_model)
    dist.barrier()
    ```

    ## Use instead

    ```python
    if dist.get_rank() == 0:
        validate(ddp_model.module)
    dist.barrier()
    ```

    ## Silent when

    The model has no buffers, or is unknown; `broadcast_buffers` or `forward_sync_buffers` is false
    or unknown; all ranks have just made a pass under `no_grad`. It is a near miss if the other
    ranks' next collective is a forward pass of the same wrapper, since the two broadcasts pair up.
    """
    for job in timeline.jobs:
        reported: set[object] = set()
        for forward in job.all(Forward):
            if not (forward.has_buffers and job.is_one_sided(forward)) or _is_local(job, forward):
                continue
            parted = job.parting_of(forward)
            cause = parted[0] if parted else forward
            if (cause, forward.site.node) in reported:
                continue
            reported.add((cause, forward.site.node))
            following = next_of_others(job, forward)
            repeats = forward.has_gradients and parted and forward.loops != parted[0].loops
            pairs_up = isinstance(following, Forward) and following.replica is forward.replica
            yield Violation(
                forward.site,
                f"this calls a DDP wrapper only on {role(job.ranks(forward))}, "
                "and its forward pass broadcasts the model's buffers",
                [
                    *where_they_part(job, forward),
                    step(job, forward, "waits for all ranks to broadcast buffers"),
                    what_others_do(job, forward),
                ],
                HANGS,
                "call the wrapper's `.module`, which does not communicate.",
                near_miss=(pairs_up and not repeats)
                or job.may_be_switched_off(forward.path, parted[1].path if parted else frozenset()),
                about=frozenset({cause}),
                event=forward,
            )


def _is_local(job: Job, forward: Forward) -> bool:
    """Whether it broadcasts nothing, is matched, or may not be a call of the wrapper at all."""
    if any(each.replica is forward.replica for each in job.opposite(forward, Forward)):
        return True
    same = [each for each in job.all(Forward) if each.replica is forward.replica]
    earlier = [each for each in same if each.index < forward.index and job.ranks(each) is Ranks.ALL]
    if earlier and not earlier[-1].has_gradients:
        return True
    wrapped = {read for each in same for read in each.reads}
    return any(
        read.site == forward.site and read not in wrapped and job.ranks(read) is job.ranks(forward)
        for read in job.all(Read)
        if read.is_forward
    )
