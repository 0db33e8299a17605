from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.events import Draw, Wait, WorkerInfo
from ...timeline.timeline import Timeline
from ...timeline.uses import is_endless_filler, only_counts
from ...timeline.values import NONE, Bound
from ..catalogue import TracePoint, Violation, rule
from ..traces import EVERYWHERE, started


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
    shard it. Using such a library to build each sample does not count.

    A fixed number of random samples is a near miss: none repeats, but the epoch is longer.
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
        ):
            continue
        random_stream = any(map(_is_repeated_at_will, child.all(Draw)))
        initialised = launch.handle.attrs.get(launch.launcher.initializer, NONE) != NONE
        coordinated = any(isinstance(event, WorkerInfo | Wait) for event in child.events)
        if not (initialised or random_stream or coordinated):
            workers = f"{launch.count} workers" if launch.count else "workers"
            site = target.function.site
            is_sampled = any(map(_is_repeated_by_count, child.all(Draw)))
            yield Violation(
                launch.handle.site,
                f"each of this loader's {workers} yields the whole dataset"
                + " (but its samples are random, so the epoch is only longer)" * is_sampled,
                [
                    started(launch),
                    TracePoint(child, site, "never asks which worker it is", path=launch.several),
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


def _is_repeated_by_count(draw: Draw) -> bool:
    loops = [each for each in draw.own_loops if each is not draw.process.worker_loop]
    return bool(loops) and not draw.permutes and all(map(only_counts, loops))


def _never_stops(code: ir.Code) -> bool:
    names = (each.id for each in ir.walk(code) if isinstance(each, ir.Name))
    return code.name == "__next__" and {"StopIteration", "next"}.isdisjoint(names)
