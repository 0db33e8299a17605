"""The lock fix: each whole update goes under `writing`, each concurrent read under `reading`."""

from __future__ import annotations

from collections.abc import Iterator

from ...rules.catalogue import Violation
from ...settings.schema import RUNTIME
from ...timeline.events import Access, Autograd, HandOver, Process, Send
from ...timeline.races import holds_runtime_lock
from ...timeline.timeline import Timeline
from .. import layout
from ..evidence import Evidence, FixRequest
from ..plan import Need, Plan, Withheld, attempt, position, where
from . import naming, spans
from .entering import scripted_elsewhere
from .proof import Proof, prove
from .regions import Region, arrange
from .sections import CriticalSection, roots, sections_of


def planner(evidence: Evidence, requests: list[FixRequest]) -> Iterator[Plan]:
    timelines = dict.fromkeys(
        timeline for request in requests for timeline, _ in request.occurrences
    )
    sections = [
        section for timeline in timelines for section in _sections(evidence, timeline, requests)
    ]
    regions = arrange(evidence, sections)
    # Findings that need the same edit are fixed together or not at all.
    groups = [{request} for request in requests]
    for linked in (*(section.requests for section in sections), *map(_requests_of, regions)):
        joined = [group for group in groups if group & linked]
        groups = [group for group in groups if not group & linked] + [set().union(*joined)] * bool(
            joined
        )
    for group in groups:
        own = [request for request in requests if request in group]
        yield attempt(own, lambda plan: _fill(evidence, plan, sections, regions))


def _requests_of(region: Region) -> set[FixRequest]:
    return set().union(*(section.requests for section in region.sections))


def _models(request: FixRequest, timeline: Timeline) -> set[object]:
    return {
        model
        for each, violation in request.occurrences
        if each is timeline
        for model in violation.about
    }


def _sections(
    evidence: Evidence, timeline: Timeline, requests: list[FixRequest]
) -> Iterator[CriticalSection]:
    models = {request: _models(request, timeline) for request in requests}
    concerned = set().union(*models.values())
    racing: dict[Process, set[Access]] = {}
    for race in timeline.races:
        if race.is_intended and race.storage.root in concerned:
            for access in (race.write, race.other):
                if not holds_runtime_lock(access, race.storage):
                    racing.setdefault(access.process, set()).add(access)
    for process, accesses in racing.items():
        for section in sections_of(
            evidence, process, sorted(accesses, key=lambda each: each.index)
        ):
            touched = set().union(*map(roots, section.accesses))
            section.requests = {request for request in requests if models[request] & touched}
            for request in evidence.suppressed:
                if request.code in ("TMP301", "TMP302") and _models(request, timeline) & touched:
                    section.refusal = (
                        f"the write at {where(request.occurrences[0][1].at)} is suppressed"
                    )
            yield section


def _fill(
    evidence: Evidence, plan: Plan, sections: list[CriticalSection], regions: list[Region]
) -> None:
    plan.message = "lock each update and each concurrent read"
    for section in sections:
        if section.refusal and section.requests.intersection(plan.requests):
            raise Withheld(section.refusal)
    for region in regions:
        if not _requests_of(region).intersection(plan.requests):
            continue
        span = region.span
        if reason := spans.obstacle(evidence, span):
            raise Withheld(reason)
        proof = prove(evidence, span)
        plan.doubt(proof.gap)
        plan.doubt(_hidden_nesting(proof, regions))
        for access in (each for section in region.sections for each in section.accesses):
            plan.doubt(_shared_gradients(access))
        plan.doubt(scripted_elsewhere(evidence, region.sections[0].sites[0]))
        names = naming.arguments(evidence, region)
        for name in names:
            plan.doubt(name.doubt)
        writes = proof.writes or any(section.writes for section in region.sections)
        listed = ", ".join(name.text for name in names)
        header = f"with {RUNTIME}.{'writing' if writes else 'reading'}({listed}):"
        layout.wrap(plan, span.unit, span.statements, header)
        plan.needs.append(Need(span.unit, span.statements[0].start, RUNTIME))


def _hidden_nesting(proof: Proof, regions: list[Region]) -> str:
    for inner in (region.span.statements[0] for region in regions):
        if inner in proof.skipped:
            return f"the lock at {position(proof.skipped[inner], inner)} may nest inside another"
    return ""


def _shared_gradients(access: Access) -> str:
    """Gradients that are there when a model is shared are shared too, and readers add to them."""
    if not any(access in each.graph for each in access.process.all(Autograd)):
        return ""
    for storage, share in access.shared.items():
        for given in share.process.all(HandOver):
            if given.index < share.index and storage in given.storages:
                return f"the gradients of {where(given.site)} are shared, and would still race"
    return ""


def covers_bare_cuda(timeline: Timeline, violation: Violation) -> bool:
    """Whether the fault sends CUDA tensors without `share_cuda`, and a runtime lock covers them."""
    sent = violation.event.payload.on_cuda if isinstance(violation.event, Send) else {}
    return any(
        storage in sent and holds_runtime_lock(access, storage)
        for access in timeline.all(Access)
        for storage in access.shared
    )
