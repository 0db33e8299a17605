from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Parallel
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from ..traces import USE_SPAWN, did, forked, where_forked


@rule("TMP104", "parallel-op-before-fork", fix=FixKind.CONTEXT)
def parallel_op_before_fork(timeline: Timeline) -> Iterator[Violation]:
    """A process is forked after torch's thread pool was used, and needs that pool itself.

    Convolutions, and operations on more than 32,768 elements, run on OpenMP's thread pool. A fork
    copies the pool's bookkeeping and none of its threads, so the child's next such operation hangs.
    In the parent, `load_state_dict` or one `copy_` is enough. `share_memory()` and `deepcopy` count
    bytes, so for them 8,193 floats are enough. A forward pass of a real model counts whatever its
    size: one from `torch.load`, transformers, torchvision, timm or a hub.

    ## Example

    ```python
    policy = nn.Linear(6000, 64).share_memory()
    mp.Process(target=act, args=(policy,)).start()
    ```

    ## Use instead

    ```python
    torchmp_runtime.get_context().Process(target=act, args=(policy,)).start()
    ```

    ## Silent when

    The sizes are not known, the child is a DataLoader worker, or torch is limited to one thread
    first, in either process. `OMP_NUM_THREADS` counts only if it is set before `import torch`.
    A thread that the child starts has a pool of its own, as under gunicorn's `threads`.
    """
    for child, launch in timeline.forked_workers():
        # A thread that the child starts gets a pool of its own.
        before, after = timeline.across_fork(child, Parallel, lambda event: event.thread is None)
        if before and after:
            yield Violation(
                launch.handle.site,
                "this process is forked after torch's thread pool was used, so it will hang",
                [
                    did(before, f"{before.what} starts OpenMP's threads"),
                    forked(launch),
                    did(after, f"{after.what} waits for them for ever"),
                ],
                f"{where_forked(timeline, launch)}, on two or more cores",
                f"{USE_SPAWN}. To keep fork, call `torch.set_num_threads(1)` first in the worker.",
                about=frozenset({launch}),
                launch=launch,
            )
