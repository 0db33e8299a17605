"""Pickling with fork's meaning: shared memory stays shared, and everything else is copied."""

import ctypes
import pickle
import sys
import weakref
from multiprocessing.managers import BaseProxy
from multiprocessing.synchronize import SemLock
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from . import (
    _arrays,
    _by_value,
    _cpython_private,
    _cuda,
    _generators,
    _reduce_objects,
    _reduce_tensors,
    _torch_private,
)
from ._call import Call, same
from ._main_module import Replace


class Pickler(_by_value.Pickler):
    """`borrowed` collects what the sender has to keep alive until the pickle is loaded."""

    def __init__(self, replace: Replace) -> None:
        super().__init__(replace)
        self.borrowed: list[object] = []
        self.is_at_globals = False
        self._arrays = _arrays.Arrays()
        self._storages: dict[int, Call] = {}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Tensor):
            return _reduce_tensors.reduce(value, is_global=self.is_at_globals)
        if kind is UntypedStorage and value.device.type == "cpu" and not _cuda.holds(value):
            # One Call a storage, which pickle's memo turns into one storage for ties and views.
            address = _torch_private.address(value)
            if address not in self._storages:
                self._storages[address] = _torch_private.reference(value) or _copy(value)
            return same, (self._storages[address],)
        if (reduction := _reduce_objects.reduce(value)) is not NotImplemented:
            return reduction
        # A named task is pickled under fork too, with a copy of the generator.
        if self.replace is not Replace.PLACEHOLDERS and (found := _generators.by_name(value)):
            return found
        if kind is weakref.ref and value() is not None:
            return weakref.ref, (value(),)
        if kind is getattr(sys.modules.get("numpy"), "ndarray", None):
            return self._arrays.reduce(value)
        if issubclass(kind, SemLock) and _cpython_private.belongs_to_fork(value):
            raise TypeError(
                f"this {kind.__name__} comes from a fork context; "
                "make it from the context that starts the worker"
            )
        if issubclass(kind, SemLock | BaseProxy):
            self.borrowed.append(value)
        return super().reducer_override(value)


def _copy(storage: UntypedStorage) -> Call:
    memory: Any = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    memory.owner = storage
    return Call(_private_storage, pickle.PickleBuffer(memory) if len(memory) else bytearray())


def _private_storage(data: bytearray) -> UntypedStorage:
    storage = torch.empty(len(data), dtype=torch.uint8, device="cpu").untyped_storage()
    # Not copy_(): that starts OpenMP's threads, and would hang this worker's own forks.
    ctypes.memmove(storage.data_ptr(), (ctypes.c_char * len(data)).from_buffer(data), len(data))
    return storage
