"""The globals that a worker reads have to be as the import leaves them, or carried."""

from __future__ import annotations

from ...models.carrying import Carrying
from ...timeline.effects import Effect
from ...timeline.events import Assignment, GlobalRead, LibraryCall, Send, Unfollowed
from ...timeline.facts import Trait
from ...timeline.frames import Frame
from ...timeline.values import Const, Function, Kind, alternatives, objects
from ..changes import Change, changes_before
from ..guard.dependents import global_reads
from ..plan import Plan, Withheld, named, where
from .parent import Parent

_VARIES = Effect.DRAW | Effect.VARY | Effect.READ_FILE | Effect.UNKNOWN


def check(plan: Plan, parent: Parent, carrying: Carrying) -> None:
    reads = global_reads(parent.workers)
    sent = _sent_by_value(parent, reads)
    for read in reads:
        if not (read.comes_along and _travels(read, sent)):
            _check_read(plan, parent, carrying, read)
    changes = changes_before(parent.timeline, parent.workers)
    for change in (each for each in changes if _is_skipped(parent, each)):
        if carrying.carries_object(change.changed):
            plan.carried = plan.carried or f"what {where(change.site)} changes"
        else:
            plan.doubt(
                f"a spawned worker would not see what {where(change.site)} may do to "
                f"{named(change.changed)}"
            )
    for call in (each for worker in parent.workers for each in worker.all(LibraryCall)):
        if call.effect is Effect.READ_GLOBAL:
            plan.doubt(f"which globals {where(call.site)} reads is not known")
    for event in parent.skipped if reads else ():
        if isinstance(event, LibraryCall) and event.effect is Effect.READ_GLOBAL:
            plan.doubt(f"a spawned worker would not see what {where(event.site)} does to globals")
    _check_functions(plan, parent)
    _check_unfollowed(plan, parent, reads)


def _sent_by_value(parent: Parent, reads: list[GlobalRead]) -> set[object]:
    loads = [each.payload for each in parent.timeline.all(Send)]
    loads += [each.payload for each in reads if each.comes_along]
    return {each for load in loads for each in load.definitions}


def _travels(read: GlobalRead, sent: set[object]) -> bool:
    """A lambda that the import makes, and that a worker finds in a global, is not sent."""
    function = read.site.frame.function
    return function is None or function in sent or not function.at_import or bool(function.owner)


def _check_read(plan: Plan, parent: Parent, carrying: Carrying, read: GlobalRead) -> None:
    name = read.site.unit.text(read.site.node)
    changes = [
        each
        for each in (*read.assignments, *read.inner_changes)
        if not parent.repeats(each) and each.process is not read.process
    ]
    if not changes and read.connection is None:
        return
    if carrying.carries(read):
        plan.carried = plan.carried or f"`{name}` ({where(read.site)})"
    elif read.connection is not None or (
        read.parent_only_assignment and not carrying.may_carry(read)
    ):
        raise Withheld(
            f"a spawned worker would lose `{name}` ({where(read.site)}); "
            "pass it as an argument first"
        )
    else:
        plan.doubt(
            f"a spawned worker would not see what {where(changes[0].site)} does to `{name}`, "
            "unless that is a small amount of plain data"
        )


def _is_skipped(parent: Parent, change: Change) -> bool:
    return change.top in parent.guarded or not change.at_import or parent.is_late(change.site)


def _check_functions(plan: Plan, parent: Parent) -> None:
    """A cache or a closure that the import makes is empty again in a worker."""
    timeline = parent.timeline
    theirs = parent.worker_frames
    ran = {frame.function for frame in theirs if frame.function}
    scopes = {each.scope for each in ran if each.at_import}
    varying = {
        site.frame
        for event in (*parent.repeated, *parent.skipped)
        if event.effect & _VARIES
        for site in event.site.stack()
    }
    for frame in timeline.frames_of(timeline.main):
        function = frame.function
        if function is None or frame.call is None:
            continue
        name, place = function.code.name, where(frame.call)
        if function in ran and Trait.CACHED in function.traits:
            if frame in varying or not _returns_constants(frame):
                plan.doubt(f"workers would not inherit what `{name}` has cached ({place})")
        elif function.code.names.nonlocals and function.scope in scopes:
            plan.doubt(f"workers would not inherit what `{name}` keeps in its closure ({place})")


def _returns_constants(frame: Frame) -> bool:
    function = frame.function
    results = [each for _, value in frame.results for each in alternatives(value)]
    changing = function is not None and function.scope.unit.module.changing
    uses_state = any(
        getattr(node, "id", None) not in frame.scope.names.bound and objects(value)
        for node, value in frame.seen
    )
    return not (changing or uses_state) and all(
        isinstance(each, Const | Function) or getattr(each, "kind", None) is Kind.DATA
        for each in results
    )


def _check_unfollowed(plan: Plan, parent: Parent, reads: list[GlobalRead]) -> None:
    ours = [each for each in parent.skipped if isinstance(each, Unfollowed)]
    theirs = [each for worker in parent.workers for each in worker.all(Unfollowed)]
    unseen_reads = parent.footprints.of(theirs).reads
    seen_reads = {(each.owner, str(each.key)) for each in reads}
    read = seen_reads | unseen_reads
    for call, name in parent.footprints.changing(ours, read):
        plan.doubt(f"the call of {where(call.site)} is not followed, and may change `{name}`")
        break
    held = {each for owner, name in unseen_reads for each in objects(owner.attrs.get(name))}
    for store in (each for each in parent.skipped if isinstance(each, Assignment)):
        key = str(store.key)
        is_read = (store.owner, key) in unseen_reads or (
            store.owner.kind is not Kind.MODULE and store.owner in held
        )
        if is_read and (store.owner, key) not in seen_reads:
            plan.doubt(
                f"the worker's call of {where(theirs[0].site)} is not followed, and it or a later "
                f"one may read what {where(store.site)} sets"
            )
