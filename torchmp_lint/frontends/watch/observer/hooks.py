"""Ways to notice what torch does without appearing in the program's tracebacks."""

from __future__ import annotations

import sys

from .journal import guarded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Tripwire:
    """Stands in for an attribute of a class. Each read calls `notice`, until that returns true."""

    def __init__(self, owner: type, name: str, notice: Callable[[Any], object]) -> None:
        self._owner, self._name, self._notice = owner, name, guarded(notice)
        self._original = vars(owner)[name]
        self._bind = getattr(type(self._original), "__get__", None)

    @classmethod
    def lay(cls, owner: type, name: str, notice: Callable[[Any], object]) -> None:
        if not isinstance(vars(owner)[name], cls):
            setattr(owner, name, cls(owner, name, notice))

    def __get__(self, instance: object, owner: type | None = None) -> object:
        if self._notice(instance):
            setattr(self._owner, self._name, self._original)
        return self._bind(self._original, instance, owner) if self._bind else self._original


def precede(module: object, name: str, notice: Callable[..., object]) -> None:
    """Call `notice` with the arguments of a function, before it, until `notice` returns true.

    This does add a frame, so it is for functions that raise nothing that is printed.
    """
    original, notice = getattr(module, name), guarded(notice)

    def function(*arguments: object, **keywords: object) -> object:
        if notice(*arguments, *keywords.values()):
            setattr(module, name, original)
        return original(*arguments, **keywords)

    # So that it is pickled by the name that it stands under.
    function.__module__ = vars(module)["__name__"]
    function.__name__ = function.__qualname__ = name
    setattr(module, name, function)


class AfterImport:
    """Calls a function with each module, once the program has imported it.

    It is a finder that finds nothing. torch imports many more modules after those that matter
    here, and each is a chance to look.
    """

    def __init__(self, waiting: dict[str, Callable[[Any], None]]) -> None:
        self._waiting = waiting

    def find_spec(self, *_: object, **__: object) -> None:
        if self._waiting and "torch" in sys.modules:
            self.look()

    def look(self) -> None:
        for name in list(self._waiting):
            module = sys.modules.get(name)
            if module and not getattr(getattr(module, "__spec__", None), "_initializing", False):
                attach = self._waiting.pop(name, None)
                if attach:
                    guarded(attach)(module)
