from __future__ import annotations

from collections.abc import Iterator

from ..analysis.events import Form, Process, Send, Signal, Sleep, Wait
from ..analysis.order import may_precede
from ..analysis.timeline import Timeline
from .catalogue import Fault, rule
from .traces import did, started


@rule("TMP403", "producer-exits-early")
def producer_exits_early(timeline: Timeline) -> Iterator[Fault]:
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
    pool's worker; CPU tensors are sent under the `file_system` sharing strategy.
    """
    for child, launch in timeline.workers:
        if launch.form not in (Form.PROCESS, Form.SPAWN, Form.FORK):
            continue
        for send in child.all(Send):
            channel = send.channel
            if (
                channel
                and channel.name != "proxy"
                and send.payload.has_tensors
                and not (send.outlives_sender and not send.payload.on_cuda)
                and not _lingers(child, send)
            ):
                yield Fault(
                    send.call,
                    "this process can exit before the tensor that it sends is received",
                    [started(launch), did(send, "sends a handle that works only while it lives")],
                    "Linux, and everywhere for CUDA tensors",
                    "wait for a signal from the receiver before returning, or send a NumPy array.",
                )


def _lingers(process: Process, send: Send) -> bool:
    if any(loop.endless for loop in send.own_loops):
        return True
    # A loop that runs until its own count is reached waits for no receiver.
    counted = {signal.channel for signal in process.all(Signal)}
    later = (
        wait
        for wait in process.all(Wait)
        if wait.what not in ("a lock", "a DataLoader", "a thread")
        and not (wait.what == "a shared value" and wait.channel in counted)
    )
    return any(
        may_precede(send, wait)
        and (wait.index > send.index or any(loop.is_while for loop in wait.own_loops))
        for wait in later
    ) or any(
        sleep.index > send.index and any(loop.endless for loop in sleep.own_loops)
        for sleep in process.all(Sleep)
    )
