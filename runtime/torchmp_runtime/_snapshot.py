"""Pickling with fork's meaning: shared memory stays shared, and everything else is copied."""

import copyreg
import ctypes
import pickle
import sys
import weakref
from multiprocessing.managers import BaseProxy
from multiprocessing.synchronize import SemLock
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.nn.utils import parametrize

from . import _arrays, _by_value, _cpython_private, _cuda, _generators, _torch_private
from ._call import Call, Reduction, same
from ._main_module import Replace

_new: Any = vars(copyreg)["__newobj__"]


class Pickler(_by_value.Pickler):
    """`borrowed` collects what the sender has to keep alive until the pickle is loaded."""

    def __init__(self, replace: Replace) -> None:
        super().__init__(replace)
        self.borrowed: list[object] = []
        self._arrays = _arrays.Arrays()
        self._storages: dict[int, Call] = {}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Tensor):
            return _reduce_tensor(value)
        if kind is UntypedStorage and value.device.type == "cpu" and not _cuda.holds(value):
            # One Call a storage, which pickle's memo turns into one storage for ties and views.
            address = _torch_private.address(value)
            if address not in self._storages:
                self._storages[address] = _torch_private.reference(value) or _copy(value)
            return same, (self._storages[address],)
        if issubclass(kind, torch.optim.Optimizer):
            return _reduce_optimizer(value)
        if issubclass(kind, torch.nn.Module) and parametrize.is_parametrized(value):
            return _new, (kind,), vars(value)  # Its __getstate__ only raises.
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


def _reduce_tensor(tensor: Any) -> Reduction:
    # Unlike the reducer for queues, this one keeps attributes, subclasses and conjugate bits.
    rebuild, args, *rest = _torch_private.reduce_tensor(tensor, pickle.HIGHEST_PROTOCOL)
    if rest:
        return (rebuild, args, *rest)
    if tensor.is_leaf:
        extras = (type(tensor), tensor.grad, _torch_private.gradient_hooks(tensor))
    else:
        extras = (type(tensor), None, {"register_hook": [_refuse_backward]})
    return rebuild, args, extras, None, None, _restore_tensor


def _restore_tensor(tensor: Tensor, extras: tuple[type, Tensor | None, dict[str, Any]]) -> None:
    kind, grad, hooks = extras
    if type(tensor) is torch.nn.Parameter and issubclass(kind, torch.nn.Parameter):
        tensor.__class__ = kind
    if grad is not None:
        tensor.grad = grad
    if tensor.requires_grad:
        for method, functions in hooks.items():
            for function in functions:
                getattr(tensor, method)(function)


def _refuse_backward(_: Tensor) -> None:
    raise RuntimeError(
        "backward reached a tensor that the parent process computed, and its graph stayed there; "
        "compute it in the worker, or detach() it"
    )


def _reduce_optimizer(optimizer: Any) -> Any:
    # The stock __getstate__ drops hooks and every attribute that a subclass adds.
    kind, stock = type(optimizer), torch.optim.Optimizer
    methods = ("__getstate__", "__reduce__", "__reduce_ex__")
    if any(getattr(kind, name) is not getattr(stock, name) for name in methods):
        return NotImplemented
    state = dict(vars(optimizer))
    if not _by_value.AVAILABLE:
        state.pop("step", None)  # A scheduler's closure, which only watches the order of calls.
    return _new_optimizer, (kind,), state


def _new_optimizer(kind: Any) -> Any:
    # This wraps the class's `step` to run the hooks. A scheduler's closure in the state names that
    # `step`, and would otherwise get the bare one.
    made = _new(kind)
    torch.optim.Optimizer.__setstate__(made, {"defaults": {}})
    vars(made).clear()
    return made
