"""The lock fix: each whole update goes under `writing`, each concurrent read under `reading`."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis.events import Access, Autograd, HandOver, Process, Send
from ...analysis.races import holds_runtime_lock
from ...analysis.timeline import Timeline
from ...knowledge.names import RUNTIME
from ...rules.catalogue import Fault
from .. import layout
from ..repair import Need, Problem, Repair, Scene, Withheld, attempt, where
from . import naming, spans
from .pieces import Piece, pieces_of, roots
from .regions import Region, arrange


def plan(scene: Scene, problems: list[Problem]) -> Iterator[Repair]:
    timelines = dict.fromkeys(
        timeline for problem in problems for timeline, _ in problem.occurrences
    )
    pieces = [piece for timeline in timelines for piece in _pieces(scene, timeline, problems)]
    regions = arrange(scene, pieces)
    # Findings that need the same edit are fixed together or not at all.
    groups = [{problem} for problem in problems]
    for linked in (*(piece.problems for piece in pieces), *map(_problems_of, regions)):
        joined = [group for group in groups if group & linked]
        groups = [group for group in groups if not group & linked] + [set().union(*joined)] * bool(
            joined
        )
    for group in groups:
        own = [problem for problem in problems if problem in group]
        yield attempt(own, lambda repair: _fill(scene, repair, pieces, regions))


def _problems_of(region: Region) -> set[Problem]:
    return set().union(*(piece.problems for piece in region.pieces))


def _models(problem: Problem, timeline: Timeline) -> set[object]:
    return {
        model for each, fault in problem.occurrences if each is timeline for model in fault.about
    }


def _pieces(scene: Scene, timeline: Timeline, problems: list[Problem]) -> Iterator[Piece]:
    models = {problem: _models(problem, timeline) for problem in problems}
    concerned = set().union(*models.values())
    racing: dict[Process, set[Access]] = {}
    for race in timeline.races:
        if race.is_intended and race.storage.root in concerned:
            for access in (race.write, race.other):
                if not holds_runtime_lock(access, race.storage):
                    racing.setdefault(access.process, set()).add(access)
    for process, accesses in racing.items():
        for piece in pieces_of(scene, process, sorted(accesses, key=lambda each: each.index)):
            touched = set().union(*map(roots, piece.accesses))
            piece.problems = {problem for problem in problems if models[problem] & touched}
            for problem in scene.suppressed:
                if problem.code in ("TMP301", "TMP302") and _models(problem, timeline) & touched:
                    piece.refusal = (
                        f"the write at {where(problem.occurrences[0][1].at)} is suppressed"
                    )
            yield piece


def _fill(scene: Scene, repair: Repair, pieces: list[Piece], regions: list[Region]) -> None:
    repair.message = "lock each update and each concurrent read"
    for piece in pieces:
        if piece.refusal and piece.problems.intersection(repair.problems):
            raise Withheld(piece.refusal)
    for region in regions:
        if not _problems_of(region).intersection(repair.problems):
            continue
        span = region.span
        if reason := spans.obstacle(scene, span):
            raise Withheld(reason)
        repair.doubt(spans.doubt(scene, span))
        for access in (each for piece in region.pieces for each in piece.accesses):
            repair.doubt(_shared_gradients(access))
        mode = "writing" if any(piece.writes for piece in region.pieces) else "reading"
        header = f"with {RUNTIME}.{mode}({', '.join(naming.arguments(scene, region))}):"
        layout.wrap(repair, span.unit, span.statements, header)
        repair.needs.append(Need(span.unit, span.statements[0].start, RUNTIME))


def _shared_gradients(access: Access) -> str:
    """Gradients that are there when a model is shared are shared too, and readers add to them."""
    if not any(access in each.graph for each in access.process.all(Autograd)):
        return ""
    for storage, share in access.shared.items():
        for given in share.process.all(HandOver):
            if given.index < share.index and storage in given.storages:
                return f"the gradients of {where(given.site)} are shared, and would still race"
    return ""


def covers_bare_cuda(timeline: Timeline, fault: Fault) -> bool:
    """Whether the fault sends CUDA tensors without `share_cuda`, and a runtime lock covers them."""
    sent = fault.event.payload.on_cuda if isinstance(fault.event, Send) else {}
    return any(
        storage in sent and holds_runtime_lock(access, storage)
        for access in timeline.all(Access)
        for storage in access.shared
    )
