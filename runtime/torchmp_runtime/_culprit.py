"""Names the part of a process or a task that could not be pickled."""

import contextlib
import inspect
import itertools
import types
from collections.abc import Iterator
from multiprocessing.process import BaseProcess
from typing import Any

from torch import UntypedStorage

from . import _by_value, _cpython_private, _snapshot
from ._main_module import Replace

_DEPTH = 8

Parts = Iterator[tuple[str, Any]]


def in_task(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """For example `argument 'dataset'.files[0]`."""
    return _descend(_call_parts(target, args, kwargs), []) or "the task"


def in_process(process: BaseProcess) -> str:
    parts = itertools.chain(
        _call_parts(*_cpython_private.call_of(process)),
        ((f"self.{name}", value) for name, value in vars(process).items()),
        [(type(process).__name__, type(process))],
    )
    return _descend(parts, [process]) or "the process object"


def _descend(parts: Parts, above: list[object]) -> str:
    path = ""
    for _ in range(_DEPTH):
        for label, value in parts:
            if not _Probe(above).accepts(value):
                above.append(value)
                parts, path = _parts(value), path + label
                break
        else:
            break
    return path


class _Probe(_snapshot.Pickler):
    """Leaves out tensor data, and what `above` holds: a pointer back up would fail as well."""

    def __init__(self, above: list[object]) -> None:
        super().__init__(Replace.ALL)
        self._above = set(map(id, above))

    def persistent_id(self, value: Any) -> int | None:
        return 1 if id(value) in self._above or type(value) is UntypedStorage else None

    def accepts(self, value: Any) -> bool:
        try:
            self.dumps(value)
        except Exception:
            return False
        return True


def _call_parts(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Parts:
    names: list[str] = []
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(target).parameters.values()
        names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    for index, value in enumerate(args):
        yield f"argument {names[index]!r}" if index < len(names) else f"args[{index}]", value
    for name, value in kwargs.items():
        yield f"argument {name!r}", value
    yield "target", target


def _parts(value: Any) -> Parts:
    if isinstance(value, dict):
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, list | tuple):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif isinstance(value, types.MethodType):
        yield ".__self__", value.__self__
    elif isinstance(value, types.FunctionType):
        if _by_value.AVAILABLE:
            with contextlib.suppress(ValueError):  # An empty cell.
                used = inspect.getclosurevars(value)
                for name, item in {**used.globals, **used.nonlocals}.items():
                    yield f" -> {name}", item
    elif not type(value).__module__.startswith("multiprocessing."):  # Its insides say nothing.
        yield from ((f".{name}", item) for name, item in getattr(value, "__dict__", {}).items())
