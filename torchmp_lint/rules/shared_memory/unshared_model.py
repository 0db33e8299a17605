from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.escape import leaves_process
from ...timeline.events import Autograd, Process, Read, Share, Step, Write
from ...timeline.timeline import Timeline
from ...timeline.values import Kind, Obj
from ..catalogue import FixKind, Violation, rule
from ..traces import EVERYWHERE, did, forked, started, where_forked

_PRIVATE = "this worker trains its own copy of the model, so the parent's stays untrained"
_COPIED = "shared memory reaches this worker as a copy, so the parent never sees its changes"


@rule("TMP303", "unshared-model", fix=FixKind.SHARE_MEMORY, hides=("TMP307",))
def unshared_model(timeline: Timeline) -> Iterator[Violation]:
    """A forked worker trains a model that is not in shared memory, and the parent then uses it.

    The worker changes its own copy-on-write pages. The parent goes on with the untrained weights,
    and nothing raises. The same goes for a model or a shared tensor that joblib, Ray or another
    library pickles by value: it arrives as a copy, even after `share_memory()`.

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

    The worker sends or saves the result, or returns it to a call whose result is kept.
    """
    for child, launch in timeline.workers:
        if launch.form is Form.LOADER:
            continue
        inherits = timeline.inherits(launch)
        meant_to_share = {storage for storage, by in child.copies.items() if isinstance(by, Share)}
        for write in child.all(Write):
            private = frozenset(
                storage
                for storage in write.storages
                if storage.process is launch.process
                and (inherits or storage in child.copies)
                and (storage.root.kind is Kind.MODEL or storage in meant_to_share)
                and not write.is_really_shared(storage)
            )
            was_shared = not meant_to_share.isdisjoint(private)
            if not private or not (was_shared or _trains(child, write)):
                continue
            if leaves_process(child, private):
                continue
            is_copy = not private.isdisjoint(child.copies)
            if is_copy and not was_shared and _parent_trains(child, private):
                continue  # Each call starts from the same weights, as in cross-validation.
            if (use := _later_use(child, private)) is not None:
                yield Violation(
                    launch.handle.site,
                    _COPIED if was_shared else _PRIVATE,
                    [
                        started(launch) if is_copy else forked(launch),
                        did(write, "changes a private copy"),
                        did(use, "uses the old weights"),
                    ],
                    f"{EVERYWHERE if is_copy else where_forked(timeline, launch)}, silently",
                    "return the result from the worker, and keep it."
                    if is_copy
                    else "call `share_memory()` on the model before the launch, "
                    "or send the weights back.",
                    about=frozenset(storage.root for storage in private),
                    launch=launch,
                )


def _trains(child: Process, write: Write) -> bool:
    reads = (read for backward in child.all(Autograd) for read in backward.graph)
    return isinstance(write, Step) or any(read.storages & write.storages for read in reads)


def _parent_trains(child: Process, storages: frozenset[Obj]) -> bool:
    steps = child.parent.all(Step) if child.parent else ()
    return any(step.storages & storages for step in steps)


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
