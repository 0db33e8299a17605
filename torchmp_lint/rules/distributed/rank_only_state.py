from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Framework, UnsetRead
from ...timeline.timeline import Timeline
from ...timeline.values import objects
from ..catalogue import Violation, rule
from .sides import at, role, step


@rule("TMP611", "rank-only-state")
def rank_only_state(timeline: Timeline) -> Iterator[Violation]:
    """A rank reads a variable or an attribute that only another rank has set.

    Each rank is a process with variables of its own. What is set under a test of the rank, or in
    Lightning's `prepare_data`, does not exist on the others, and a barrier does not carry it there.
    A `None` in its place fails likewise, once one of its attributes is asked for.

    ## Example

    ```python
    if dist.get_rank() == 0:
        vocabulary = build_vocabulary(rows)
    dist.barrier()
    encode(rows, vocabulary)
    ```

    ## Use instead

    ```python
    message = [build_vocabulary(rows) if dist.get_rank() == 0 else None]
    dist.broadcast_object_list(message, src=0)
    encode(rows, message[0])
    ```

    ## Silent when

    Every rank sets it first; the read is under a test of the rank, or under any test that is not
    understood; the error is caught; there is one device.
    """
    for job in timeline.jobs:
        has_setup = job.framework is Framework.LIGHTNING
        reported: set[object] = set()
        for read in job.all(UnsetRead):
            setting = read.setting
            if read.value in reported or not job.is_surely_reached(read):
                continue
            reported.add(read.value)
            yield Violation(
                read.site,
                f"`{read.name}` is set only on {role(setting)}, "
                f"but is read here on {role(setting.opposite)}",
                [
                    *(
                        at(job, each.site, "makes its value", setting)
                        for each in objects(read.value)[:1]
                    ),
                    step(job, read, "has no such value", setting.opposite),
                ],
                "every run with more than one rank: a NameError or an AttributeError",
                f"set it on every rank{', as in `setup`' * has_setup}, or broadcast it.",
            )
