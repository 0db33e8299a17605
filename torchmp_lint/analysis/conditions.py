"""What is known to hold on a path through the program."""

from __future__ import annotations

from typing import NamedTuple


class Subject:
    """Something that the program can test. Two tests of one subject agree."""

    __slots__ = ("born",)

    def __init__(self, born: int = 0) -> None:
        self.born = born


class Fact(NamedTuple):
    subject: Subject
    op: str
    """A comparison with `operand`, or "" for the subject's truth."""
    operand: object
    holds: bool

    def negated(self) -> Fact:
        return Fact(self.subject, self.op, self.operand, not self.holds)


Condition = frozenset[Fact]
ALWAYS: Condition = frozenset()

# `__name__ == "__main__"`: false in the copy of a script that a spawned worker imports.
IN_MAIN = Fact(Subject(), "", None, True)


def truth_of(subject: Subject, holds: bool = True) -> Condition:
    return frozenset({Fact(subject, "", None, holds)})


def compatible(first: Condition, second: Condition) -> bool:
    if len(first) > len(second):
        first, second = second, first
    for subject, op, operand, holds in first:
        if (subject, op, operand, not holds) in second:
            return False
        if holds and op == "==":
            for other in second:
                if other[0] is subject and other[3] and other[1] == op and other[2] != operand:
                    return False
    return True


def older_than(condition: Condition, moment: int) -> Condition:
    """The facts that still hold when the code that began at `moment` runs another time."""
    return frozenset(fact for fact in condition if fact.subject.born < moment)
