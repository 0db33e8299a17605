from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Launch
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, TracePoint, Violation, rule
from ..traces import did, start_methods, where_spawned


@rule("TMP201", "missing-main-guard", fix=FixKind.GUARD, once_per_file=True)
def missing_main_guard(timeline: Timeline) -> Iterator[Violation]:
    """Importing a script starts a process that may be spawned.

    A spawned worker imports the main script again. If that reaches the launch, the worker raises
    "An attempt has been made to start a new process before the current process has finished its
    bootstrapping phase". Iterating over a DataLoader with workers is such a launch.

    A script gets one finding, at its first launch, and a `noqa` there covers the script.

    ## Example

    ```python
    for batch in DataLoader(dataset, num_workers=2):
        train(batch)
    ```

    ## Use instead

    ```python
    if __name__ == "__main__":
        for batch in DataLoader(dataset, num_workers=2):
            train(batch)
    ```

    ## Silent when

    The loader is only built, or has no workers; the program asks for fork; the code is a notebook.
    """
    for launch in timeline.main.all(Launch):
        if timeline.runs_on_reimport(launch) and timeline.spawns(launch.starts, runtime=True):
            top = launch.site.stack()[0]
            here = top.at(top.statement or top.node)
            yield Violation(
                here,
                "this starts a process whenever the script is imported, as a spawned worker does",
                [
                    did(launch, start_methods(launch), "start"),
                    TracePoint(launch.process, here, "imports the script: RuntimeError", "child"),
                ],
                where_spawned(launch),
                'put the script\'s work under `if __name__ == "__main__":`.',
                launch=launch,
                hosts=timeline.spawning_hosts(launch.starts),
            )
