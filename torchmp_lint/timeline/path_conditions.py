"""What is known to hold on a path through the program."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .caches import cached_for_run
from .facts import Spread

ByRank = tuple[Any, Any]
"""A value on rank 0, and on another rank."""


class Subject:
    """Something that the program can test. Two tests of one subject agree."""

    __slots__ = ("born", "by_rank", "choices", "compared", "excludes", "never_none", "spread")

    def __init__(
        self, born: int = 0, by_rank: ByRank | None = None, spread: Spread = Spread.UNKNOWN
    ) -> None:
        self.born, self.by_rank, self.spread = born, by_rank, spread
        self.compared = self.never_none = False
        self.choices: tuple[object, ...] = ()
        """If there are any, it is one of these, as argparse sees to."""
        self.excludes: dict[Predicate, Condition] | None = None
        """For facts about it, others that cannot all hold as well: `a and b` is false, `a`, `b`."""


class Predicate(NamedTuple):
    subject: Subject
    op: str
    """A comparison with `operand`, or "" for the subject's truth."""
    operand: object
    holds: bool

    def negated(self) -> Predicate:
        return Predicate(self.subject, self.op, self.operand, not self.holds)


Condition = frozenset[Predicate]
ALWAYS: Condition = frozenset()

# `__name__ == "__main__"`: false in the copy of a script that a spawned worker imports.
IN_MAIN = Predicate(Subject(), "", None, True)
# These two sum up tests of the rank and of the number of ranks, however they are written.
ON_FIRST_RANK = Predicate(Subject(-1, (True, False)), "", None, True)
DISTRIBUTED = Predicate(Subject(-2, (True, True)), "", None, True)


def truth_of(subject: Subject, holds: bool = True) -> Condition:
    return frozenset({Predicate(subject, "", None, holds)})


@cached_for_run(maxsize=2048)  # Every look at a variable asks the same of each of its options.
def compatible(first: Condition, second: Condition) -> bool:
    if len(first) > len(second):
        first, second = second, first
    for subject, op, operand, holds in first:
        if (subject, op, operand, not holds) in second:
            return False
        if op or subject.compared:
            predicate = Predicate(subject, op, operand, holds)
            for other in second:
                if other[0] is subject and _contradict(predicate, other):
                    return False
    return True


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "": lambda value, _: bool(value),
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, container: item in container,
    "contains": operator.contains,
    "startswith": str.startswith,
    "endswith": str.endswith,
}


def _contradict(first: Predicate, second: Predicate) -> bool:
    """For facts about one subject. If any value fits both, one at or beside an operand does."""
    pinned = [
        predicate.operand
        for predicate in (first, second)
        if predicate.op == "==" and predicate.holds
    ]
    listed = [e.operand for e in (first, second) if e.op == "in" and e.holds]
    if not pinned and listed and isinstance(listed[0], tuple):
        return not _any_fits(listed[0], first, second)
    bounds = [predicate.operand if predicate.op else 0 for predicate in (first, second)]
    numbers = [bound for bound in bounds if isinstance(bound, int | float)]
    if not pinned and len(numbers) < 2:
        return False
    trials = pinned[:1] or [*numbers, min(numbers) - 1, sum(numbers) / 2, max(numbers) + 1]
    return not _any_fits(trials, first, second)


def _any_fits(values: Iterable[object], *facts: Predicate) -> bool:
    try:
        return any(
            all(bool(COMPARISONS[f.op](value, f.operand)) == f.holds for f in facts)
            for value in values
        )
    except TypeError:
        return True


def with_consequences(predicates: Condition, path: Condition) -> Condition | None:
    """These facts, and what follows from them on this path. None if they cannot hold there."""
    own = [others - path for others in _excluded(predicates)]
    for others in own + _still_open(path):
        left = others - predicates
        if not left:
            return None
        if len(left) == 1:
            implied = next(iter(left)).negated()
            if implied not in predicates and implied not in path:
                return with_consequences(predicates | {implied}, path)
    return predicates


def implies(facts: Condition, predicate: Predicate) -> bool:
    denial = frozenset({predicate.negated()})
    return not compatible(denial, facts) or any(each <= facts for each in _excluded(denial))


def _excluded(condition: Condition) -> list[Condition]:
    """The sets of facts that cannot all hold beside these."""
    tables = [(each, excludes) for each in condition if (excludes := each[0].excludes)]
    return [others for each, excludes in tables if (others := excludes.get(each))]


@cached_for_run(maxsize=64)  # A path is long, and each test on it asks several times.
def _still_open(path: Condition) -> list[Condition]:
    """What the path leaves of each set that it excludes, unless it already denies a member."""
    rests = (others - path for others in _excluded(path))
    return [rest for rest in rests if not any(each.negated() in path for each in rest)]


def older_than(condition: Condition, moment: int) -> Condition:
    """The facts that still hold when the code that began at `moment` runs another time."""
    return frozenset(predicate for predicate in condition if predicate.subject.born < moment)


def compared(subject: Subject, op: str, operand: object, holds: bool = True) -> Predicate:
    """Every predicate that has an `op` is made here, so that `compatible` may trust the mark."""
    subject.compared |= bool(op)
    return Predicate(subject, op, operand, holds)
