from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Autograd, Event, Forward, Read, Reduction, Step, Wrap
from ...timeline.facts import State, Tag
from ...timeline.happens_before import common_loops
from ...timeline.jobs import Job
from ...timeline.path_conditions import compatible
from ...timeline.timeline import Timeline
from ...timeline.values import Kind, objects
from ..catalogue import FixKind, Violation, rule
from .sides import SILENTLY, step


@rule("TMP606", "ddp-bypassed", fix=FixKind.CALL_WRAPPER)
def ddp_bypassed(timeline: Timeline) -> Iterator[Violation]:
    """A wrapped model is trained without a synced call of its wrapper, so each rank trains its own.

    DDP averages gradients only in a backward pass that follows a forward pass of the wrapper. A
    pass through `.module`, through the name from before the wrap, or under `no_sync()` prepares
    nothing. No error is raised, and rank 0 saves a model that has seen one shard of the data.

    ## Example

    ```python
    model = DDP(network)
    loss = model.module.compute_loss(batch)
    loss.backward()
    optimizer.step()
    ```

    ## Use instead

    ```python
    model = DDP(network)
    loss = model(batch)  # `forward` computes the loss.
    loss.backward()
    optimizer.step()
    ```

    ## Silent when

    Any forward pass of the wrapper with gradients and sync on may come before the step; gradients
    or weights are reduced by hand; the wrapper goes to unresolved code; there is no backward pass.
    """
    for job in timeline.jobs:
        for wrap in job.all(Wrap):
            assert wrap.replica is not None
            if wrap.replica.tag is Tag.SHARDED or State.ESCAPED in wrap.replica.state:
                continue
            found = (_bypass(job, wrap, each) for each in job.all(Step))
            yield from [each for each in found if each is not None][:1]


def _bypass(job: Job, wrap: Wrap, update: Step) -> Violation | None:
    if wrap.storages.isdisjoint(update.storages) or not _is_after(wrap, update):
        return None

    def may_come_first(event: Event) -> bool:
        loops = common_loops(event.own_loops, update.own_loops)
        return event.index > wrap.index and (event.index < update.index or bool(loops))

    forwards = [each for each in job.all(Forward) if each.replica is wrap.replica]
    since: Event = wrap
    for forward in forwards:
        if forward.has_gradients and forward.may_sync and may_come_first(forward):
            if (spent := _step_that_spends(job, forward, update)) is None:
                return None
            if since.index < spent.index < update.index:
                since = spent
    if _is_reduced_by_hand(job, wrap):
        return None
    # Two wrapped models may have a part in common, and either wrapper averages its gradients.
    others = (each for each in job.all(Forward) if each.replica is not wrap.replica)
    averaged = {read for each in others if each.may_sync for read in each.reads}
    for backward in job.all(Autograd):
        if backward.fills_gradients and _is_after(since, backward) and _is_after(backward, update):
            reads = [
                each
                for each in backward.graph - averaged
                if each.is_forward and _is_after(wrap, each) and job.ranks(each)
                if not wrap.storages.isdisjoint(each.storages & update.storages)
                if not _runs_holder(each, wrap)
            ]
            if reads:
                read = min(reads, key=lambda each: each.index)
                is_unsynced = any(read in each.reads for each in forwards)
                return _violation(job, wrap, read, backward, update, is_unsynced)
    return None


def _runs_holder(read: Read, wrap: Wrap) -> bool:
    """Whether it is a library's pipeline that runs, in which the wrapper has replaced the model."""
    parts = (value for each in read.storages for value in each.attrs.values())
    return any(wrap.replica in objects(each) for each in parts)


def _step_that_spends(job: Job, forward: Forward, update: Step) -> Step | None:
    """Another step of the optimizer, which certainly applies this pass's averaged gradients."""
    averaged = [each for each in job.all(Reduction) if each.replica is forward.replica]
    for other in job.all(Step):
        is_between = other.index < update.index or update.index < forward.index
        is_certain = other.path <= forward.path and other.loops == forward.loops
        if other.optimizer is update.optimizer and is_between and is_certain:
            has_backward = any(forward.index < each.index < other.index for each in averaged)
            # The backward pass of a later forward pass may come between the two steps.
            is_last = not any(other.index < each.index < update.index for each in averaged)
            if has_backward and is_last:
                return other
    return None


def _is_after(first: Event, second: Event) -> bool:
    return first.index < second.index and compatible(first.path, second.path)


def _is_reduced_by_hand(job: Job, wrap: Wrap) -> bool:
    """A flat buffer of gradients, or a tensor of unknown origin, counts."""
    for collective in job.collectives:
        for each in objects(collective.output) if collective.index > wrap.index else ():
            reads = (
                read.storages for read in each.origin if isinstance(read, Read) and read.is_alias
            )
            touched = each.gradient_of.union(each.aliases or (), *reads)
            is_unknown = each.kind is Kind.UNKNOWN or bool(each.member_of)
            if is_unknown or not touched.isdisjoint(wrap.storages):
                return True
    return False


def _violation(
    job: Job, wrap: Wrap, read: Read, backward: Autograd, update: Step, is_unsynced: bool
) -> Violation:
    # The outermost call that is not also on the way to the backward pass is the one to change.
    shared = {site.frame for site in backward.site.stack()}
    stack = read.site.stack()
    site = next((each for each in stack if each.frame.receiver in wrap.storages), None)
    site = (site.frame.call if site and site.frame not in shared else None) or read.site
    how = "runs with sync off" if is_unsynced else "goes round the DDP wrapper"
    return Violation(
        site,
        f"this forward pass {how}, so gradients are never averaged and the replicas drift apart",
        [
            step(job, wrap, "wraps the model"),
            step(job, read, how),
            step(job, backward, "each keeps its own gradients"),
            step(job, update, "each takes a different step"),
        ],
        SILENTLY,
        "make the last forward pass before each step outside `no_sync()`."
        if is_unsynced
        else "call the wrapper itself, and move any other method's work into `forward`.",
        event=wrap,
    )
