"""Which ranks of a job do what, and how sure that is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from .events import Collective, E, Epoch, Event, Forward, Framework, JoinGroup, Opaque, Process
from .facts import Spread, Trait
from .frames import Loop, Site
from .path_conditions import COMPARISONS, IN_MAIN, Condition, Predicate, compatible
from .ranks import Group, Parting, Ranks, Side, by_rank, on_any_rank
from .values import Flag, Function, Kind, Obj

_FILE_TESTS = ("os.path.exists", "os.path.isdir", "os.path.isfile", "exists", "is_dir")


class Job:
    """The ranks that one process of the Timeline stands for."""

    def __init__(self, process: Process, group: Group) -> None:
        self.process, self.group = process, group
        self._ranks: dict[Condition, Ranks] = {}

    def ranks(self, event: Event) -> Ranks:
        if event.path not in self._ranks:
            self._ranks[event.path] = self.group.ranks(event.path)
        return self._ranks[event.path]

    def all(self, kind: type[E]) -> list[E]:
        """The events that happen in a distributed run."""
        return [each for each in self.process.all(kind) if self.ranks(each)]

    @property
    def framework(self) -> Framework:
        return self.process.all(JoinGroup)[-1].framework

    @property
    def has_all_ranks(self) -> bool:
        """False if some ranks join the group in code that another process stands for."""
        ranks = {self.ranks(each) for each in self.group.joins}
        return Ranks.ALL in ranks or {Ranks.FIRST, Ranks.OTHERS} <= ranks

    @cached_property
    def collectives(self) -> list[Collective]:
        return self.all(Collective)

    def parting_of(self, event: Event) -> tuple[Parting, Side] | None:
        """The test of the rank that keeps the other ranks from the event."""
        return next(
            (
                (parting, side)
                for parting, side in self.group.partings_around(event)
                if self.group.ranks(side.path).is_one_sided
            ),
            None,
        )

    def is_one_sided(self, event: Event) -> bool:
        """Whether only some ranks do it, while the others go on."""
        ranks = self.ranks(event)
        return ranks.is_one_sided and not any(
            side.fails and side.start < event.index and self.group.ranks(side.path) & ranks.opposite
            for parting in self.group.partings
            for side in parting.sides
            if parting.is_by_rank and parting.other_side(side).path <= event.path
        )

    def opposite(self, event: Event, kind: type[E]) -> list[E]:
        """What the other ranks do in place of a one-sided event, or anywhere on their own."""
        others, parted = self.ranks(event).opposite, self.parting_of(event)
        across = parted[0].other_side(parted[1]) if parted else None
        return [
            each
            for each in self.all(kind)
            if self.ranks(each) is others or (across is not None and across.holds(each))
        ]

    def has_unseen_opposite(self, event: Event) -> bool:
        """Whether the other side of its test runs code that the analysis cannot see."""
        parted, passes = self.parting_of(event), {each.site.node for each in self.all(Epoch)}
        return parted is not None and any(
            parted[0].other_side(parted[1]).holds(each) and self.ranks(each).is_one_sided
            for each in self.all(Opaque)
            if each.site.node not in passes
        )

    def may_be_called_back(self, event: Event) -> bool:
        """Whether it is in a function that some ranks hand to a library, which may run it too.

        Or in an endless loop, as where the other ranks serve the handlers of rank 0's web app.
        """
        is_serving = any(each.endless for each in event.own_loops)
        if is_serving and any(each.callbacks for each in self.all(Opaque)):
            return True
        return any(each.frame.function in self._callbacks for each in event.site.stack())

    @cached_property
    def _callbacks(self) -> set[Function]:
        calls = (each for each in self.all(Opaque) if self.ranks(each).is_one_sided)
        return {function for each in calls for function in each.callbacks}

    def may_be_switched_off(self, path: Condition, beyond: Condition) -> bool:
        """Whether the path takes more than `beyond`: an unknown setting, or a flag that is off."""
        return any(map(_is_doubtful, path - beyond - self._given))

    def is_surely_on_all_ranks(self, event: Event) -> bool:
        return self.ranks(event) is Ranks.ALL and self.is_surely_reached(event)

    def is_surely_reached(self, event: Event) -> bool:
        """False if any test on the way to it might be one of the rank that was not recognised."""
        frames = (site.frame for site in event.site.stack()[1:])
        if any(each.function and Trait.OTHER_SIGNATURE in each.function.traits for each in frames):
            return False
        return self.is_understood(event.path)

    def is_understood(self, path: Condition) -> bool:
        return all(map(self._is_understood, path - self._given))

    @cached_property
    def _given(self) -> Condition:
        return frozenset({IN_MAIN}).union(*(each.path for each in self.group.joins))

    def _is_understood(self, predicate: Predicate) -> bool:
        subject = predicate.subject
        if by_rank(subject, self.group) or predicate in self.group.settled:
            return True
        if subject.excludes and predicate.negated() in subject.excludes:
            return True  # It only sums up the parts of an `and`, which are on the path too.
        if isinstance(subject, Flag):
            return not predicate.op and not _is_doubtful(predicate)
        if not isinstance(subject, Obj) or subject.kind is not Kind.DATA:
            return False
        counts = (each for each in subject.origin if isinstance(each, Loop))
        is_counter = any(each not in self.process.loops for each in counts)
        return subject.spread is not Spread.VARYING and (
            is_counter or subject.spread is Spread.COUNTED or subject.maker in _FILE_TESTS
        )

    def following(self, event: Event, events: Sequence[E], ranks: Ranks) -> Iterator[E]:
        """Those of the events that these ranks may come to next, in the order in which they do."""
        path = on_any_rank(event.path)
        theirs = [each for each in events if self.ranks(each) & ranks and each is not event]
        parted = self.parting_of(event)
        loops = parted[0].loops if parted else event.loops
        later = [
            each for each in theirs if each.index > event.index and compatible(path, each.path)
        ]
        for loop in reversed(loops[len(self.process.loops) :]):
            yield from (each for each in later if loop in each.loops)
            later = [each for each in later if loop not in each.loops]
            if loop.count != 1:
                yield from (e for e in theirs if loop in e.loops and e.index < event.index)
        yield from later

    @cached_property
    def communications(self) -> list[Collective | Forward]:
        """The collectives, and the forward passes that may broadcast buffers."""
        forwards = (each for each in self.all(Forward) if each.has_buffers)
        return sorted([*self.collectives, *forwards], key=lambda each: each.index)

    def blamed(self, event: Event) -> Site:
        """The call, in the code under the test of the rank, that leads to a one-sided event."""
        parted = self.parting_of(event)
        frame = parted[0].site.frame if parted else None
        # A local function that tests the rank is a decorator's wrapper, which is not at fault.
        if frame is None or (frame.function is not None and frame.function.is_local):
            return event.site
        return next((site for site in event.site.stack() if site.frame is frame), event.site)


def _is_doubtful(predicate: Predicate) -> bool:
    subject = predicate.subject
    if subject.by_rank is not None:
        return False
    if isinstance(subject, Flag):
        try:
            answer = COMPARISONS[predicate.op](subject.default, predicate.operand)
        except TypeError:
            return True
        # A number is as likely to be a count that has been folded, as in `step % 10 == 0`.
        return bool(answer) != predicate.holds and not (predicate.op and subject.born)
    return isinstance(subject, Obj) and (subject.kind is Kind.UNKNOWN or bool(subject.member_of))
