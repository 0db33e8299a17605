from __future__ import annotations

from collections.abc import Iterator

from ...timeline.escape import leaves_process
from ...timeline.events import Event, Read, Share, Unshare, Write
from ...timeline.happens_before import common_loops, is_running, multiplying_loops, repeating_loops
from ...timeline.path_conditions import compatible
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from ..traces import EVERYWHERE, did


@rule("TMP305", "sharing-lost", fix=FixKind.KEEP_SHARING, hides=("TMP303", "TMP307"))
def sharing_lost(timeline: Timeline) -> Iterator[Violation]:
    """A cast, a move or `p.data =` replaces shared storage that workers are meant to update.

    These allocate new, private memory. From then on the workers' updates reach no other process,
    and a worker that only reads the model keeps its first weights for ever.

    ## Example

    ```python
    model.share_memory()
    model.double()
    ```

    ## Use instead

    ```python
    model.double()
    model.share_memory()
    ```

    In a worker, write `p.data.copy_(new)` for `p.data = new`.

    ## Silent when

    The cast changes nothing, or the model is shared again afterwards.
    """
    for loss in timeline.all(Unshare):
        shares = [share for share in loss.lost.values() if isinstance(share, Share)]
        if not shares:
            continue
        trace = [did(shares[0], "shares the model"), did(loss, "replaces its storage")]
        if update := _lost_update(loss, shares[0]):
            outcome = "workers' updates are lost"
            trace += [] if update is loss else [did(update, "changes private memory")]
        elif update := _missed_update(loss):
            outcome = "this worker never sees its updates"
            trace.append(did(update, "changes memory that the worker has left"))
        else:
            continue
        yield Violation(
            loss.site,
            f"{loss.what} takes the model out of shared memory, so {outcome}",
            trace,
            f"{EVERYWHERE}, silently",
            "convert the model before `share_memory()`, and change parameters with `copy_`.",
            about=frozenset(storage.root for storage in loss.lost),
            event=loss,
        )


def _missed_update(loss: Unshare) -> Write | None:
    """One that the parent keeps publishing, while the worker goes on with what it once copied."""
    worker, lost = loss.process, frozenset(loss.lost)
    if loss.sets_values or any(write.storages & lost for write in worker.all(Write)):
        return None
    goes_on = any(
        read.is_forward
        and read.storages & lost
        and read.index > loss.index
        and any(loop.is_while for loop in read.own_loops)
        for read in worker.all(Read)
    )
    for write in worker.parent.all(Write) if goes_on and worker.parent else ():
        is_shared = any(isinstance(write.shared.get(each), Share) for each in lost)
        # A worker that is started anew in each pass copies the latest values.
        repeats = repeating_loops(write) and not common_loops(worker.loops, write.own_loops)
        if is_shared and repeats and is_running(worker, write):
            return write
    return None


def _lost_update(loss: Unshare, share: Share) -> Event | None:
    lost = frozenset(loss.lost)
    in_worker = loss.process is not share.process
    # A checkpoint keeps one worker's updates, but does not bring those of several together.
    if in_worker and leaves_process(loss.process, lost, files=not multiplying_loops(loss.process)):
        return None
    if in_worker and loss.sets_values:
        return loss
    for process in loss.process.family():
        for write in process.all(Write) if in_worker or process is not loss.process else ():
            private = any(not isinstance(write.shared.get(s), Share) for s in write.storages & lost)
            reshared = any(
                again.index > loss.index and again.storages & lost
                for again in loss.process.all(Share)
            )
            if (
                private
                and not reshared
                and write.index > loss.index
                and compatible(loss.path, write.path)
            ):
                return write
    return None
