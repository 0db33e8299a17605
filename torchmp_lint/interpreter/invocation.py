"""The arguments of a call."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..syntax import nodes as ir
from ..timeline.values import Value


@dataclass(slots=True)
class Invocation:
    args: list[Value] = field(default_factory=list)
    kwargs: dict[str, Value] = field(default_factory=dict)
    open: bool = False
    """Whether a `*` or `**` brought more than is known."""
    written: Sequence[tuple[ir.Argument, Value]] = ()
    name: str = ""
    """The library function or method that is called."""
    context: Value | None = None

    def get(self, position: int | None, *keywords: str) -> Value | None:
        if position is not None and position < len(self.args):
            return self.args[position]
        return next((self.kwargs[name] for name in keywords if name in self.kwargs), None)

    @property
    def values(self) -> list[Value]:
        return [*self.args, *self.kwargs.values()]

    @property
    def last_name(self) -> str:
        return self.name.rpartition(".")[2]

    def with_args(self, args: Iterable[Value]) -> Invocation:
        return Invocation(list(args), self.kwargs, self.open, self.written, self.name, self.context)
