"""Names the part of a process that could not be pickled."""

import contextlib
import inspect
import types
from collections.abc import Iterator
from multiprocessing.process import BaseProcess
from typing import Any

from . import _by_value, _cpython_private, _snapshot

_DEPTH = 8


def describe(process: BaseProcess) -> str:
    """For example `argument 'dataset'.files[0]`."""
    seen: set[int] = {id(process)}
    parts, path = _process_parts(process), ""
    for _ in range(_DEPTH):
        for label, value in parts:
            if id(value) not in seen and not _pickles(value, process):
                seen.add(id(value))
                parts, path = _parts(value), path + label
                break
        else:
            break
    return path or "the process object"


def _pickles(value: Any, process: BaseProcess) -> bool:
    pickler = _snapshot.Pickler()
    # Whatever points back at the process would fail along with it.
    pickler.memo = {id(process): (0, process)}
    try:
        pickler.dumps(value)
    except Exception:
        return False
    return True


def _process_parts(process: BaseProcess) -> Iterator[tuple[str, Any]]:
    target, args, kwargs = _cpython_private.call_of(process)
    names: list[str] = []
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(target).parameters.values()
        names = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    for index, value in enumerate(args):
        yield f"argument {names[index]!r}" if index < len(names) else f"args[{index}]", value
    for name, value in kwargs.items():
        yield f"argument {name!r}", value
    yield "target", target
    for name, value in vars(process).items():
        yield f"self.{name}", value
    yield type(process).__name__, type(process)


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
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
    else:
        yield from ((f".{name}", item) for name, item in getattr(value, "__dict__", {}).items())
