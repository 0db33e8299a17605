from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Step
from ...timeline.happens_before import in_one_pass
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from . import unguarded


@rule("TMP302", "unguarded-shared-write", fix=FixKind.LOCK)
def unguarded_shared_write(timeline: Timeline) -> Iterator[Violation]:
    """An in-place operation or `load_state_dict` writes a shared model that another process uses.

    `share_memory()` shares the memory and guards none of it. Readers see some tensors old and some
    new, and two writers lose each other's updates.

    ## Example

    ```python
    actor.load_state_dict(learner.state_dict())  # while workers run `actor`
    ```

    ## Use instead

    ```python
    with torchmp_runtime.writing(actor):  # and `reading(actor)` in the workers
        actor.load_state_dict(learner.state_dict())
    ```

    ## Silent when

    Every write holds one cross-process lock, or `hogwild = true` is set. The write is before the
    start, after the join or between blocking calls. The tensor is a counter or buffer outside a
    model, or each worker writes a slice of its own.
    """
    races = [race for race in unguarded.model_races(timeline) if not isinstance(race.write, Step)]
    reported: list[Violation] = []
    for violation in unguarded.violations(races, "this changes a shared model's tensors"):
        if violation.near_miss or not any(_continues(violation, earlier) for earlier in reported):
            yield violation
        reported += [] if violation.near_miss else [violation]


def _continues(violation: Violation, earlier: Violation) -> bool:
    """Whether it is a later write of the update that the earlier fault begins."""
    first, second = earlier.races[0].write, violation.races[0].write
    return bool(violation.about & earlier.about) and in_one_pass(first, second)
