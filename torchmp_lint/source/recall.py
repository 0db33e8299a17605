"""How something that has been worked out from one file's text alone may come from a cache."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


class Recall:
    """This one remembers nothing."""

    keeps = False
    """Whether it is worth putting a value into a form that can be kept."""

    def __call__(self, key: str, kind: type[_T], compute: Callable[[], _T]) -> _T:
        """The key names all else that the value depends on, settings aside. It is plain data."""
        return compute()


NO_RECALL = Recall()
