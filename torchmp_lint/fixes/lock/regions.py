"""Arranges critical sections into regions that neither overlap nor nest, even through calls."""

from __future__ import annotations

from dataclasses import dataclass

from ..evidence import Evidence
from ..plan import where
from . import spans
from .sections import CriticalSection


@dataclass(eq=False)
class Region:
    span: spans.Span
    sections: list[CriticalSection]


def arrange(evidence: Evidence, sections: list[CriticalSection]) -> list[Region]:
    """Two locks taken in opposite orders deadlock, so an inner one merges into the outer."""
    while True:
        regions = _merged([section for section in sections if not section.refusal])
        inner = next(
            (region for region in regions if _runs_inside_another(evidence, region, regions)), None
        )
        if inner is None:
            return regions
        for section in inner.sections:
            _move_out(section, regions)


def _merged(sections: list[CriticalSection]) -> list[Region]:
    regions: list[Region] = []
    for section in sections:
        region = Region(section.span, [section])
        while (
            other := next((r for r in regions if r.span.nested & region.span.nested), None)
        ) is not None:
            regions.remove(other)
            span = spans.around(region.span.unit, [*region.span.statements, *other.span.statements])
            region = Region(span, [*other.sections, *region.sections])
        regions.append(region)
    return regions


def _runs_inside_another(evidence: Evidence, region: Region, regions: list[Region]) -> bool:
    frames = evidence.runs_of(region.sections[0].sites[0].frame)
    calls = [frame.call for frame in frames if frame.call is not None]
    return any(other.span.entry(call) for call in calls for other in regions)


def _move_out(section: CriticalSection, regions: list[Region]) -> None:
    call = section.sites[0].frame.call
    entries = (region.span.entry(call) for region in regions if call is not None)
    if (entry := next(filter(None, entries), None)) is not None:
        section.sites = [entry]
    elif not section.lift():
        section.refusal = f"a lock at {where(section.sites[0])} would nest inside another"
