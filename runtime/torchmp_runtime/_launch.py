"""What a parent sends to a new worker, and what the worker does with it before `run`."""

import contextlib
import io
import multiprocessing
import operator
import pickle
import sys
from collections.abc import Callable
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from typing import Any

from . import (
    _channels,
    _cpython_private,
    _culprit,
    _globals,
    _inherited,
    _main_module,
    _output,
    _snapshot,
)
from ._call import Call, Reduction

_BEFORE_SEMAPHORES_AND_MANAGERS_GO = 20


def start(
    process: BaseProcess,
    launcher: Callable[[_cpython_private.Payload], Any],
    first: Call | None = None,
) -> Any:
    """Start `process` and return its Popen. The worker calls `first` before all else."""
    _cpython_private.wrap_executor_tasks(process, _channels.Message)
    arrived, signal = multiprocessing.Pipe(duplex=False)
    borrowed: list[object] = []
    settings = _inherited.capture()

    def pack() -> Reduction:
        pickler = _snapshot.Pickler(_main_module.Replace.ALL)
        # Arguments load in order, so __main__ is there before anything is looked up in it.
        main = Call(_main_module.import_again, _main_module.script())
        try:
            data = pickler.dumps((first, main, process, settings, _output.capture(), signal))
        except Exception as error:
            culprit = _culprit.in_process(process)
            raise pickle.PicklingError(
                f"cannot send {culprit} to {process.name}: {error}"
            ) from error
        data = _globals.append(pickler) or data
        borrowed.extend(pickler.borrowed)
        # The worker reads the bytes before `_arrive` makes it import torch, so start() is quick.
        return operator.getitem, ((data, Call(_arrive, data)), 1)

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


def _arrive(data: bytes) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    _, _, process, settings, output, signal = unpickler.load()
    _globals.restore(unpickler)
    # Last, since importing the script and unpickling both change these.
    _output.restore(output)
    _inherited.restore(settings)
    # Closing is not enough if the parent forked meanwhile; it may also have stopped listening.
    with signal, contextlib.suppress(OSError):
        signal.send_bytes(b"")
    return process
