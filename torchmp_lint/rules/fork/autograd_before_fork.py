from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.events import Autograd
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from ..traces import USE_SPAWN, did, forked, where_forked


@rule("TMP101", "autograd-before-fork", fix=FixKind.CONTEXT)
def autograd_before_fork(timeline: Timeline) -> Iterator[Violation]:
    """A process is forked after autograd has run, and runs autograd itself.

    The first `backward()` or `autograd.grad` starts a thread for each visible accelerator. A forked
    child has none of them, so its own `backward()` raises "Unable to handle autograd's threading in
    combination with fork-based multiprocessing". This happens even if all tensors are on the CPU.

    ## Example

    ```python
    warm_up(model)  # calls backward()
    mp.Process(target=train, args=(model,)).start()
    ```

    ## Use instead

    ```python
    warm_up(model)
    torchmp_runtime.get_context().Process(target=train, args=(model,)).start()
    ```

    ## Silent when

    Autograd runs only after the fork, or in a branch that excludes it. A child that runs no
    autograd is a near miss.
    """
    for child, launch in timeline.forked_workers():
        before, after = timeline.across_fork(child, Autograd)
        near_miss = after is None and child.resolved
        if before is None or (near_miss and launch.form is Form.LOADER):
            continue
        outcome = "will raise" if after else "would raise"
        trace = [did(before, "starts autograd's threads"), forked(launch)]
        if after:
            trace.append(did(after, "RuntimeError: Unable to handle autograd's threading"))
        yield Violation(
            launch.handle.site,
            f"this process is forked after autograd ran, so its backward() {outcome}",
            trace,
            f"{where_forked(timeline, launch)}, "
            "when a GPU is visible (even if training is on the CPU)",
            f"{USE_SPAWN}. To keep fork, run the earlier backward in a child of its own.",
            near_miss=near_miss,
            launch=launch,
        )
