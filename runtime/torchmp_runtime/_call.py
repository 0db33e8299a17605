"""A call that is made by whoever unpickles it."""

from collections.abc import Callable
from typing import Any

Reduction = tuple[Any, ...]


class Call:
    """Unpickles as `function(*args)`."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._reduction = (function, args)

    def __reduce__(self) -> Reduction:
        return self._reduction


def same(value: Any) -> Any:
    """Lets a reducer say "this object unpickles as that one"."""
    return value
