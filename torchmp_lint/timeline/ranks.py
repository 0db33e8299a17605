"""The ranks of a torch.distributed program.

The code is run once, for a job of two ranks on one machine. Path conditions say which of the two
get to an event.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import TYPE_CHECKING

from .frames import Loop, Site
from .path_conditions import (
    COMPARISONS,
    DISTRIBUTED,
    ON_FIRST_RANK,
    ByRank,
    Condition,
    Predicate,
    Subject,
    compared,
    compatible,
    implies,
)

if TYPE_CHECKING:
    from .events import Event
    from .values import Obj

RANK: ByRank = (0, 1)
WORLD_SIZE: ByRank = (2, 2)


class Ranks(Flag):
    NONE = 0
    """The code runs only where the program is not distributed."""
    FIRST = auto()
    OTHERS = auto()
    ALL = FIRST | OTHERS

    @property
    def is_one_sided(self) -> bool:
        return self in EACH

    @property
    def opposite(self) -> Ranks:
        return self ^ Ranks.ALL


EACH = (Ranks.FIRST, Ranks.OTHERS)


class Way(Enum):
    """How control leaves a block."""

    BREAK = "break"
    CONTINUE = "continue"
    RETURN = "return"
    EXIT = "exit"
    FAILURE = "raise"
    """An exception or a non-zero status, on which the launcher ends the whole job."""


@dataclass(frozen=True, slots=True, eq=False)
class Leave:
    way: Way
    site: Site
    index: int
    path: Condition
    loops: tuple[Loop, ...]


@dataclass(slots=True, eq=False)
class Side:
    """One arm of a parting. The statements after an early exit belong to the arm that stays."""

    path: Condition
    start: int
    end: int = 0
    leaves: list[Leave] = field(default_factory=list)
    """Those in the arm's own block, and in what that calls."""

    def holds(self, event: Event) -> bool:
        return self.start < event.index <= self.end

    @property
    def fails(self) -> bool:
        return any(each.way is Way.FAILURE and each.path <= self.path for each in self.leaves)


@dataclass(slots=True, eq=False)
class Parting:
    """An `if` at which the ranks may go different ways."""

    site: Site
    path: Condition
    loops: tuple[Loop, ...]
    is_by_rank: bool
    """False if it tests some other value that differs between ranks."""
    sides: list[Side] = field(default_factory=list)

    def side_of(self, event: Event) -> Side | None:
        return next((each for each in self.sides if each.holds(event)), None)

    def other_side(self, side: Side) -> Side:
        return self.sides[side is self.sides[0]]


@dataclass(eq=False)
class Group:
    """The default process group of a process that is one of several ranks."""

    rank: Obj
    barrier: Obj
    joins: list[Event] = field(default_factory=list)
    """Each call that makes the process a rank."""
    named: set[Subject] = field(default_factory=set)
    """The flags that the program has passed as its rank."""
    partings: list[Parting] = field(default_factory=list)
    open_sides: list[Side] = field(default_factory=list)
    settled: set[Predicate] = field(default_factory=set)
    """Facts about local values that hold on every rank, since a rank fails otherwise."""
    local_choices: set[Subject] = field(default_factory=set)
    """The subjects of the tested choices whose value is a rank's own."""
    replicas: list[Obj] = field(default_factory=list)
    allows_uneven_inputs: bool = False
    """Whether the program uses DDP's `join()`."""

    def ranks(self, condition: Condition) -> Ranks:
        return ranks_on(condition, self)

    def partings_around(self, event: Event) -> Iterator[tuple[Parting, Side]]:
        """Outermost first."""
        for parting in self.partings:
            if (side := parting.side_of(event)) is not None:
                yield parting, side


def by_rank(subject: Subject, group: Group | None) -> ByRank | None:
    return RANK if group is not None and subject in group.named else subject.by_rank


def ranks_on(condition: Condition, group: Group | None) -> Ranks:
    """The ranks on which the condition may hold."""
    first = others = True
    for subject, op, operand, holds in condition:
        if (values := by_rank(subject, group)) is not None:
            with suppress(TypeError):
                first &= bool(COMPARISONS[op](values[0], operand)) == holds
                others &= bool(COMPARISONS[op](values[1], operand)) == holds
    if group is not None and not any(compatible(each.path, condition) for each in group.joins):
        return Ranks.NONE
    return _RANKS[first, others]


_RANKS = {
    (True, True): Ranks.ALL,
    (True, False): Ranks.FIRST,
    (False, True): Ranks.OTHERS,
    (False, False): Ranks.NONE,
}


def holds_of_several_ranks(predicate: Predicate) -> bool:
    """On each of them, however many they are."""
    size = predicate.subject
    return predicate == DISTRIBUTED or (
        size.by_rank == WORLD_SIZE and implies(frozenset({compared(size, ">=", 2)}), predicate)
    )


def on_any_rank(condition: Condition) -> Condition:
    """Without what it says about the rank."""
    return frozenset(each for each in condition if each.subject.by_rank is None)


def only_on(ranks: Ranks) -> Condition:
    return frozenset({ON_FIRST_RANK if ranks is Ranks.FIRST else ON_FIRST_RANK.negated()})
