"""Which launches the analysis followed, and why it did not follow the others."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..diagnostics.finding import Excerpt, Location, Position
from ..diagnostics.outcome import Obstacle, UnfollowedLaunch
from ..index.project import Index
from .excerpts import excerpt_between
from .launch_sites import LaunchSites

_Call = tuple[Path, int | None, Position]
"""A call is known by its end, since `a.b().c()` holds two that start together."""

_FARTHEST_FIRST = (None, *Obstacle)


@dataclass(frozen=True)
class Coverage:
    """That of one program."""

    launches: frozenset[tuple[Excerpt, Obstacle | None]]
    evaluated: frozenset[tuple[Path, int]]
    """The ends of the `LaunchSites` that it ran, and so has judged."""
    without_dataset: tuple[Location, ...] = ()
    """The loaders whose workers it started with a dataset that is not known."""


def launches_in(
    index: Index, sites: LaunchSites, programs: list[Coverage], unreadable: Container[Path]
) -> tuple[int, tuple[UnfollowedLaunch, ...], tuple[UnfollowedLaunch, ...]]:
    """How many there are, those that no program could follow, and those that took guesses."""
    evaluated = {each for program in programs for each in program.evaluated}
    met = [each for program in programs for each in program.launches]
    met += _passed_over(index, sites, evaluated, unreadable)
    best: dict[_Call, tuple[Excerpt, Obstacle | None]] = {}
    for at, obstacle in sorted(met, key=lambda each: _FARTHEST_FIRST.index(each[1])):
        best.setdefault(_call_at(at.location), (at, obstacle))
    unfollowed: list[UnfollowedLaunch] = []
    guessed: list[UnfollowedLaunch] = []
    for at, obstacle in best.values():
        if obstacle:
            listed = guessed if obstacle is Obstacle.GUESSED else unfollowed
            listed.append(UnfollowedLaunch(at.location, at.text, obstacle.value))
    return len(best), tuple(unfollowed), tuple(guessed)


def _passed_over(
    index: Index, sites: LaunchSites, evaluated: set[tuple[Path, int]], unreadable: Container[Path]
) -> Iterator[tuple[Excerpt, Obstacle]]:
    for path in index.workspace.targets:
        unreached = Obstacle.UNREADABLE if path in unreadable else Obstacle.UNREACHED
        for site in sites.in_file(path):
            if not site.has_row or (path, site.end) not in evaluated:
                at = excerpt_between(index.workspace.load(path), site.start, site.end)
                yield at, unreached if site.has_row else Obstacle.NO_MODEL


def _call_at(location: Location) -> _Call:
    return location.path, location.cell, location.end
