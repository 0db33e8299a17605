from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Start
from ...timeline.events import MakePrimitive, Send
from ...timeline.path_conditions import compatible
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from ..traces import did, started


@rule("TMP205", "mixed-context", fix=FixKind.SAME_CONTEXT)
def mixed_context(timeline: Timeline) -> Iterator[Violation]:
    """A lock, queue, value, event or barrier of the fork context is handed to a spawned process.

    Fork's semaphores have no name, so a spawned process cannot open them. `start()` raises, or on
    older Pythons the child segfaults. `mp.spawn` spawns whatever the default is.

    ## Example

    ```python
    results = mp.Queue()
    mp.spawn(work, args=(results,))
    ```

    ## Use instead

    ```python
    results = mp.get_context("spawn").Queue()
    mp.spawn(work, args=(results,))
    ```

    ## Silent when

    Both come from one context, the default included. Pipes, `RawValue` and a manager's proxies
    work with any.
    """
    made = {event.primitive: event for event in timeline.all(MakePrimitive)}
    for send in timeline.all(Send):
        if send.launch is None or send.is_task:
            continue
        for making in (made[each] for each in send.payload.objects if each in made):
            if any(
                compatible(ours, theirs)
                and timeline.forks([(ours | theirs, own)])
                and timeline.spawns([(theirs, other)], runtime=True)
                and not own is other is Start.DEFAULT
                for ours, own in making.starts
                for theirs, other in send.launch.starts
            ):
                kind = making.primitive.maker.rpartition(".")[2]
                yield Violation(
                    making.site,
                    f"this {kind} belongs to the fork context, but goes to a spawned process",
                    [did(making, "makes it for fork"), started(send.launch, "spawn")],
                    "Linux, Python 3.13 and older"
                    if making.starts[0][1] is Start.DEFAULT
                    else "wherever the process is spawned",
                    "make it from the context that starts the process.",
                    launch=send.launch,
                    event=making,
                )
