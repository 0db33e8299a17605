from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import (
    Collective,
    Framework,
    Opaque,
    PathAction,
    PathUse,
    Sleep,
    Wait,
    WaitFor,
    is_within,
)
from ...timeline.jobs import Job
from ...timeline.path_conditions import compatible
from ...timeline.ranks import Ranks, on_any_rank
from ...timeline.timeline import Timeline
from ..catalogue import FixKind, Violation, rule
from .sides import role, step, where_they_part

_RACE = "some runs with more than one rank"

_BARRIERS = {
    Framework.TORCH: "dist.barrier()",
    Framework.ACCELERATE: "accelerator.wait_for_everyone()",
    Framework.LIGHTNING: "trainer.strategy.barrier()",
    Framework.FABRIC: "fabric.barrier()",
    Framework.TRANSFORMERS: "trainer.accelerator.wait_for_everyone()",
}


@rule("TMP610", "rank-file-race", fix=FixKind.ORDER_FILES)
def rank_file_race(timeline: Timeline) -> Iterator[Violation]:
    """Ranks race for a file or a folder, with no collective to order them.

    The other ranks do not wait while rank 0 writes. A read that follows finds no file, half of
    one, or silently the previous one. Ranks that write their own data to one path mix it, and of
    those that make one folder without `exist_ok`, all but the first may raise.

    ## Example

    ```python
    if dist.get_rank() == 0:
        torch.save(state, "last.pt")
    state = torch.load("last.pt")
    ```

    ## Use instead

    ```python
    if dist.get_rank() == 0:
        torch.save(state, "last.pt")
    dist.barrier()
    state = torch.load("last.pt")
    ```

    ## Silent when

    Any collective comes between, a DDP step included; the path includes the rank or is unknown;
    the file is appended to; the error is caught; the ranks take turns, as in `main_process_first`
    or under a file lock. It is a near miss if all ranks write what may be the same bytes, or
    if the others wait for a loader's batch before they write into rank 0's new folder.

    With NCCL, a collective such as `broadcast` returns before the other ranks have come, and a rank
    waits only when it reads the result. The rule misses that race, so prefer a barrier.
    """
    for job in timeline.jobs:
        used = job.all(PathUse)
        for use in used:
            if use.is_tolerant and use.action is not PathAction.WRITE:
                continue
            maker = next((each for each in reversed(used) if _is_needed(each, use)), None)
            if maker is not None and _is_unordered(job, maker, use, used):
                yield _too_early(job, maker, use)
            elif use.is_uniform and job.is_surely_on_all_ranks(use):
                yield from _all_at_once(job, use, used)


def _is_needed(made: PathUse, use: PathUse) -> bool:
    if made.index >= use.index or not compatible(on_any_rank(made.path), use.path):
        return False
    if use.action is PathAction.READ:
        return made.action is PathAction.WRITE and made.name == use.name
    is_inside = _is_inside(use, made)
    return use.action is PathAction.WRITE and made.action is PathAction.MAKE_FOLDER and is_inside


def _makes_parent(inner: PathUse, outer: PathUse) -> bool:
    """Making a folder makes those above it."""
    return inner.action is PathAction.MAKE_FOLDER and _is_inside(inner, outer)


def _is_inside(inner: PathUse, outer: PathUse) -> bool:
    return inner.name != outer.name and is_within(inner.name, outer.name)


def _is_unordered(job: Job, made: PathUse, use: PathUse, used: list[PathUse]) -> bool:
    makers = job.ranks(made)
    if not job.is_one_sided(made) or not job.ranks(use) & makers.opposite or use.is_tolerant:
        return False
    if any(job.ranks(each) & makers.opposite and _is_needed(each, use) for each in used):
        is_made_by_all = use.action is PathAction.WRITE
        if is_made_by_all or any(
            job.ranks(e) is makers.opposite and _is_needed(e, use) for e in used
        ):
            return False
    if use.action is PathAction.WRITE and any(
        job.ranks(each) & makers.opposite and each.index < use.index and _makes_parent(each, made)
        for each in used
    ):
        return False
    if not job.is_understood(use.path - made.path):
        return False
    for event in job.process.events:
        is_waiting = isinstance(event, Collective | Sleep) or (
            isinstance(event, Wait) and event.until is not WaitFor.BATCH
        )
        ranks = job.ranks(event) if is_waiting or isinstance(event, Opaque) else Ranks.NONE
        if ranks & makers.opposite and made.index < event.index < use.index:
            return False
        # The others wait before the write, until rank 0 lets them go on after it.
        if is_waiting and ranks is makers and event.index > made.index:
            return False
    return True


def _too_early(job: Job, made: PathUse, use: PathUse) -> Violation:
    makers = job.ranks(made)
    if use.action is PathAction.READ:
        problem, notes = "reads a file that", ("writes the file", "do not wait, and read it")
        effect = "a missing or damaged file, or silently the previous one"
    else:
        problem, notes = "writes into a folder that", ("makes the folder", "do not wait for it")
        effect = "an error about a missing folder"
    return Violation(
        use.site,
        f"this {problem} is made only on {role(makers)}, with no collective in between",
        [
            *where_they_part(job, made),
            step(job, made, notes[0]),
            step(job, use, notes[1], makers.opposite),
        ],
        f"{_RACE}: {effect}",
        f"call `{_BARRIERS[job.framework]}` between the two, on every rank.",
        event=made,
        near_miss=made.action is PathAction.MAKE_FOLDER and _has_head_start(job, made, use),
    )


def _has_head_start(job: Job, made: PathUse, use: PathUse) -> bool:
    """Whether the others start a loader's workers and wait for a batch before they get there."""
    waits = (each for each in job.all(Wait) if made.index < each.index < use.index)
    return any(each.until is WaitFor.BATCH and job.ranks(each) is Ranks.ALL for each in waits)


def _all_at_once(job: Job, use: PathUse, used: list[PathUse]) -> Iterator[Violation]:
    # Between a barrier of the other ranks and one of rank 0, the ranks take turns.
    if sum(job.ranks(e).is_one_sided for e in job.collectives if e.index < use.index) % 2:
        return
    if use.action is PathAction.WRITE:
        yield Violation(
            use.site,
            f"every rank writes {'its own data ' * use.has_local_data}to this one path at once",
            [step(job, use, "each overwrites what the others write")],
            f"{_RACE}: a damaged file, or silently a mixture",
            "write on rank 0 alone, or put the rank in the file's name.",
            near_miss=not use.has_local_data,
        )
    elif use.action is PathAction.MAKE_FOLDER and not any(_settles(each, use) for each in used):
        yield Violation(
            use.site,
            "every rank makes this folder at once, so one may find that it exists already",
            [step(job, use, "all but the first raise")],
            f"{_RACE}: a FileExistsError",
            "pass `exist_ok=True`.",
            event=use,
        )


def _settles(earlier: PathUse, use: PathUse) -> bool:
    """It has made the folder or one inside it, or the one above, which only one rank gets past."""
    is_race_above = (
        not earlier.is_tolerant and earlier.path == use.path and _is_inside(use, earlier)
    )
    is_made = earlier.action is use.action and earlier.index < use.index
    return is_made and (is_within(earlier.name, use.name) or is_race_above)
