from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.events import Draw, Launch, Process, Seed
from ...timeline.facts import GlobalGenerator
from ...timeline.happens_before import are_several
from ...timeline.timeline import Timeline
from ...timeline.values import Obj
from ..catalogue import TracePoint, Violation, rule
from ..traces import EVERYWHERE, did, started, where_forked


@rule("TMP503", "duplicated-worker-rng")
def duplicated_worker_rng(timeline: Timeline) -> Iterator[Violation]:
    """Several workers draw from copies of one random generator, and get the same numbers.

    A generator object is copied into each worker with its state. A fork also copies the global
    generators of torch and NumPy. Augmentations, noise and exploration then repeat across workers.

    ## Example

    ```python
    def sample(rank):
        return torch.randn(4)
    ```

    ## Use instead

    ```python
    def sample(rank):
        torch.manual_seed(SEED + rank)
        return torch.randn(4)
    ```

    ## Silent when

    The worker seeds the generator, other than with a number drawn from it. DataLoader seeds the
    global generators of its own workers.
    """
    first: dict[tuple[Process, GlobalGenerator | Obj], Draw] = {}
    for child, launch in timeline.workers:
        seeded = {seed.source for seed in child.all(Seed) if not seed.is_drawn}
        for draw in child.all(Draw):
            if draw.source not in seeded and _is_copied(timeline, draw, launch):
                first.setdefault((child, draw.source), draw)
    for (child, source), draw in first.items():
        assert child.launch is not None
        generator = source if isinstance(source, Obj) else None
        alike = [
            process
            for (process, other), each in first.items()
            if other == source and (generator or each.site.node is draw.site.node)
        ]
        if are_several(alike, generator):
            trace = [started(child.launch), did(draw, "gets the same numbers as the others")]
            yield Violation(
                draw.site,
                "several workers draw the same random numbers here, from copies of one generator",
                [TracePoint(generator.process, generator.site, "makes the generator"), *trace]
                if generator
                else trace,
                f"{EVERYWHERE if generator else _where(timeline, child.launch, source)}, silently",
                "seed the generator in each worker, with a seed that depends on the worker.",
                launch=child.launch,
                needs_several=True,
            )


def _where(timeline: Timeline, launch: Launch, source: GlobalGenerator | Obj) -> str:
    uses = (each for each in launch.process.events if isinstance(each, Draw | Seed))
    may_be_unloaded = source is GlobalGenerator.NUMPY and all(
        each.source != source for each in uses
    )
    loaded = ", with NumPy 1 or once anything has imported `numpy.random`" * may_be_unloaded
    return where_forked(timeline, launch) + loaded


def _is_copied(timeline: Timeline, draw: Draw, launch: Launch) -> bool:
    if launch.launcher.ranks:
        # Ranks are often meant to draw alike, and their libraries seed them so.
        return False
    if isinstance(draw.source, Obj):
        return draw.source.process is not draw.process
    is_direct = draw.source.survives_fork and not draw.indirect
    return is_direct and launch.form is not Form.LOADER and timeline.inherits(launch)
