from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.events import DatasetChange
from ...timeline.happens_before import may_precede
from ...timeline.timeline import Timeline
from ..catalogue import TracePoint, Violation, rule
from ..traces import EVERYWHERE, did


@rule("TMP505", "stale-persistent-workers")
def stale_persistent_workers(timeline: Timeline) -> Iterator[Violation]:
    """The parent changes a dataset after persistent DataLoader workers have copied it.

    With `persistent_workers=True` the workers outlive the epoch, and keep the dataset as it was
    when they started. A later `set_epoch` or change of transform never reaches them.

    ## Example

    ```python
    loader = DataLoader(dataset, num_workers=2, persistent_workers=True)
    for epoch in range(epochs):
        dataset.epoch = epoch
        train(loader)
    ```

    ## Use instead

    Drop `persistent_workers`, or keep the changing value in a shared tensor or an `mp.Value`.

    ## Silent when

    The value is in shared memory, or belongs to a sampler, which runs in the parent.
    """
    passes = [(child, launch) for child, launch in timeline.workers if launch.form is Form.LOADER]
    for change in timeline.all(DatasetChange):
        own = [
            (c, launch)
            for c, launch in passes
            if launch.handle is change.loader and launch.process is change.process
        ]
        earlier = [
            launch for _, launch in own if may_precede(launch, change, beyond=change.loader.loops)
        ]
        later = [
            child
            for child, launch in own
            if may_precede(change, launch, beyond=change.loader.loops)
        ]
        if earlier and any(timeline.looks_at(child, change.owner, change.key) for child in later):
            yield Violation(
                change.site,
                "this changes the dataset after its persistent workers copied it, "
                "so they never see it",
                [
                    TracePoint(
                        earlier[0].process, earlier[0].site, "the workers copy the dataset", "start"
                    ),
                    did(change, "changes only the parent's copy"),
                ],
                f"{EVERYWHERE}, silently",
                "drop `persistent_workers`, or keep the value in shared memory.",
            )
