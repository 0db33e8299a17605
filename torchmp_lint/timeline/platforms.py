"""Tests of the operating system. Only Linux forks by default, so they can rule a fork out."""

from __future__ import annotations

from contextlib import suppress
from functools import cache

from .path_conditions import COMPARISONS, Condition, Subject

_ON_LINUX = {"sys.platform": "linux", "os.name": "posix", "platform.system()": "Linux"}


class _Platform(Subject):
    __slots__ = ("on_linux",)

    def __init__(self, on_linux: str) -> None:
        super().__init__()
        self.on_linux = on_linux


@cache
def subject_for(name: str) -> Subject:
    """What stands for the value of a library's name, in every program."""
    return _Platform(_ON_LINUX[name]) if name in _ON_LINUX else Subject()


def about_platform(condition: Condition) -> Condition:
    return frozenset(
        predicate for predicate in condition if isinstance(predicate.subject, _Platform)
    )


def holds_on_linux(condition: Condition) -> bool:
    for subject, op, operand, holds in condition:
        with suppress(TypeError):
            if (
                isinstance(subject, _Platform)
                and COMPARISONS[op](subject.on_linux, operand) != holds
            ):
                return False
    return True
