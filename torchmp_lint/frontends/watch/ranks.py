"""The collectives that each rank has saved, and which ranks belong together."""

from __future__ import annotations

import marshal
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from .processes import Membership, Process
from .stacks import Stack, stack_of

Group = tuple[str, str, tuple[int, ...]]
"""A process group's name, its backend and its ranks."""


@dataclass(frozen=True)
class Collective:
    name: str
    size: int | None
    """How many elements it was given."""
    is_done: bool
    stack: Stack


@dataclass(frozen=True, eq=False)
class Rank:
    number: int
    process: Process
    has_left: bool
    """It finished with its group, and not because of an exception."""
    groups: dict[Group, dict[int, Collective]]
    """The latest collectives, by their place in the group's sequence."""
    latest: Collective | None

    def last_place(self, group: Group) -> int:
        return max(self.groups.get(group, ()), default=0)


def jobs(memberships: Iterable[Membership]) -> list[list[Rank]]:
    """Ranks meet through a store. One store may serve several jobs, one after another."""
    by_store: dict[tuple[str, int], list[dict[int, Rank]]] = defaultdict(lambda: [{}])
    for member in memberships:
        series = by_store[member.store, member.size]
        if member.rank in series[-1]:
            series.append({})
        series[-1][member.rank] = read_rank(member)
    return [[job[n] for n in sorted(job)] for series in by_store.values() for job in series]


def read_rank(member: Membership) -> Rank:
    left, members, rows = (False, {}, [])
    if member.file.exists():
        left, members, rows = marshal.loads(member.file.read_bytes())
    groups: dict[Group, dict[int, Collective]] = defaultdict(dict)
    latest = None
    for name, place, label, shapes, is_done, frames in rows:
        backend, _, operation = label.partition(":")
        latest = Collective(operation, sum(map(math.prod, shapes)), is_done, stack_of(frames))
        groups[name, backend, tuple(members.get(name, ()))][place] = latest
    return Rank(member.rank, member.process, left, dict(groups), latest)


def awaited(rank: Rank, job: list[Rank]) -> tuple[Collective, list[Rank]] | None:
    """The first collective that the rank has not finished, and the ranks that are not in it."""
    for group, collectives in rank.groups.items():
        for place, ours in collectives.items():
            if not ours.is_done:
                peers = [peer for peer in job if peer.number in group[2] and peer is not rank]
                theirs = {peer: peer.groups.get(group, {}).get(place) for peer in peers}
                return ours, [peer for peer, c in theirs.items() if not c or c.name != ours.name]
    return None
