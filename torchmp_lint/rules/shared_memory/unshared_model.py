from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.escape import leaves_process
from ...timeline.events import Autograd, Process, Read, Step, Write
from ...timeline.timeline import Timeline
from ...timeline.values import Kind, Obj
from ..catalogue import FixKind, Violation, rule
from ..traces import did, forked, where_forked


@rule("TMP303", "unshared-model", fix=FixKind.SHARE_MEMORY, hides=("TMP307",))
def unshared_model(timeline: Timeline) -> Iterator[Violation]:
    """A forked worker trains a model that is not in shared memory, and the parent then uses it.

    The worker changes its own copy-on-write pages. The parent goes on with the untrained weights,
    and nothing raises.

    ## Example

    ```python
    job = mp.Process(target=fit, args=(model,))
    job.start()
    job.join()
    evaluate(model)
    ```

    ## Use instead

    ```python
    job = mp.Process(target=fit, args=(model.share_memory(),))
    ```

    ## Silent when

    The worker returns, sends or saves the result.
    """
    for child, launch in timeline.workers:
        if not timeline.inherits(launch) or launch.form is Form.LOADER:
            continue
        for write in child.all(Write):
            private = frozenset(
                storage
                for storage in write.storages
                if storage.process is launch.process
                and storage.root.kind is Kind.MODEL
                and not write.is_really_shared(storage)
            )
            if not private or not _trains(child, write) or leaves_process(child, private):
                continue
            if (use := _later_use(child, private)) is not None:
                yield Violation(
                    launch.handle.site,
                    "this worker trains its own copy of the model, so the parent's stays untrained",
                    [
                        forked(launch),
                        did(write, "changes a private copy"),
                        did(use, "uses the old weights"),
                    ],
                    f"{where_forked(timeline, launch)}, silently",
                    "call `share_memory()` on the model before the launch, "
                    "or send the weights back.",
                    about=frozenset(storage.root for storage in private),
                    launch=launch,
                )


def _trains(child: Process, write: Write) -> bool:
    reads = (read for backward in child.all(Autograd) for read in backward.graph)
    return isinstance(write, Step) or any(read.storages & write.storages for read in reads)


def _later_use(child: Process, storages: frozenset[Obj]) -> Read | None:
    """The parent's first access after the join, if that is a read."""
    if child.parent is None or not child.joins:
        return None
    for event in child.parent.events:
        if (
            event.index > child.joins[0].index
            and isinstance(event, Read | Write)
            and event.storages & storages
        ):
            if isinstance(event, Write):
                return None
            if not event.is_alias:
                return event
    return None
