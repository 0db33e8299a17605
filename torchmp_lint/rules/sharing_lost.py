from __future__ import annotations

from collections.abc import Iterator

from ..analysis.conditions import compatible
from ..analysis.events import Event, Share, Unshare, Write
from ..analysis.flows import leaves_process
from ..analysis.timeline import Timeline
from .catalogue import Fault, FixKind, rule
from .traces import EVERYWHERE, did


@rule("TMP305", "sharing-lost", fix=FixKind.KEEP_SHARING, hides=("TMP303", "TMP307"))
def sharing_lost(timeline: Timeline) -> Iterator[Fault]:
    """A cast, a move or `p.data =` replaces shared storage that workers are meant to update.

    These allocate new, private memory. From then on the workers' updates reach no other process.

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
        if shares and (update := _lost_update(loss, shares[0])) is not None:
            trace = [did(shares[0], "shares the model"), did(loss, "replaces its storage")]
            yield Fault(
                loss.site,
                f"{loss.what} takes the model out of shared memory, so workers' updates are lost",
                trace if update is loss else [*trace, did(update, "changes private memory")],
                f"{EVERYWHERE}, silently",
                "convert the model before `share_memory()`, and change parameters with `copy_`.",
                about=frozenset(storage.root for storage in loss.lost),
                event=loss,
            )


def _lost_update(loss: Unshare, share: Share) -> Event | None:
    lost = frozenset(loss.lost)
    in_worker = loss.process is not share.process
    if in_worker and leaves_process(loss.process, lost):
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
