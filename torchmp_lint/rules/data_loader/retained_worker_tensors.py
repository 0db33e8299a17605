from __future__ import annotations

import math
from collections.abc import Iterator

from ...settings.hosts import LINUX_HOSTS
from ...syntax import nodes as ir
from ...timeline.events import Keep
from ...timeline.frames import Loop
from ...timeline.timeline import Timeline
from ...timeline.uses import may_stop_early
from ..catalogue import FixKind, Violation, rule
from ..traces import did, started

_OTHER_FILES = 24
"""What a process with workers has open anyway."""


@rule("TMP506", "retained-worker-tensors", fix=FixKind.COPY)
def retained_worker_tensors(timeline: Timeline) -> Iterator[Violation]:
    """A tensor from a DataLoader's workers is kept on every pass of a long loop.

    Each batch tensor lives in shared memory, and holds a file descriptor for as long as it or any
    view of it exists. `numpy()`, `detach()` and `cpu()` make no copy. At the usual limit of 1,024
    the loader raises "Too many open files" or "received 0 items of ancdata".

    ## Example

    ```python
    for pixels, where in DataLoader(tiles, num_workers=2):
        places.append(where.numpy())
    ```

    ## Use instead

    ```python
    for pixels, where in DataLoader(tiles, num_workers=2):
        places.append(where.clone().numpy())
    ```

    ## Silent when

    The tensor is cloned, computed with, pinned or moved to a GPU; the container is emptied in the
    loop; the sharing strategy is `file_system`; the loop has at most 1,000 passes, or fewer than a
    limit that the program sets. An unknown number of passes is a near miss.
    """
    for keep in timeline.all(Keep):
        launch, container = keep.batch.launch, keep.container
        loops = [
            loop
            for loop in keep.own_loops
            if loop not in container.loops and loop not in container.shrinks_in
        ]
        is_conditional = any(loop.born < each.subject.born for loop in loops for each in keep.path)
        if is_conditional or not (keep.is_whole_pass or any(e.loader is launch for e in loops)):
            continue
        if _goes_round(keep):
            continue
        counts = [keep.batch.count] if keep.is_whole_pass else _counts(keep, loops)
        passes = math.prod(filter(None, counts))
        is_over = keep.limit is not None and passes > keep.limit - _OTHER_FILES
        if not is_over and keep.limit is not None and None not in counts:
            continue
        many = f"each of {passes:,} batches" if is_over and None not in counts else "every batch"
        yield Violation(
            keep.site,
            f"this keeps a worker's tensor from {many}, so file descriptors "
            + ("run out" if is_over else "may run out"),
            [started(launch), did(keep, "holds one descriptor for each batch")],
            f"Linux, with a limit of {keep.limit:,} open files" if keep.limit else "Linux",
            "keep a `clone()` of the tensor, or its `tolist()`.",
            near_miss=not is_over,
            launch=launch,
            event=keep,
            hosts=LINUX_HOSTS,
        )


def _counts(keep: Keep, loops: list[Loop]) -> list[int | None]:
    """Of the loop over the loader and those around it. One inside keeps the same batch again."""
    launch = keep.batch.launch
    last = max(n for n, loop in enumerate(loops) if loop.loader is launch)
    return [
        None
        if may_stop_early(loop)
        else loop.count
        or (keep.batch.count if loop.loader is launch and not loop.is_while else None)
        for loop in loops[: last + 1]
    ]


def _goes_round(keep: Keep) -> bool:
    """As in `ring[step % 8] = batch`."""
    match keep.site.statement:
        case ir.Assign(targets=[ir.Subscript(index=ir.Operation(op="%"))]):
            return True
    return False
