from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Send
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, TracePoint, Violation, rule
from ..traces import did, pickling_hosts, where_pickled


@rule("TMP402", "non-leaf-tensor-sent", fix=FixKind.DETACH)
def non_leaf_tensor_sent(timeline: Timeline) -> Iterator[Violation]:
    """A tensor that has a `grad_fn` is sent to another process.

    Autograd's graph cannot cross processes, so pickling raises "Cowardly refusing to serialize
    non-leaf tensor". A `Queue` raises it in a background thread, and the receiver waits for ever.

    ## Example

    ```python
    queue.put(encoder(batch))
    ```

    ## Use instead

    ```python
    queue.put(encoder(batch).detach())
    ```

    ## Silent when

    The tensor is detached, or was made under `no_grad`.
    """
    for send in timeline.all(Send):
        if not send.pickler.shares_tensors or (
            send.launch
            and not send.is_task
            and not timeline.spawns(send.launch.starts, runtime=True)
        ):
            continue
        for tensor in send.payload.non_leaves[:1]:
            yield Violation(
                send.call,
                "this sends a tensor that is part of an autograd graph, which cannot be pickled",
                [
                    did(min(tensor.graph, key=lambda read: read.index), "records a graph"),
                    TracePoint(
                        send.process,
                        send.call,
                        "RuntimeError: Cowardly refusing to serialize non-leaf tensor",
                    ),
                ],
                where_pickled(send),
                "send `tensor.detach()`, or compute it under `torch.no_grad()`.",
                event=send,
                hosts=pickling_hosts(timeline, send),
            )
