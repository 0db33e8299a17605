from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.events import Launch, Send
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from ..traces import EVERYWHERE, did, started


@rule("TMP206", "bad-worker-call", fix=FixKind.COMMA)
def bad_worker_call(timeline: Timeline) -> Iterator[Violation]:
    """A worker's target cannot be called with the arguments that the launch gives it.

    The error is raised in the child, and the parent carries on. `mp.spawn` passes the rank first.
    `args=(x)` is not a tuple. `target=work(x)` does the work in the parent, and starts a process
    that does nothing. `pool.map` passes one argument, however many a tuple holds.

    ## Example

    ```python
    mp.Process(target=train, args=(model)).start()
    ```

    ## Use instead

    ```python
    mp.Process(target=train, args=(model,)).start()
    ```
    """
    for launch in timeline.all(Launch):
        if launch.bad_call:
            yield Violation(
                launch.handle.site,
                launch.bad_call,
                [started(launch)],
                EVERYWHERE,
                "give `target` the function itself, and `args` a tuple that fits its parameters.",
                launch=launch,
            )
    for task in timeline.all(Send):
        if task.bad_call:
            has_starmap = task.launch is not None and task.launch.form is Form.POOL
            hint = (
                "`starmap` unpacks tuples" if has_starmap else "a map takes one iterable for each"
            )
            yield Violation(
                task.call,
                task.bad_call,
                [did(task, "submits a task that will raise")],
                EVERYWHERE,
                f"give the task the arguments that its function takes; {hint}.",
                launch=task.launch,
            )
