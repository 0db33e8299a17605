"""Whether several workers seed a generator alike, though they are meant to differ."""

from __future__ import annotations

from ..settings.launchers import Form
from ..syntax import nodes as ir
from .events import Draw, GlobalRead, Process, Seed, Wait, WorkerInfo
from .frames import Frame, Site
from .happens_before import made_per_pass, multiplying_loops
from .timeline import Timeline
from .uses import is_only_a_label
from .values import Bound, Choice, Obj, Value, objects

_CONVERSIONS = ("builtins.int", "builtins.print")


def one_seed_for_all(timeline: Timeline, draw: Draw) -> Seed | None:
    worker = draw.process
    seeds = [each for each in worker.all(Seed) if each.source == draw.source]
    if not seeds or seeds[0].index > draw.index or worker.group or not multiplying_loops(worker):
        return None
    if all(_root(each.site) is not _root(draw.site) and _is_set_up(each) for each in seeds):
        # Workers that split a stream between them have to shuffle it alike.
        is_alike = not worker.all(WorkerInfo) and all(_ignores_worker(timeline, e) for e in seeds)
    else:
        is_alike = all(each.is_constant for each in seeds) and _are_twins(worker, _root(draw.site))
    return seeds[-1] if is_alike else None


def _root(site: Site) -> Frame:
    return site.stack()[0].frame


def _is_set_up(seed: Seed) -> bool:
    """Whether a `worker_init_fn` or a pool's initializer makes it."""
    target, function = seed.process.target, _root(seed.site).function
    return function is not (target.function if isinstance(target, Bound) else target)


def _ignores_worker(timeline: Timeline, seed: Seed) -> bool:
    """Whether it is a constant, or is worked out from nothing that differs between workers."""
    worker, node, root = seed.process, seed.site.node, _root(seed.site)
    if seed.is_constant or worker.form is not Form.LOADER:
        return seed.is_constant
    events = [each for each in worker.events if _root(each.site) is root]
    seeding = {each.site.node for each in events if isinstance(each, Seed)}
    frames = [e for e in timeline.frames_of(worker) if _root(Site(e, None, node)) is root]
    return (
        isinstance(node, ir.Call)
        and bool(node.args and frames)
        and not isinstance(node.args[0].value, ir.Constant)
        and all(isinstance(each, Seed | GlobalRead) for each in events)
        and all(
            call in seeding or name in _CONVERSIONS or name.startswith("torch.cuda.manual_seed")
            for frame in frames
            for call, name in frame.library_calls.items()
        )
        and not any(_differs(worker, value) for frame in frames for _, value in frame.seen)
    )


def _are_twins(worker: Process, frame: Frame) -> bool:
    """Whether nothing but the seed could set their work apart. Trials share a seed on purpose."""
    if worker.form is Form.LOADER or worker.all(Wait):
        return False
    return all(
        is_only_a_label(Site(frame, None, node))
        for node, value in frame.seen
        if isinstance(node, ir.Name) and value is frame.arguments.get(node.id)
        if isinstance(value, Choice) or _differs(worker, value)
    )


def _differs(worker: Process, value: Value) -> bool:
    def differs(each: Obj) -> bool:
        return any(
            not each.origin.isdisjoint({loop, *loop.mirrors})
            or (each.process is not worker and made_per_pass(each, loop))
            for loop in multiplying_loops(worker)
        )

    return any(map(differs, objects(value)))
