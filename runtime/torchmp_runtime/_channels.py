"""Queues, pipes and managers that also carry lambdas and notebook definitions.

Tensors in a message move to shared memory, as they do under fork.
"""

import contextlib
import os
import pickle
import sys
from multiprocessing import AuthenticationError, connection, queues, reduction
from typing import Any

from . import _by_value, _cpython_private, _culprit, _main_module, _snapshot
from ._call import Call, Reduction
from ._main_module import Replace


class _Pickler(_by_value.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not _by_value.is_unimportable(value):
            return NotImplemented
        name = _by_value.global_name(value)
        if not _by_value.AVAILABLE:
            return NotImplemented if name else super().reducer_override(value)
        if value.__module__ == "builtins":
            return super().reducer_override(value)
        # A forked worker would have inherited the definition and its globals, not received them.
        pickler = _snapshot.Pickler(Replace.PLACEHOLDERS if name else Replace.LOANS)
        with _cpython_private.as_if_launching() as offered:
            return _definition, (name, pickler.dumps(value), offered)


def _dumps(message: Any) -> bytes:
    try:
        return _Pickler().dumps(message)
    except Exception as error:
        task = _cpython_private.task_in(message)
        if task is None:
            raise
        raise pickle.PicklingError(
            f"cannot send {_culprit.in_task(*task)} to a pool worker: {error}"
        ) from error


def _definition(name: str | None, data: bytes, offered: list[Any]) -> Any:
    if name is None or not _main_module.owns(name):
        return pickle.loads(data)
    for descriptor in offered:
        with contextlib.suppress(OSError, EOFError, AuthenticationError):  # The sender has ended.
            os.close(descriptor.detach())
    return _main_module.namespace()[name]


class Message(Call):
    """Makes a stock pickler use ours, at the moment when it would have pickled the value."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __reduce__(self) -> Reduction:
        return pickle.loads, (_dumps(self._value),)


class Queue(queues.Queue):  # type: ignore[type-arg]
    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(Message(obj), block, timeout)


class JoinableQueue(queues.JoinableQueue):  # type: ignore[type-arg]
    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(Message(obj), block, timeout)


class SimpleQueue(queues.SimpleQueue):  # type: ignore[type-arg]
    def __init__(self, *, ctx: Any) -> None:
        super().__init__(ctx=ctx)
        adopt(_cpython_private.writer_of(self))  # Pool sends its tasks straight to it.

    def put(self, obj: Any) -> None:
        super().put(Message(obj))


_Stock: Any = vars(connection)["PipeConnection" if sys.platform == "win32" else "Connection"]


class _Connection(_Stock):  # type: ignore[misc]
    def send(self, obj: Any) -> None:
        self.send_bytes(_dumps(obj))


def adopt(end: Any) -> Any:
    """Make one end of a stock pipe send with our pickler."""
    end.__class__ = _Connection
    return end


def _reduce_connection(end: _Connection) -> Reduction:
    rebuild, args = _cpython_private.reducers()[_Stock](end)
    return adopt, (Call(rebuild, *args),)


class ManagerListener(connection.Listener):
    """Also the name of the managers' serializer, so that unpickling a proxy registers it."""

    def accept(self) -> Any:
        return adopt(super().accept())


def _manager_client(*args: Any, **kwargs: Any) -> Any:
    return adopt(connection.Client(*args, **kwargs))


reduction.register(_Connection, _reduce_connection)
_cpython_private.register_serializer(ManagerListener, ManagerListener, _manager_client)
