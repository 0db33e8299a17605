from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Step
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from . import unguarded


@rule("TMP301", "unguarded-shared-step", fix=FixKind.LOCK, hides=("TMP302",))
def unguarded_shared_step(timeline: Timeline) -> Iterator[Violation]:
    """An optimizer steps shared parameters while another process steps or reads them.

    A step changes one tensor after another. Two at once lose updates, and a forward pass during one
    sees a model that never existed. A step between another process's forward and backward gives it
    a wrong gradient, with no error. Hogwild accepts all this for speed; if you do, set
    `hogwild = true`.

    ## Example

    ```python
    def train(shared, optimizer):
        loss_of(shared).backward()
        optimizer.step()
    ```

    ## Use instead

    ```python
    def train(shared, optimizer):
        with torchmp_runtime.reading(shared):
            loss_of(shared).backward()
        with torchmp_runtime.writing(optimizer):
            optimizer.step()
    ```

    ## Silent when

    Every step holds one cross-process lock; the model is local, under DDP, or made for one worker;
    no other process is running. A read without the writers' lock is a near miss.
    """
    races = [race for race in unguarded.model_races(timeline) if isinstance(race.write, Step)]
    yield from unguarded.violations(races, "this steps shared parameters")
