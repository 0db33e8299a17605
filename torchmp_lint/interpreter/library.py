"""What the interpreter asks about code outside the project. `models` answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ..index.services import Service
from ..settings.launchers import Launcher
from ..timeline.events import Wait
from ..timeline.path_conditions import Condition
from ..timeline.values import External, Kind, Obj, Value
from .invocation import Invocation

if TYPE_CHECKING:
    from .machine import Machine

Body = Callable[[Value], None]
"""The body of a `with` or a loop, given the value for its target."""


class Library(Protocol):
    launchers: Mapping[str, Launcher]
    """By their dotted names."""

    def essential_calls(self, code: str) -> Set[str]:
        """The last names of the calls in a file with this code that no summary may stand in for."""

    def collective_calls(self, code: str) -> Set[str]:
        """Likewise in a rank, those that may keep the ranks in step."""

    def module(self, m: Machine, name: str) -> External:
        """Import a library's module."""

    def member(self, module: str, name: str, *, if_known: bool = False) -> External | None:
        """What a module has under a name. With `if_known`, None unless there is a model of it."""

    def instance_kind(self, base: External) -> Kind:
        """The kind of the instances of a subclass."""

    def call(self, m: Machine, callee: External | Obj, call: Invocation) -> Value:
        """Call a library's function or class, or an object that has no `__call__` of its own."""

    def call_method(self, m: Machine, receiver: Value, call: Invocation) -> Value:
        """Call the method `call.name`, which the project does not define."""

    def has_method(self, kind: Kind, name: str) -> bool: ...

    def attribute(self, m: Machine, owner: External | Obj, name: str) -> Value | None:
        """An attribute that is no method and that the program has not set, if it is modelled."""

    def special(
        self, m: Machine, receiver: External | Obj, name: str, call: Invocation
    ) -> Value | None:
        """Apply a special method, such as `__getitem__`. None leaves it to the interpreter."""

    def operate(self, m: Machine, operands: Sequence[Value]) -> Value:
        """Apply an operator to operands of which one may be a tensor."""

    def manages(self, kind: Kind) -> bool:
        """Whether a `with` over such an object does anything."""

    def manage(self, m: Machine, manager: Value, body: Body) -> None:
        """Run a `with` over an object that it `manages`, or over a constant."""

    def run_override(
        self, m: Machine, receiver: Obj, name: str, run: Callable[[], Value]
    ) -> Value | None:
        """Run the project's override of a library's method, if that call has a meaning."""

    def prepare(self, m: Machine, instance: Obj, method: str) -> None:
        """Do what a framework has done by the time that a method of its subclass is called."""

    def settings_in(self, m: Machine, section: Path) -> dict[str, Value]:
        """The constants that a file of Hydra's gives to its `_target_`."""

    def follow_up(self, m: Machine, instance: Obj, method: str) -> list[Value]:
        """What the framework asks the instance for after that method."""

    def finish(self, m: Machine) -> None:
        """The present process has run all its code."""

    def serve(self, m: Machine, service: Service) -> None:
        """Do what a server does."""

    def run_if_forked(self, m: Machine, condition: Condition, arm: Callable[[], object]) -> bool:
        """If an arm is the one that the child of a fork takes, run it as that child."""

    def finish_polling(self, m: Machine, polls: Sequence[Wait]) -> None:
        """Note that a `while` loop whose test made these polls is over."""
