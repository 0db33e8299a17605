from __future__ import annotations

from collections.abc import Iterator

from ...settings.launchers import Form
from ...timeline.events import DatasetChange, Launch, Process
from ...timeline.facts import Tag, Whole
from ...timeline.happens_before import may_precede
from ...timeline.path_conditions import compatible, truth_of
from ...timeline.timeline import Timeline
from ...timeline.uses import may_stop_early
from ...timeline.values import FALSE, Flag, Kind, options
from ..catalogue import TracePoint, Violation, rule
from ..traces import EVERYWHERE, did

_READ_A_DATASET = ("__len__", "__getitem__", "__getitems__", "__iter__")
_Passes = list[tuple[Process, Launch]]


@rule("TMP505", "stale-persistent-workers")
def stale_persistent_workers(timeline: Timeline) -> Iterator[Violation]:
    """The parent changes a dataset after DataLoader workers have copied it.

    With `persistent_workers=True` the workers outlive the epoch, and keep the dataset as it was
    when they started. A later `set_epoch` or change of transform never reaches them. Other workers
    keep their copy until the epoch ends, so they miss a change inside the loop over the loader.

    ## Example

    ```python
    loader = DataLoader(dataset, num_workers=2, persistent_workers=True)
    for epoch in range(epochs):
        dataset.epoch = epoch
        train(loader)
    ```

    ## Use instead

    Drop `persistent_workers`, or keep the changing value in a shared tensor or an `mp.Value`.

    ## Silent when

    The value is in shared memory, or belongs to a sampler, which runs in the parent. The workers
    do not persist, and the loop only updates entries for the next epoch. A new loader replaces the
    old one with each change.
    """
    passes = [(child, launch) for child, launch in timeline.workers if launch.form is Form.LOADER]
    for change in timeline.all(DatasetChange):
        if change.owner.kind is Kind.UNKNOWN and change.owner.cls is None:
            continue  # It may keep its value in shared memory.
        is_whole = change.key is Whole.CONTENTS and change.entry is None
        if is_whole and change.owner.tag is Tag.CONFIGURATION:
            continue  # The whole program shares its settings, so each is judged by its name.
        callers = (each.frame.function for each in change.site.stack())
        if any(each and each.code.name in _READ_A_DATASET for each in callers):
            continue  # What it loads on demand, it loads alike for each copy.
        own = [
            (c, launch)
            for c, launch in passes
            if launch.handle is change.loader and launch.process is change.process
        ]
        if launch := _persisting(timeline, change, own):
            message = "after its persistent workers copied it, so they never see it"
            advice = "drop `persistent_workers`, or keep the value in shared memory."
        elif launch := _iterating(timeline, change, own):
            message = "while workers go through their copies of it, so they do not see it"
            advice = "change it before the loop over the loader, or keep it in shared memory."
        else:
            continue
        yield Violation(
            change.site,
            f"this changes the dataset {message}",
            [
                TracePoint(launch.process, launch.site, "the workers copy the dataset", "start"),
                did(change, "changes only the parent's copy"),
            ],
            f"{EVERYWHERE}, silently",
            advice,
            launch=launch,
        )


def _persisting(timeline: Timeline, change: DatasetChange, passes: _Passes) -> Launch | None:
    beyond = change.loader.loops
    later = [
        child
        for child, launch in passes
        if may_precede(change, launch, beyond) and not _is_replaced(launch, change)
    ]
    if _persists_there(change) and any(
        timeline.looks_at(c, change.owner, change.key) for c in later
    ):
        return next((launch for _, launch in passes if may_precede(launch, change, beyond)), None)
    return None


def _persists_there(change: DatasetChange) -> bool:
    """One flag may turn on the change, and turn off persistence. Or the program ends them."""
    is_restarted = "_iterator" in change.loader.attrs
    return (
        change.is_persistent
        and not is_restarted
        and any(
            compatible(when | truth_of(value) if isinstance(value, Flag) else when, change.path)
            for when, value in options(change.loader.attrs.get("persistent_workers"))
            if value != FALSE
        )
    )


def _is_replaced(launch: Launch, change: DatasetChange) -> bool:
    """Whether a loader that is made along with the change takes this one's place in the loop."""
    return any(
        other.site == launch.site
        and other.index > change.index
        and any(
            loop in change.loops and loop not in launch.handle.loops for loop in other.handle.loops
        )
        and other.path - launch.path <= change.path
        for other in change.process.all(Launch)
    )


def _iterating(timeline: Timeline, change: DatasetChange, passes: _Passes) -> Launch | None:
    for child, launch in passes:
        loop = next((each for each in change.own_loops if each.loader is launch), None)
        if loop is None or not timeline.looks_at(child, change.owner, change.key):
            continue
        launches = [each for each in change.process.all(Launch) if each.form is Form.LOADER]
        restarts = any(loop in each.loops for each in launches)
        # Entries that are updated batch by batch are meant for the next epoch.
        is_for_later = not isinstance(change.key, str) and any(
            may_precede(change, each, change.owner.loops) for each in launches
        )
        is_last = may_stop_early(loop) and any(e.subject.born > loop.born for e in change.path)
        readers = {look.frame.code_id for look in timeline.looks(child, change.owner, change.key)}
        # The parent may set it for samples that it fetches itself.
        is_for_parent = any(each.code_id in readers for each in timeline.frames_of(change.process))
        if not (restarts or is_for_later or is_last or is_for_parent):
            return launch
    return None
