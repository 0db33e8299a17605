from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Share, Step
from ...timeline.happens_before import are_several
from ...timeline.timeline import Timeline
from ..catalogue import TracePoint, Violation, rule
from ..traces import EVERYWHERE, did, started


@rule("TMP306", "unshared-optimizer-state")
def unshared_optimizer_state(timeline: Timeline) -> Iterator[Violation]:
    """Several workers step one optimizer that their parent made, but its state is private to each.

    Optimizers make their moments at the first step, so each worker gets its own. The program looks
    as if it had one optimizer, and the parent's `state_dict()` stays empty.

    ## Example

    ```python
    optimizer = torch.optim.Adam(shared.parameters())
    for _ in range(4):
        mp.Process(target=train, args=(shared, optimizer)).start()
    ```

    ## Use instead

    Make the state in the parent and call `share_memory_()` on each of its tensors, or let each
    worker build its own optimizer.

    ## Silent when

    It is SGD without momentum, each worker has its own optimizer, or all the state is shared.
    """
    steps = [step for step in timeline.all(Step) if step.process.launch and step.private_state]
    for step in steps:
        optimizer, launch = step.optimizer, step.process.launch
        assert optimizer is not None and launch is not None
        users = [each.process for each in steps if each.optimizer is optimizer]
        shared = any(isinstance(share, Share) for share in step.shared.values())
        # Pickling shares whatever state there is by then.
        warmed = not timeline.inherits(launch) and any(
            each.optimizer is optimizer and each.index < launch.index
            for each in launch.process.all(Step)
        )
        if (
            shared
            and not warmed
            and optimizer.process is not step.process
            and are_several(users, optimizer)
        ):
            yield Violation(
                launch.handle.site,
                f"these workers step one optimizer, but each has its own `{step.private_state}`",
                [
                    TracePoint(optimizer.process, optimizer.site, "makes one optimizer"),
                    started(launch),
                    did(step, "keeps its state in private memory"),
                ],
                f"{EVERYWHERE}, silently",
                "allocate the state in the parent and share it, "
                "or build an optimizer in each worker.",
            )
