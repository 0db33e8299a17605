"""What a worker's arguments may hold, although the run has not put it in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...interpreter.payloads import NEVER_PICKLED
from ...syntax import nodes as ir
from ...timeline.events import Payload, Process
from ...timeline.facts import State
from ...timeline.frames import Frame, Site
from ...timeline.timeline import Timeline
from ...timeline.values import Function, Obj, objects
from ..plan import Plan, where

_BARS = frozenset({"tqdm.tqdm", "tqdm.trange", "tqdm.tqdm_notebook"})


def check_lazy_handles(plan: Plan, timeline: Timeline, worker: Process) -> None:
    """What a dataset opens in a worker it opens in the parent too, if that iterates over it."""
    sent = set(worker.payload.objects)
    frames = (each for each in timeline.frames_of(worker) if sent & {*objects(each.receiver)})
    for site, target, results in _stored(frames):
        is_handle = any(e.kind in NEVER_PICKLED or State.REFUSED in e.state for e in results)
        if is_handle and not isinstance(target, ir.Name):
            plan.doubt(f"the dataset would not pickle if the parent too has run {where(site)}")


def check_progress_bars(plan: Plan, timeline: Timeline, load: Payload) -> None:
    """To the run, a bar is the iterable that it goes through."""
    codes = (e.code for e in load.definitions if isinstance(e, Function) and e.is_local)
    captured = {name for each in codes for name in ir.names_in(each)}
    frames = (each for each in timeline.frames if not _BARS.isdisjoint(each.library_calls.values()))
    for site, target, results in _stored(frames):
        is_bar = site.library_name in _BARS and not set(results).isdisjoint(load.objects)
        if is_bar and (not isinstance(target, ir.Name) or target.id in captured):
            plan.doubt(f"the worker may be handed the progress bar of {where(site)}")


def _stored(frames: Iterable[Frame]) -> Iterator[tuple[Site, ir.Expr, list[Obj]]]:
    """The results of calls that are given a name or a place, with that target."""
    for frame in (each for each in frames if each.calls):
        body = frame.function.code.body if frame.function else frame.unit.module.body
        targets: dict[ir.Node, ir.Expr] = {}
        for node in ir.walk(body, into_functions=False):
            if isinstance(node, ir.Assign):
                targets[node.value] = node.targets[0]
            elif isinstance(node, ir.WithItem) and node.target is not None:
                targets[node.manager] = node.target
        for call, _, result in frame.calls:
            if call in targets:
                yield Site(frame, None, call), targets[call], objects(result)
