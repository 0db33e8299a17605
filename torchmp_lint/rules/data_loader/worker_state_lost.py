from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.dataset_state import Purpose, parents_look, purpose_of, restart_of
from ...timeline.events import DatasetChange
from ...timeline.timeline import Timeline
from ..catalogue import TracePoint, Violation, rule
from ..traces import EVERYWHERE, did, started


@rule("TMP507", "worker-state-lost")
def worker_state_lost(timeline: Timeline) -> Iterator[Violation]:
    """A DataLoader's workers fill a cache or counter on the dataset, and it is lost with them.

    Each worker changes its own copy of the dataset, and exits at the end of the epoch. The next
    epoch's workers start from the parent's copy, which has not changed. So a cache of samples costs
    memory and never hits, a counter starts again, and the parent reads neither.

    ## Example

    ```python
    class Meshes(Dataset):
        def __getitem__(self, index):
            if index not in self.cache:
                self.cache[index] = parse(self.paths[index])
            return self.cache[index]
    ```

    ## Use instead

    Pass `persistent_workers=True`, or fill the cache before the loader starts. Keep what the parent
    reads in an `mp.Value` or a shared tensor, or return it with the sample.

    ## Silent when

    It is a handle that is opened lazily, or is in shared memory or a manager. The parent does not
    read it, and there is one pass or the workers persist. A cache that is not by sample, as of
    shards, also helps within an epoch, so that is a near miss.
    """
    for child, launch in timeline.workers:
        for change in child.all(DatasetChange) if launch.form is Form.LOADER else ():
            purpose = purpose_of(timeline, change) if change.loader is launch.handle else None
            if purpose is None:
                continue
            trace = [started(launch), did(change, "changes its own copy of the dataset")]
            if (look := parents_look(timeline, launch, change)) is not None:
                yield Violation(
                    change.site,
                    "a worker changes only its own copy of the dataset here, "
                    "so the parent reads the old value",
                    [*trace, TracePoint(launch.process, look, "reads its own copy")],
                    f"{EVERYWHERE}, silently",
                    "return the value with the sample, or keep it in an `mp.Value` "
                    "or a shared tensor.",
                    launch=launch,
                )
            elif purpose is not Purpose.RECORD and (again := restart_of(timeline, change)):
                lost = (
                    "counter starts again" if purpose is Purpose.COUNTER else "cache is empty again"
                )
                yield Violation(
                    change.site,
                    f"this {lost} in each epoch, since it is lost when the workers exit",
                    [*trace, TracePoint(again.process, again.site, "new workers start afresh")],
                    f"{EVERYWHERE}, silently",
                    "pass `persistent_workers=True`, or "
                    + (
                        "count in the parent."
                        if purpose is Purpose.COUNTER
                        else "fill the cache before the loader starts."
                    ),
                    near_miss=purpose is Purpose.OTHER_CACHE,
                    launch=launch,
                )
