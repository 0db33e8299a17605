"""The names that a worker's code may use, as far as the text of its functions tells."""

import types
from collections.abc import Iterable, Iterator
from typing import Any

from . import _main_module, _program


def names_used_by(definitions: Iterable[Any]) -> set[str]:
    """Those of globals and attributes, in these and in the program's own code that they name."""
    names: set[str] = set()
    seen: set[int] = set()
    pending = list(definitions)
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if type(value) is types.FunctionType and _is_own(value):
            used = set(_names_in(value.__code__))
            names |= used
            pending += [*map(value.__globals__.get, used), vars(value).get("__wrapped__")]
        elif issubclass(type(value), type):
            own = filter(_is_own, value.__mro__)
            pending += [member for each in own for member in vars(each).values()]
    return names


def _is_own(definition: Any) -> bool:
    module = str(definition.__module__)
    return module in _main_module.NAMES or _program.is_own(module)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from _names_in(each)
