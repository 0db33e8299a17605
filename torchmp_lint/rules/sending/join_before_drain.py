from __future__ import annotations

import re
from collections.abc import Iterator
from math import prod

from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.events import Join, Send, Wait, WaitFor
from ...timeline.facts import Tag
from ...timeline.frames import Site
from ...timeline.path_conditions import compatible
from ...timeline.timeline import Timeline
from ...timeline.values import known
from ..catalogue import Violation, rule
from ..traces import EVERYWHERE, did

_PIPE_BYTES = 2**16
_ALLOCATES = re.compile(r"numpy\.(?:zeros|ones|empty|full|random\.(?:rand|randn|random))")


@rule("TMP404", "join-before-drain")
def join_before_drain(timeline: Timeline) -> Iterator[Violation]:
    """The parent joins a process before it reads the queue that the process fills.

    A process does not exit until all that it put has entered the pipe, which holds 64 KiB. Past
    that, the child waits for the parent to read, and the parent for the child to exit.

    ## Example

    ```python
    worker.join()
    results = [queue.get() for _ in range(steps)]
    ```

    ## Use instead

    ```python
    results = [queue.get() for _ in range(steps)]
    worker.join()
    ```

    ## Silent when

    The queue is a manager's, the join has a timeout, another process reads the queue, the worker
    calls `cancel_join_thread`, or each worker puts once, and nothing that is known to be large.
    """
    reads = [wait for wait in timeline.all(Wait) if wait.until is WaitFor.MESSAGE]
    for child, launch in timeline.workers:
        joins = [
            each for each in child.joins if isinstance(each, Join) and each.until is WaitFor.EXIT
        ]
        if launch.form not in (Form.PROCESS, Form.CALL) or not joins or joins[0].timed:
            continue
        join, called = joins[0], (e for frame in timeline.frames_of(child) for e in frame.calls)
        if any(ir.called_name(call) == "cancel_join_thread" for call, _, _ in called):
            continue
        for send in child.all(Send):
            if send.channel is None or send.channel.tag is Tag.PROXY or not _may_fill_pipe(send):
                continue
            own = [r for r in reads if r.channel is send.channel and compatible(r.path, join.path)]
            if own and all(
                read.process is join.process and read.index > join.index for read in own
            ):
                yield Violation(
                    join.site,
                    "this waits for a process whose queue is not read until afterwards, "
                    "so both can hang",
                    [
                        did(send, "cannot finish while the pipe is full"),
                        did(join, "waits for it to exit"),
                        did(own[0], "is never reached"),
                    ],
                    f"{EVERYWHERE}, once more than 64 KiB is queued",
                    "read the queue first, and join afterwards.",
                )


def _may_fill_pipe(send: Send) -> bool:
    repeated = any(loop.count is None or loop.count > 8 for loop in send.own_loops)
    has_array = any(_least_bytes(each.site) > _PIPE_BYTES for each in send.payload.objects)
    return repeated or has_array or send.payload.may_be_large


def _least_bytes(made: Site) -> int:
    """Of the array that a call of NumPy's makes from a shape, or 0 for any other value."""
    call, name = made.node, made.library_name
    if not (isinstance(call, ir.Call) and _ALLOCATES.fullmatch(name)):
        return 0
    shape = [each.value for each in (call.args if ".random." in name else call.args[:1])]
    sizes = (size for each in shape for size in getattr(each, "items", [each]))
    seen = dict(made.frame.seen)
    numbers = (e.value if isinstance(e, ir.Constant) else known(seen.get(e)) for e in sizes)
    is_float64 = len(call.args) == len(shape)
    return prod(each for each in numbers if type(each) is int) * (8 if is_float64 else 1)
