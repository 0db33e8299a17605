from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

from ...timeline.events import Collective
from ...timeline.jobs import Job
from ...timeline.matching import within
from ...timeline.ranks import Parting, Ranks, on_any_rank
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from .sides import HANGS, at, step


@rule("TMP604", "collective-order", fix=FixKind.SORTED, hides=("TMP601",))
def collective_order(timeline: Timeline) -> Iterator[Violation]:
    """The ranks make the same collectives, but in different orders.

    Collectives pair up by position. Two of different kinds hang, and two of one kind and size
    silently mix their tensors. The order differs if the sides of a test of the rank are written
    differently, or if a loop goes through a set of strings, whose hashes differ between ranks.

    ## Example

    ```python
    for name in {"loss", "accuracy", "recall"}:
        dist.all_reduce(metrics[name])
    ```

    ## Use instead

    ```python
    for name in sorted({"loss", "accuracy", "recall"}):
        dist.all_reduce(metrics[name])
    ```

    ## Silent when

    The loop is over a list, a dictionary that was not built from a set, or a set that is not known
    to hold strings; the collectives are on different groups, or depend on further tests.
    """
    for job in timeline.jobs:
        for parting in job.group.partings:
            if parting.is_by_rank and len(parting.sides) == 2:
                yield from _swapped(job, parting)
        yield from _in_hash_order(job)


def _swapped(job: Job, parting: Parting) -> Iterator[Violation]:
    first, second = (within(job, side) for side in parting.sides)
    if not all(
        on_any_rank(each.path) <= side.path and each.may_block
        for side, made in zip(parting.sides, (first, second), strict=True)
        for each in made
    ):
        return
    for key in (_operation, _operation_and_tensor):
        if Counter(map(key, first)) != Counter(map(key, second)):
            return
        for ours, theirs in zip(first, second, strict=True):
            if key(ours) != key(theirs):
                what = "another tensor's" if ours.operation == theirs.operation else "the"
                yield Violation(
                    ours.site,
                    f"this {ours.name} pairs with {what} {theirs.name} of the other ranks, "
                    "which make the same collectives in another order",
                    [
                        at(job, parting.site, "the ranks part here"),
                        step(job, ours, f"{ours.name} comes first"),
                        step(job, theirs, f"{theirs.name} comes first"),
                    ],
                    HANGS,
                    "use one order on both sides, or move the collectives out of the test.",
                    about=frozenset({parting}),
                )
                return


def _operation(collective: Collective) -> Hashable:
    return collective.operation


def _operation_and_tensor(collective: Collective) -> Hashable:
    return collective.operation, collective.output


def _in_hash_order(job: Job) -> Iterator[Violation]:
    for collective in job.collectives:
        if collective.replica is not None or (collective.is_explicit and not collective.output):
            continue
        for loop in collective.own_loops:
            if loop.in_hash_order and job.ranks(collective) is Ranks.ALL:
                yield Violation(
                    loop.site,
                    f"this loop makes {collective.name} in the order of a set of strings, "
                    "which differs between ranks",
                    [
                        at(job, loop.site, "each has its own order"),
                        step(job, collective, "pairs with that of another item"),
                    ],
                    "most runs with more than one rank: values silently mixed, or an abort",
                    "go through the items in `sorted` order.",
                    event=collective,
                )
