from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form, Start
from ...timeline.events import Launch, Workers
from ...timeline.timeline import Timeline
from ..catalogue import TracePoint, Violation, rule
from ..traces import EVERYWHERE, did

_OTHER_PARENT = "a ProcessPoolExecutor"
_NO_DAEMON = {Form.PROCESS: "`daemon=False`", Form.LOADER: "`num_workers=0`"}


@rule("TMP207", "daemon-child")
def daemon_child(timeline: Timeline) -> Iterator[Violation]:
    """A Pool worker or a daemon process starts processes of its own.

    That raises "daemonic processes are not allowed to have children". The usual cause is a
    DataLoader with workers inside a Pool's task.

    ## Example

    ```python
    def trial(size):
        return sum(1 for _ in DataLoader(dataset, size, num_workers=2))

    mp.Pool(2).map(trial, sizes)
    ```

    ## Use instead

    ```python
    list(ProcessPoolExecutor(2).map(trial, sizes))
    ```

    ## Silent when

    The outer worker belongs to a `ProcessPoolExecutor`, whose workers are not daemons; it tests
    or clears `current_process().daemon` first.
    """
    for child, outer in timeline.workers:
        refused: list[Launch] = []
        for inner in child.all(Launch):
            if any(_surely_precedes(each, inner) for each in refused):
                continue
            # `multiprocess` has a daemon flag of its own, which only its own launches look at.
            is_copy = {outer.launcher.default_of, inner.launcher.default_of} == {"multiprocess"}
            is_daemon = (
                (outer.form.takes_tasks and not outer.handle.cls) if is_copy else outer.daemon
            )
            refuses = (inner.launcher.uses_multiprocessing or is_copy) and not inner.minds_daemon
            # A context of the program's own is most often there to make other processes.
            is_own = outer.form.takes_tasks and all(e is Start.UNKNOWN for _, e in outer.starts)
            if is_daemon and not is_own and refuses and inner.form is not Form.FORK:
                refused.append(inner)
                outside = _NO_DAEMON.get(outer.form, _OTHER_PARENT)
                inside = "`num_workers=0`" if inner.form is Form.LOADER else "no processes"
                yield Violation(
                    inner.handle.site,
                    "this starts processes from a daemon process, which may not have children",
                    [
                        TracePoint(outer.process, outer.handle.site, "starts a daemon", "start"),
                        did(
                            inner,
                            "AssertionError: daemonic processes are not allowed to have children",
                        ),
                    ],
                    EVERYWHERE,
                    f"use {outside} outside, or {inside} inside.",
                    launch=outer,
                )


def _surely_precedes(first: Launch, second: Launch) -> bool:
    """It raises, so the second is not reached."""
    is_same_call = first.site.frame is second.site.frame
    return is_same_call and first.path <= second.path and first.workers is Workers.SOME
