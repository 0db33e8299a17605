"""What a parent sends to a new worker, and what the worker does with it before `run`."""

import contextlib
import multiprocessing
import pickle
import sys
from collections.abc import Callable
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from typing import Any

from . import _channels, _cpython_private, _culprit, _inherited, _main_module, _snapshot
from ._call import Call, Reduction

_BEFORE_SEMAPHORES_AND_MANAGERS_GO = 20


def start(process: BaseProcess, launcher: Callable[[_cpython_private.Payload], Any]) -> Any:
    """Start `process` and return its Popen."""
    _cpython_private.wrap_executor_tasks(process, _channels.Message)
    arrived, signal = multiprocessing.Pipe(duplex=False)
    borrowed: list[object] = []

    def pack() -> Reduction:
        pickler = _snapshot.Pickler(_main_module.Replace.ALL)
        # Arguments load in order, so __main__ is there before anything is looked up in it.
        main = Call(_main_module.import_again, _main_module.script())
        try:
            data = pickler.dumps(Call(_arrive, main, _inherited.capture(), process, signal))
        except Exception as error:
            culprit = _culprit.in_process(process)
            raise pickle.PicklingError(
                f"cannot send {culprit} to {process.name}: {error}"
            ) from error
        borrowed.extend(pickler.borrowed)
        # As plain bytes, which the worker reads before it imports torch, so start() does not wait.
        return pickle.loads, (data,)

    with signal:
        popen = launcher(_cpython_private.Payload(process, pack))
    if not borrowed:
        arrived.close()
        return popen
    # A daemon is about to be terminated, and Windows hands over handles instead of names.
    patience = 0 if process.daemon or sys.platform == "win32" else None

    def give_back() -> None:
        # A lock is opened by name, and the name goes when the parent drops the lock or exits.
        with arrived:
            connection.wait([arrived], patience)
        borrowed.clear()

    _cpython_private.finalize(popen, give_back, _BEFORE_SEMAPHORES_AND_MANAGERS_GO)
    return popen


def _arrive(_: None, state: _inherited.State, process: BaseProcess, signal: Any) -> BaseProcess:
    _inherited.restore(state)
    # Closing is not enough if the parent forked meanwhile; it may also have stopped listening.
    with signal, contextlib.suppress(OSError):
        signal.send_bytes(b"")
    return process
