"""Sends CUDA storages to other processes: by IPC where that is sound, and otherwise as copies."""

import ctypes
import functools
import itertools
import os
import pickle
import secrets
import warnings
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import reduction
from typing import Any, TypeVar, overload

import torch
from torch import Tensor, UntypedStorage

from . import _cpython_private, _cuda_policy, _tensors, _torch_private
from ._call import Reduction, same

T = TypeVar("T")
U = TypeVar("U")
Reducer = Callable[[Any], Any]


class CudaCopyWarning(UserWarning):
    """CUDA tensors went to another process as copies, so neither side sees the other's writes."""


@dataclass
class Mark:
    """What travels with a CUDA storage."""

    serial: int  # The same in every process; locks are found by it.
    writable: bool = False
    copied_because: str | None = None


marks = _torch_private.StorageTable[Mark]()


def holds(storage: UntypedStorage) -> bool:
    return storage.device.type == "cuda"


def synchronize(device: torch.device) -> None:
    torch.cuda.synchronize(device)


@functools.cache
def _serials(pid: int) -> Iterator[int]:
    # Consecutive, so that a model's locks merge; far apart for different processes.
    return itertools.count(secrets.randbits(57))


def _mark(storage: UntypedStorage) -> Mark:
    return marks.get(storage) or marks.setdefault(storage, Mark(next(_serials(os.getpid()))))


def refusal(reason: str) -> RuntimeError:
    return RuntimeError(
        f"cannot share writes to CUDA tensors that travel as copies ({reason}); "
        "keep the shared model on the CPU, or send new weights after each update"
    )


@functools.cache
def _warn_once(reason: str) -> None:
    message = f"sending copies of CUDA tensors, which will not see later writes: {reason}"
    warnings.warn(message, CudaCopyWarning, stacklevel=2)


class _Parcel:
    """One for each storage while a pickler's memo holds it, so that ties and views survive."""

    def __init__(self, storage: UntypedStorage) -> None:
        self._storage = storage

    def __reduce__(self) -> Reduction:
        storage, mark = self._storage, _mark(self._storage)
        reason = _cuda_policy.reason_to_copy()
        if reason is None:
            try:
                return _open, (_torch_private.export_cuda(storage), mark)
            except RuntimeError as error:
                reason = f"the export was refused: {error}"
        if mark.writable:
            raise refusal(reason)
        _warn_once(reason)
        mark.copied_because = reason
        # By value and not in shared memory, so that the sender is free to exit.
        host = _torch_private.as_bytes(storage).cpu()
        data = bytes((ctypes.c_char * host.numel()).from_address(host.data_ptr()))
        return _upload, (data, storage.device, mark)


_parcels = weakref.WeakValueDictionary[int, _Parcel]()


def _open(memory: Tensor, mark: Mark) -> UntypedStorage:
    storage = memory.untyped_storage()
    # Another process's copies do not concern this one, which has the memory itself.
    marks.setdefault(storage, Mark(mark.serial, mark.writable))
    _install()  # This process may pass the storage on.
    return storage


def _upload(data: bytes, device: torch.device, mark: Mark) -> UntypedStorage:
    host = torch.empty(len(data), dtype=torch.uint8, device="cpu")
    ctypes.memmove(host.data_ptr(), data, len(data))
    storage = host.to(device).untyped_storage()
    _mark(storage).copied_because = mark.copied_because
    _install()
    return storage


def _reduce_storage(stock: Reducer, storage: UntypedStorage) -> Any:
    if not holds(storage):
        return stock(storage)
    return same, (_parcels.setdefault(_torch_private.address(storage), _Parcel(storage)),)


def _reduce_tensor(stock: Reducer, tensor: Any) -> Any:
    crosses_autograd = tensor.requires_grad and not tensor.is_leaf  # Stock explains the refusal.
    if crosses_autograd or not any(map(holds, _tensors.storages([tensor]))):
        return stock(tensor)
    # This leaves the storage to the reducer above.
    return _torch_private.reduce_tensor(tensor, pickle.DEFAULT_PROTOCOL)


def with_policy(reducers: dict[type, Reducer]) -> dict[type, Reducer]:
    """`reducers`, with CUDA memory taken out of the hands of torch's own."""
    wrappers: dict[type, Callable[[Reducer, Any], Any]] = {
        Tensor: _reduce_tensor,
        torch.nn.Parameter: _reduce_tensor,
        UntypedStorage: _reduce_storage,
    }
    return reducers | {
        kind: functools.partial(wrapper, reducers[kind])
        for kind, wrapper in wrappers.items()
        if getattr(reducers[kind], "func", None) is not wrapper
    }


@functools.cache
def _install() -> None:
    for kind, reducer in with_policy(_cpython_private.reducers()).items():
        reduction.register(kind, reducer)


@overload
def share_cuda(value: T, /, *, writable: bool = False) -> T: ...
@overload
def share_cuda(first: T, second: U, /, *, writable: bool = False) -> tuple[T, U]: ...
@overload
def share_cuda(*values: Any, writable: bool = False) -> tuple[Any, ...]: ...
def share_cuda(*values: Any, writable: bool = False) -> Any:
    """Make the CUDA tensors in `values` safe to send to another process, and lockable there.

    Returns the very objects: one value for one argument, a tuple for several. Where CUDA IPC is
    unsound they will travel as copies, with a `CudaCopyWarning`; `writable=True` raises
    RuntimeError instead.
    """
    found = [storage for storage in _tensors.storages(_tensors.find(values)) if holds(storage)]
    if found:
        _torch_private.require_api()
        reason = _cuda_policy.reason_to_copy()
        # Now, because a queue pickles in a thread that can only print its errors.
        if reason and writable:
            raise refusal(reason)
    for storage in found:
        _mark(storage).writable |= writable
    if found or any(isinstance(value, Iterator) for value in values):  # It may yield some later.
        _install()
    return values[0] if len(values) == 1 else values
