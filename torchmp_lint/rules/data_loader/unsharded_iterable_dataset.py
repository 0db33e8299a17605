from __future__ import annotations

import re
from collections.abc import Iterator

from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.events import Draw, Seed, Wait, WorkerInfo
from ...timeline.facts import State
from ...timeline.timeline import Timeline
from ...timeline.uses import is_endless_filler, only_counts
from ...timeline.values import NONE, Bound, Obj, objects
from ..catalogue import TracePoint, Violation, rule
from ..traces import EVERYWHERE, started

_TAKES_NEXT = re.compile(r"\b(?:next|read\w*|pop\w*)$")

_SHARDS_PIPE = re.compile(r"\b(?:ShardingFilter|sharding_filter)\(")


@rule("TMP502", "unsharded-iterable-dataset")
def unsharded_iterable_dataset(timeline: Timeline) -> Iterator[Violation]:
    """Several DataLoader workers each go through the whole of an `IterableDataset`.

    Every worker has a copy of the dataset and calls its `__iter__`. Unless that splits the data by
    worker, each sample arrives once for each worker.

    ## Example

    ```python
    class Records(IterableDataset):
        def __iter__(self):
            yield from self.rows
    ```

    ## Use instead

    ```python
    class Records(IterableDataset):
        def __iter__(self):
            info = get_worker_info()
            yield from self.rows[info.id :: info.num_workers] if info else self.rows
    ```

    ## Silent when

    The dataset calls `get_worker_info`, the loader has a `worker_init_fn`, the stream is endless
    and random or constant, or it comes from a queue or from another library's iterable, which may
    shard it. Using such a library to build each sample does not count, nor does a Hugging Face
    dataset that is not streamed. Its file gives a datapipe a `ShardingFilter`.

    A fixed number of samples from each worker's own generator is a near miss: the epoch is longer.
    """
    for child, launch in timeline.workers:
        target = child.target
        if (
            launch.form is not Form.LOADER
            or child.worker_loop is None
            or not isinstance(target, Bound)
        ):
            continue
        if (
            target.function.code.name != "__iter__"
            or child.reads_foreign_stream
            or not launch.handle.exact
            or is_endless_filler(target.function.code)
            or _SHARDS_PIPE.search(target.function.site.unit.source.code)
        ):
            continue
        random_stream = any(map(_is_repeated_at_will, child.all(Draw)))
        initialised = launch.handle.attrs.get(launch.launcher.initializer, NONE) != NONE
        coordinated = any(isinstance(event, WorkerInfo | Wait) for event in child.events)
        if not (initialised or random_stream or coordinated):
            workers = f"{launch.count} workers" if launch.count else "workers"
            site = target.function.site
            path = launch.several.union(*(each.path for each in objects(target.receiver)))
            is_sampled = any(_only_samples(each, target.function.code) for each in child.all(Draw))
            yield Violation(
                launch.handle.site,
                f"each of this loader's {workers} yields the whole dataset"
                + " (but its samples are random, so the epoch is only longer)" * is_sampled,
                [
                    started(launch),
                    TracePoint(child, site, "never asks which worker it is", path=path),
                ],
                f"{EVERYWHERE}, silently",
                "split the data in `__iter__` by `torch.utils.data.get_worker_info()`.",
                near_miss=is_sampled,
            )


def _is_repeated_at_will(draw: Draw) -> bool:
    """In a loop that goes through no data, or in a `__next__` that always goes on."""
    functions = (each.frame.function for each in draw.site.stack())
    is_in_next = any(each and _never_stops(each.code) for each in functions)
    return is_in_next or any(
        loop.is_while or loop.site.library_name == "itertools.count" for loop in draw.own_loops
    )


def _only_samples(draw: Draw, stream: ir.Code) -> bool:
    """Whether each item comes from a loop that only counts, and draws numbers of its own."""
    loops = [each for each in draw.own_loops if each is not draw.process.worker_loop]
    if not loops or draw.permutes or not all(map(only_counts, loops)) or _is_alike(draw):
        return False
    inside = set(ir.walk(loops[0].site.statement or stream))
    called = (each.func for each in inside if isinstance(each, ir.Call))
    takes_next = any(_TAKES_NEXT.search(loops[0].site.unit.text(each)) for each in called)
    yields = (each for each in ir.walk(stream) if isinstance(each, ir.Yield))
    return inside.issuperset(yields) and not takes_next


def _is_alike(draw: Draw) -> bool:
    """Whether all workers may get the same numbers."""
    source, worker = draw.source, draw.process
    if isinstance(source, Obj) and (source.process is not worker or State.SEEDED in source.state):
        return True
    return any(each.source == source and each.is_constant for each in worker.all(Seed))


def _never_stops(code: ir.Code) -> bool:
    names = (each.id for each in ir.walk(code) if isinstance(each, ir.Name))
    return code.name == "__next__" and {"StopIteration", "next"}.isdisjoint(names)
