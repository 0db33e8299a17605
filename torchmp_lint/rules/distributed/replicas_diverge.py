from __future__ import annotations

from collections.abc import Iterator
from itertools import filterfalse

from ...timeline.events import Change, Collective, PathAction, PathUse, Read, Reduction, Update
from ...timeline.jobs import Job
from ...timeline.matching import ends_job
from ...timeline.ranks import Parting, Ranks
from ...timeline.timeline import Timeline
from ...timeline.values import Kind, Obj, objects
from ..catalogue import Violation, rule
from .sides import SILENTLY, at, role, step


@rule("TMP607", "replicas-diverge")
def replicas_diverge(timeline: Timeline) -> Iterator[Violation]:
    """After the wrap, the ranks change their replicas of a model in different ways.

    DDP copies rank 0's weights once, in its constructor. From then on it averages only gradients.
    The replicas drift apart, with no error, if only some ranks load weights, clip, or step the
    optimizer or the scheduler, or if `ReduceLROnPlateau` is given each rank's own loss.

    ## Example

    ```python
    model = DDP(network)
    if dist.get_rank() == 0:
        network.load_state_dict(torch.load("start.pt"))
    ```

    ## Use instead

    ```python
    if dist.get_rank() == 0:
        network.load_state_dict(torch.load("start.pt"))
    model = DDP(network)
    ```

    ## Silent when

    It comes before the wrap, or after training; the weights or the rate may be broadcast
    afterwards; it changes another model, such as an EMA; weights are swapped in and out again; the
    other ranks load weights after rank 0 has saved a file.
    """
    for job in timeline.jobs:
        for update in filterfalse(job.may_be_called_back, job.all(Update)):
            partings = [each for each, _ in job.group.partings_around(update)]
            parting = next((each for each in partings if _is_uneven(job, each, update)), None)
            if parting is None and not (update.follows_local_value and not partings):
                continue
            following = list(job.following(update, job.collectives, Ranks.ALL))
            training = [
                e for e in following if isinstance(e, Reduction) and e.replica is update.replica
            ]
            if training and not any(_may_repair(each, update) for each in following):
                yield _violation(job, update, parting, training[0])


def _is_uneven(job: Job, parting: Parting, update: Update) -> bool:
    side = parting.side_of(update)
    assert side is not None
    if len(parting.sides) < 2 or ends_job(job, parting, parting.other_side(side)):
        return False
    if parting.is_by_rank and not job.is_one_sided(update):
        return False
    if _catches_up(job, update):
        return False
    alike = [
        each
        for each in job.all(Update)
        if each.change is update.change and each.replica is update.replica
    ]
    is_undone = update.change is Change.LOAD and any(
        side.holds(each) and each.site != update.site for each in alike
    )
    return not is_undone and not any(
        parting.other_side(side).holds(each) or job.ranks(each) is job.ranks(update).opposite
        for each in alike
    )


def _catches_up(job: Job, update: Update) -> bool:
    """Whether the other ranks load weights after rank 0 has written a file."""
    writes = (each for each in job.all(PathUse) if each.action is PathAction.WRITE)
    is_saved = any(each.index < update.index and job.ranks(each) is Ranks.FIRST for each in writes)
    return is_saved and update.change is Change.LOAD and job.ranks(update) is Ranks.OTHERS


def _may_repair(collective: Collective, update: Update) -> bool:
    """Whether it may hand the weights, or the learning rate, on to the other ranks."""
    if collective.operation == "wrap":
        return True
    outputs = objects(collective.output)
    if any(each.registered or _is_of_weights(each) for each in outputs):
        return True
    is_bare = bool(outputs) and all(each.kind is Kind.TENSOR for each in outputs)
    return collective.operation.startswith("broadcast") and (
        update.change is Change.SCHEDULE or not is_bare
    )


def _is_of_weights(tensor: Obj) -> bool:
    """A view of them, or a copy such as a flat buffer."""
    is_copy = any(isinstance(each, Read) and each.is_alias for each in tensor.origin)
    return is_copy or any(part.kind is Kind.MODEL for part in tensor.aliases or ())


def _violation(job: Job, update: Update, parting: Parting | None, training: Reduction) -> Violation:
    if parting is None:
        message = "each rank gives the scheduler its own value, so their learning rates drift apart"
        remedy = "`all_reduce` the value first."
    else:
        who = role(job.ranks(update)) if parting.is_by_rank else "some ranks"
        message = f"this {update.change.value} only on {who}, so the replicas drift apart"
        remedy = (
            "do it on every rank" + ", or before the wrap" * (update.change is Change.LOAD) + "."
        )
    return Violation(
        update.site,
        message,
        [
            at(job, update.replica.site, "copies rank 0's weights, for the only time"),
            *([at(job, parting.site, "the ranks part here")] if parting else []),
            step(job, update, update.change.value),
            step(job, training, "averages the gradients of different models"),
        ],
        SILENTLY,
        remedy,
        about=frozenset({parting} - {None}),
    )
