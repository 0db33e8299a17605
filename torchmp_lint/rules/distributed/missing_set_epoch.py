from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Autograd, Epoch, Event, SetEpoch
from ...timeline.facts import State
from ...timeline.frames import Loop, Site
from ...timeline.timeline import Timeline
from ...timeline.uses import unvisited_calls
from ...timeline.values import Obj, objects
from ..catalogue import FixKind, Violation, rule
from .sides import SILENTLY, at, step

_RENEWING = ("shuffle", "reshuffle", "resample")


@rule("TMP608", "missing-set-epoch", fix=FixKind.SET_EPOCH)
def missing_set_epoch(timeline: Timeline) -> Iterator[Violation]:
    """A shuffling DistributedSampler feeds several epochs of training without `set_epoch`.

    The sampler shuffles from its seed plus its epoch, which only `set_epoch` changes. Without it,
    each rank gets the same rows in the same order in every epoch. Neither a new sampler nor
    `torch.manual_seed` helps.

    ## Example

    ```python
    loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
    for epoch in range(epochs):
        train(loader)
    ```

    ## Use instead

    ```python
    loader = DataLoader(dataset, sampler=DistributedSampler(dataset))
    for epoch in range(epochs):
        loader.sampler.set_epoch(epoch)
        train(loader)
    ```

    ## Silent when

    The sampler has `shuffle=False`, a seed that varies, or an `__iter__` of its own; it feeds only
    evaluation, or one pass; its dataset is made anew for each pass, or is told to shuffle itself;
    the loader goes to accelerate, Lightning or unresolved code. It is a near miss if the program's
    files call a `set_epoch` that the analysis did not reach.
    """
    for job in timeline.jobs:
        calls = job.process.all(SetEpoch)
        advanced = {each.sampler for each in calls if _repeating(each)}
        for epoch in () if None in advanced else job.all(Epoch):
            sampler, loops = epoch.sampler, _repeating(epoch)
            if sampler is None or sampler in advanced or not loops:
                continue
            if State.ESCAPED in sampler.state or State.ESCAPED in epoch.loader.state:
                continue
            if any(
                _is_renewed(timeline, each, loops) for each in objects(sampler.attrs.get("dataset"))
            ):
                continue
            training = next((e for e in job.all(Autograd) if epoch.batches in e.inputs), None)
            if training is None or not training.fills_gradients:
                continue
            yield Violation(
                sampler.site,
                "`set_epoch` is never called on this sampler between epochs, "
                "so each rank gets the same batches in every epoch",
                [
                    at(job, sampler.site, "shuffles from a fixed seed"),
                    at(job, loops[-1].site, "repeats, with no `set_epoch`"),
                    step(job, epoch, "gets the same rows in the same order"),
                    step(job, training, "trains on them"),
                ],
                SILENTLY,
                "call `sampler.set_epoch(epoch)` before each pass over the loader.",
                near_miss=unvisited_calls(timeline.frames, "set_epoch", (e.site for e in calls)),
                event=epoch,
            )


def _repeating(event: Event) -> list[Loop]:
    return [loop for loop in event.own_loops if loop.count != 1]


def _is_renewed(timeline: Timeline, dataset: Obj, loops: list[Loop]) -> bool:
    """Whether each pass has another dataset, or the program has it shuffle itself."""
    calls = (
        frame.call
        for frame in timeline.frames
        if frame.receiver is dataset and frame.function and frame.call
        if frame.function.code.name.startswith(_RENEWING)
    )
    return all(each in dataset.loops for each in loops) or any(
        _is_inside(site, loop) for call in calls for site in call.stack() for loop in loops
    )


def _is_inside(site: Site, loop: Loop) -> bool:
    whole = loop.site.statement
    is_there = site.frame is loop.site.frame
    return is_there and whole is not None and whole.start <= site.node.start < whole.end
