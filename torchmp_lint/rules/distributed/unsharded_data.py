from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Autograd, Epoch, Forward, Framework, Shard
from ...timeline.facts import State
from ...timeline.path_conditions import compatible
from ...timeline.timeline import Timeline
from ..catalogue import Violation, rule
from .sides import SILENTLY, at, step

_CURES = {
    Framework.ACCELERATE: "pass it through `accelerator.prepare`.",
    Framework.FABRIC: "pass it through `fabric.setup_dataloaders`.",
}


@rule("TMP609", "unsharded-data")
def unsharded_data(timeline: Timeline) -> Iterator[Violation]:
    """A DDP model trains on a DataLoader that gives every rank the same batches.

    DDP does not split the data. With no sampler, and either no shuffling or one seed for all, each
    rank computes the same gradients, and more ranks do no more work than one.

    ## Example

    ```python
    torch.manual_seed(0)
    loader = DataLoader(dataset, shuffle=True)
    train(DDP(network), loader)
    ```

    ## Use instead

    ```python
    loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
    train(DDP(network), loader)
    ```

    ## Silent when

    The loader has any sampler; the dataset is iterable, unknown, built from the rank, or draws
    random numbers; the shuffle has no seed, or one that includes the rank; a framework prepares
    the loader; it feeds only evaluation.
    """
    for job in timeline.jobs:
        # What is indexed by the rank may be each batch.
        for epoch in () if job.all(Shard) else job.all(Epoch):
            if not epoch.is_same_on_all_ranks or State.ESCAPED in epoch.loader.state:
                continue
            # Another loader at this place is the one that a distributed run uses.
            if any(e.site == epoch.site and not e.is_same_on_all_ranks for e in job.all(Epoch)):
                continue
            trained = {read for each in job.all(Autograd) for read in each.graph}
            for forward in job.all(Forward):
                fed = (each for each in forward.reads & trained if epoch.batches in each.inputs)
                if any(fed) and compatible(forward.path, epoch.path) and not forward.has_own_data:
                    yield Violation(
                        epoch.loader.site,
                        "this loader gives every rank the same batches, "
                        "so all of them compute the same gradients",
                        [
                            at(job, epoch.loader.site, "has no sampler, and one order for all"),
                            step(job, forward, "each trains on the same rows"),
                        ],
                        SILENTLY,
                        _CURES.get(job.framework, "give it a `DistributedSampler`."),
                    )
                    break
