"""The steps and phrases with which a trace shows both sides."""

from __future__ import annotations

from ...timeline.events import Collective, Event, Forward
from ...timeline.frames import Site
from ...timeline.jobs import Job
from ...timeline.ranks import Ranks
from ..catalogue import TracePoint

SILENTLY = "every run with more than one rank, silently"
HANGS = "every run with more than one rank: a timeout, an abort, or values silently mixed"

_ROLES = {Ranks.FIRST: "rank 0", Ranks.OTHERS: "other ranks"}


def role(ranks: Ranks) -> str:
    return _ROLES.get(ranks, "all ranks")


def at(job: Job, site: Site, note: str, ranks: Ranks = Ranks.ALL) -> TracePoint:
    return TracePoint(job.process, site, note, role(ranks))


def step(job: Job, event: Event, note: str, ranks: Ranks | None = None) -> TracePoint:
    return at(job, event.site, note, ranks or job.ranks(event))


def where_they_part(job: Job, event: Event) -> list[TracePoint]:
    parted = job.parting_of(event)
    return [at(job, parted[0].site, "the ranks part here")] if parted else []


def next_of_others(job: Job, event: Event) -> Collective | Forward | None:
    return next(job.following(event, job.communications, job.ranks(event).opposite), None)


def what_others_do(job: Job, event: Event) -> TracePoint:
    others = job.ranks(event).opposite
    if (following := next_of_others(job, event)) is not None:
        name = following.name if isinstance(following, Collective) else "a broadcast of buffers"
        return step(job, following, f"the next collective here is {name}", others)
    parted = job.parting_of(event)
    site = parted[0].site if parted else job.group.joins[0].site
    return at(job, site, "no collective follows, so the connection closes", others)
