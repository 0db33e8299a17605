from __future__ import annotations

from collections.abc import Iterator

from ...settings.hosts import ALL_HOSTS, Platform
from ...settings.launchers import Form, Start
from ...timeline.events import Send
from ...timeline.path_conditions import ALWAYS, compatible
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, TracePoint, Violation, rule
from ..traces import did, pickling_hosts

_WITHOUT_CUDA_IPC = frozenset(
    host for host in ALL_HOSTS if host.platform in (Platform.WINDOWS, Platform.WSL, Platform.JETSON)
)


@rule("TMP401", "cuda-ipc", fix=FixKind.SHARE_CUDA)
def cuda_ipc(timeline: Timeline) -> Iterator[Violation]:
    """A tensor or model that may be on CUDA is sent to another process.

    Sending one uses CUDA's inter-process handles. Where those do not work, the send raises or, as
    users of Windows and WSL report, the weights silently become zero in both processes.

    ## Example

    ```python
    context.Process(target=work, args=(model.cuda(),)).start()
    ```

    ## Use instead

    ```python
    context.Process(target=work, args=(torchmp_runtime.share_cuda(model.cuda()),)).start()
    ```

    ## Silent when

    It goes to a thread, is moved to the CPU first, or is inherited through fork (see TMP102). Or
    a wrapper's `__reduce__` turns it into bytes, as cloudpickle wrappers do.
    """
    for send in timeline.all(Send):
        conditions = [ALWAYS] if send.is_task or send.channel else []
        if send.launch is not None and not send.is_task:
            starts = send.launch.starts
            # A forking loader that holds CUDA tensors is TMP501.
            if send.launch.form is Form.LOADER:
                starts = [each for each in starts if each[1] is not Start.DEFAULT]
            conditions = timeline.spawns(starts, runtime=True)
        moves = [
            move
            for storage, move in send.payload.on_cuda.items()
            if storage not in send.payload.serialised
            if any(compatible(move.path, condition) for condition in conditions)
        ]
        if moves and send.pickler.shares_tensors:
            yield Violation(
                send.call,
                "this sends CUDA tensors to another process, which can silently zero them",
                [
                    did(moves[0], moves[0].what),
                    TracePoint(send.process, send.call, "exports CUDA memory handles"),
                ],
                "Windows, WSL and Jetson; elsewhere with cudaMallocAsync or expandable segments",
                "wrap the value in `torchmp_runtime.share_cuda`, "
                "or send it on the CPU and move it in the worker.",
                event=send,
                hosts=_WITHOUT_CUDA_IPC & pickling_hosts(timeline, send),
            )
