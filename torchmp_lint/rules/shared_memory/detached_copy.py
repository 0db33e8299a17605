from __future__ import annotations

from collections.abc import Iterator

from ...timeline.escape import leaves_process
from ...timeline.events import Autograd, Copy, Event, HandOver, Process, Read, Share, Step, Write
from ...timeline.timeline import Timeline
from ...timeline.values import Obj
from ..catalogue import Violation, rule
from ..traces import EVERYWHERE, did, lineage


@rule("TMP304", "detached-copy")
def detached_copy(timeline: Timeline) -> Iterator[Violation]:
    """A worker trains a deep copy of a shared model, and nothing flows back.

    `deepcopy` gives private memory. Gradients and steps on the copy never reach the shared model,
    even if the optimizer was built over the shared parameters. Training runs and learns nothing.

    ## Example

    ```python
    local = copy.deepcopy(shared)
    loss_of(local).backward()
    shared_optimizer.step()
    ```

    ## Use instead

    ```python
    loss_of(local).backward()
    for mine, theirs in zip(local.parameters(), shared.parameters()):
        theirs.grad = mine.grad
    shared_optimizer.step()
    ```

    ## Silent when

    Gradients or weights are handed back, sent or saved. The worker's optimizer trains something
    else.
    """
    for copy in timeline.all(Copy):
        if copy.share is None:
            continue
        clones, originals = frozenset(copy.originals), frozenset(copy.originals.values())
        if any(_flows_back(process, clones, originals) for process in timeline.processes):
            continue
        reshared = any(share.storages & clones for share in timeline.all(Share))
        for child, _ in timeline.workers:
            # Gradients may pass through a frozen copy, on their way to something else.
            steps = child.all(Step)
            if reshared or (steps and not any(e.storages & (clones | originals) for e in steps)):
                continue
            if (training := _training(child, clones)) is not None:
                trace = [did(copy.share, "shares the model"), did(copy, "makes a private copy")]
                trace[1 + (copy.process is not child) : 0] = lineage(child)
                yield Violation(
                    copy.site,
                    "a worker trains this copy of a shared model, and nothing flows back",
                    [*trace, did(training, "trains only the copy")],
                    f"{EVERYWHERE}, silently",
                    "hand the copy's gradients or weights to the shared model, "
                    "or train that itself.",
                )


def _training(process: Process, clones: frozenset[Obj]) -> Event | None:
    for event in process.events:
        if isinstance(event, Step) and event.storages & clones:
            return event
        if isinstance(event, Autograd) and any(read.storages & clones for read in event.graph):
            return event
    return None


def _flows_back(process: Process, clones: frozenset[Obj], originals: frozenset[Obj]) -> bool:
    if _training(process, clones) is None:
        return any(read in clones for write in process.all(Write) for read in _sources(write))
    changes = [*process.all(HandOver), *(w for w in process.all(Write) if not isinstance(w, Step))]
    return (
        any(change.storages & originals for change in changes)
        or _training_of_original(process, originals)
        or leaves_process(process, clones)
    )


def _sources(write: Write) -> list[Obj]:
    return [storage for read in write.inputs if isinstance(read, Read) for storage in read.storages]


def _training_of_original(process: Process, originals: frozenset[Obj]) -> bool:
    """Then the copy is a target network or the like, and is not what is being trained."""
    return any(read.storages & originals for each in process.all(Autograd) for read in each.graph)
