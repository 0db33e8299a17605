from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.events import Cuda
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from ..traces import USE_SPAWN, did, forked, where_forked


@rule("TMP102", "cuda-before-fork", fix=FixKind.CONTEXT)
def cuda_before_fork(timeline: Timeline) -> Iterator[Violation]:
    """A process is forked after CUDA was initialised, and uses CUDA itself.

    CUDA does not survive a fork: the child raises "Cannot re-initialize CUDA in forked subprocess".
    Little is needed to initialise it. `torch.cuda.is_available()` is enough, and so are a
    `GradScaler`, an `autocast` (as a decorator too), a loader with `pin_memory=True` and
    `Adam.step()` on CPU parameters. In the child, that loader and that step count as a use.

    ## Example

    ```python
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with mp.Pool(2) as pool:
        pool.map(partial(score, device=device), jobs)
    ```

    ## Use instead

    ```python
    with torchmp_runtime.get_context().Pool(2) as pool:
        pool.map(partial(score, device=device), jobs)
    ```

    ## Silent when

    The child stays on the CPU. That is a near miss, except for DataLoader workers.
    """
    for child, launch in timeline.forked_workers():
        before, after = timeline.across_fork(child, Cuda, lambda event: event.uses)
        # If the parent steps an optimizer too, it has run autograd, and that fails first.
        if after is None and not all(
            each.by_optimizer for each in timeline.before_fork(launch, Cuda)
        ):
            before, after = timeline.across_fork(child, Cuda, lambda event: event.by_optimizer)
        if before is None or (after is None and launch.form is Form.LOADER):
            continue
        outcome = "so its own use of CUDA will raise" if after else "so it cannot use CUDA"
        if after and after.by_optimizer:
            outcome = "so its optimizer's step, which asks for CUDA even on the CPU, will raise"
        trace = [did(before, before.what), forked(launch)]
        if after:
            trace.append(did(after, "RuntimeError: Cannot re-initialize CUDA in forked subprocess"))
        yield Violation(
            launch.handle.site,
            f"this process is forked after CUDA was initialised, {outcome}",
            trace,
            f"{where_forked(timeline, launch)}, with a GPU",
            f"{USE_SPAWN}. To keep fork, touch CUDA only after the workers have started.",
            near_miss=after is None,
            about=frozenset({launch}),
            launch=launch,
        )
