from __future__ import annotations

from collections.abc import Iterator

from ...settings.hosts import ALL_HOSTS, LINUX_HOSTS
from ...timeline.escape import may_outlast_sender
from ...timeline.events import Send
from ...timeline.timeline import Timeline
from ..catalogue import Violation, rule
from ..traces import did, started


@rule("TMP403", "producer-exits-early")
def producer_exits_early(timeline: Timeline) -> Iterator[Violation]:
    """A process sends a tensor, and can exit before the tensor is received.

    What travels is a handle, which the receiver trades in by calling the sender back. If the sender
    has gone, `get()` raises `FileNotFoundError`, `ConnectionResetError` or `EOFError`.

    ## Example

    ```python
    def produce(queue):
        queue.put(torch.ones(3))
    ```

    ## Use instead

    ```python
    def produce(queue, received):
        queue.put(torch.ones(3))
        received.wait()
    ```

    ## Silent when

    The sender waits for a signal afterwards, never ends, sends NumPy or plain values, or is a
    pool's worker that `maxtasksperchild` does not retire; CPU tensors are sent under the
    `file_system` sharing strategy. Reading a queue that was filled beforehand is no such wait.
    """
    for child, launch in timeline.workers:
        for send in filter(may_outlast_sender, child.all(Send)):
            yield Violation(
                send.call,
                "this process can exit before the tensor that it sends is received",
                [started(launch), did(send, "sends a handle that works only while it lives")],
                "Linux, and everywhere for CUDA tensors",
                "return a NumPy array, or let the pool keep its workers."
                if launch.tasks_per_worker
                else "wait for a signal from the receiver before returning, or send a NumPy array.",
                hosts=ALL_HOSTS if send.payload.on_cuda else LINUX_HOSTS,
            )
