from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.events import Cuda
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from ..traces import did, forked, where_forked


@rule("TMP501", "cuda-in-dataloader-worker", fix=FixKind.CONTEXT, hides=("TMP102",))
def cuda_in_dataloader_worker(timeline: Timeline) -> Iterator[Violation]:
    """A dataset or `collate_fn` uses CUDA in DataLoader workers that may be forked.

    The training process has initialised CUDA by then, so each worker raises "Cannot re-initialize
    CUDA in forked subprocess". The fix is unsafe, since every spawned worker would open a CUDA
    context of its own.

    ## Example

    ```python
    loader = DataLoader(data, num_workers=2, collate_fn=lambda rows: torch.stack(rows).cuda())
    ```

    ## Use instead

    ```python
    for batch in DataLoader(data, num_workers=2, pin_memory=True):
        batch = batch.cuda(non_blocking=True)
    ```

    ## Silent when

    The loader has no workers, or a spawn context.
    """
    for child, launch in timeline.forked_workers():
        uses = [each for each in child.all(Cuda) if each.uses and timeline.forked_at(launch, each)]
        if launch.form is Form.LOADER and uses:
            yield Violation(
                launch.handle.site,
                "this loader's workers use CUDA, which a forked process cannot do",
                [
                    forked(launch),
                    did(uses[0], "RuntimeError: Cannot re-initialize CUDA in forked subprocess"),
                ],
                f"{where_forked(timeline, launch)}, with a GPU",
                "keep the dataset and `collate_fn` on the CPU, "
                "and move each batch in the training loop.",
                about=frozenset({launch}),
                launch=launch,
            )
