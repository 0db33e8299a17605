from __future__ import annotations

import math
from collections.abc import Iterator

from ...settings.launchers import Start
from ...timeline.events import Copy
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, TracePoint, Violation, rule
from ..traces import USE_SPAWN, did, forked, started, where_forked


@rule("TMP103", "deepcopy-in-worker", fix=FixKind.CONTEXT, hides=("TMP104",))
def deepcopy_in_worker(timeline: Timeline) -> Iterator[Violation]:
    """A forked worker deep-copies a model that is shared, or that its parent made.

    Copying a tensor of more than 32,768 bytes runs on OpenMP's thread pool. If the parent has
    used that pool, as `share_memory()` and `load_state_dict` do, the child waits for ever on
    threads that it lacks. A model that is small today hangs once it grows, so size is ignored.

    ## Example

    ```python
    def work(shared):
        local = copy.deepcopy(shared)

    mp.Process(target=work, args=(model.share_memory(),)).start()
    ```

    ## Use instead

    ```python
    torchmp_runtime.get_context().Process(target=work, args=(model.share_memory(),)).start()
    ```

    ## Silent when

    The copy is made in the parent. If the worker is spawned, or torch is limited to one thread
    first, copying a shared model is a near miss. `OMP_NUM_THREADS` limits the threads only if it is
    set before `import torch`.
    """
    copies = ((copy, launch) for child, launch in timeline.workers for copy in child.all(Copy))
    # Of several launches that reach one line, the first is traced: let that be the one to hang.
    for copy, launch in sorted(copies, key=lambda each: -_largest(each[0])):
        inherited = [each for each in copy.originals.values() if each.process is not copy.process]
        hangs = timeline.forked_at(launch, copy) and not copy.single_threaded
        repaired = all(start is Start.RUNTIME for _, start in launch.starts)
        if not inherited or repaired or not (hangs or copy.share):
            continue
        model = inherited[0].root
        origin = (
            did(copy.share, "moves the model to shared memory")
            if copy.share
            else TracePoint(model.process, model.site, "builds the model")
        )
        outcome = "which can hang for ever" if hangs else "which would hang after a fork"
        yield Violation(
            copy.site,
            f"a worker deep-copies its parent's model, {outcome}",
            [
                origin,
                forked(launch) if hangs else started(launch),
                did(copy, "waits for OpenMP threads that a fork does not copy"),
            ],
            f"{where_forked(timeline, launch)}, once a tensor exceeds 32 KiB",
            f"{USE_SPAWN}. To keep fork, call `torch.set_num_threads(1)` first in the worker.",
            near_miss=not hangs,
            about=frozenset({launch}),
            launch=launch,
        )


def _largest(copy: Copy) -> float:
    return max((each.size or math.inf for each in copy.originals.values()), default=0)
