"""Arranges pieces into regions that neither overlap nor nest, even through calls."""

from __future__ import annotations

from dataclasses import dataclass

from ..repair import Scene, body_of, where
from . import spans
from .pieces import Piece


@dataclass(eq=False)
class Region:
    span: spans.Span
    pieces: list[Piece]


def arrange(scene: Scene, pieces: list[Piece]) -> list[Region]:
    """Two locks taken in opposite orders deadlock, so an inner one merges into the outer."""
    while True:
        regions = _merged([piece for piece in pieces if not piece.refusal])
        inner = next(
            (region for region in regions if _runs_inside_another(scene, region, regions)), None
        )
        if inner is None:
            return regions
        for piece in inner.pieces:
            _move_out(piece, regions)


def _merged(pieces: list[Piece]) -> list[Region]:
    regions: list[Region] = []
    for piece in pieces:
        region = Region(piece.span, [piece])
        while (
            other := next((r for r in regions if r.span.nested & region.span.nested), None)
        ) is not None:
            regions.remove(other)
            span = spans.around(region.span.unit, [*region.span.statements, *other.span.statements])
            region = Region(span, [*other.pieces, *region.pieces])
        regions.append(region)
    return regions


def _runs_inside_another(scene: Scene, region: Region, regions: list[Region]) -> bool:
    frames = scene.frames.get(body_of(region.pieces[0].sites[0].frame), [])
    calls = [frame.call for frame in frames if frame.call is not None]
    return any(other.span.entry(call) for call in calls for other in regions)


def _move_out(piece: Piece, regions: list[Region]) -> None:
    call = piece.sites[0].frame.call
    entries = (region.span.entry(call) for region in regions if call is not None)
    if (entry := next(filter(None, entries), None)) is not None:
        piece.sites = [entry]
    elif not piece.lift():
        piece.refusal = f"a lock at {where(piece.sites[0])} would nest inside another"
