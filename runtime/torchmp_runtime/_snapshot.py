"""Pickling with fork's meaning: shared memory stays shared, and everything else is copied."""

import copyreg
import ctypes
import pickle
import sys
import types
import weakref
from multiprocessing.managers import BaseProxy
from multiprocessing.synchronize import SemLock
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.nn.utils import parametrize

from . import _arrays, _by_value, _cpython_private, _cuda, _generators, _plain_data, _torch_private
from ._call import Call, Reduction, same
from ._main_module import Replace
from ._warning import warn_once

_new: Any = vars(copyreg)["__newobj__"]
_LAZY = (torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer)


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
            return _reduce_tensor(value, is_global=self.replace is Replace.LOANS)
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
        if _is_spoilt_by_pickling(value):
            return _new, (kind,), vars(value), None, None, _fill
        # A named task is pickled under fork too, with a copy of the generator.
        if self.replace is not Replace.PLACEHOLDERS and (found := _generators.by_name(value)):
            return found
        if kind is types.MethodType and not _by_value.is_found_by_name(value):
            return _reduce_method(value)
        if kind is torch.finfo:
            return kind, (getattr(torch, value.dtype),)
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


def _reduce_tensor(tensor: Any, *, is_global: bool) -> Reduction:
    if type(tensor) in _LAZY:  # Their own reduction drops the dtype and the device.
        return type(tensor), (tensor.requires_grad, tensor.device, tensor.dtype)
    if (base := _torch_private.leaf_behind(tensor)) is not None:
        return _view, (base, tensor.shape, tensor.stride(), tensor.storage_offset())
    # Unlike the reducer for queues, this one keeps attributes, subclasses and conjugate bits.
    rebuild, args, *rest = _torch_private.reduce_tensor(tensor, pickle.HIGHEST_PROTOCOL)
    if rest:
        return (rebuild, args, *rest)
    if not tensor.is_leaf:
        return rebuild, args, is_global, None, None, _mark_lost_graph
    attributes = _torch_private.gradient_settings(tensor)
    if tensor.layout == torch.sparse_coo:
        attributes["requires_grad"] = tensor.requires_grad
    if tensor.grad is not None:
        attributes["grad"] = tensor.grad
    return rebuild, args, (type(tensor), attributes), None, None, _restore_leaf


def _restore_leaf(tensor: Any, extras: tuple[type, dict[str, Any]]) -> None:
    kind, attributes = extras
    if type(tensor) is torch.nn.Parameter and issubclass(kind, torch.nn.Parameter):
        tensor.__class__ = kind
    for name, value in attributes.items():
        setattr(tensor, name, value)


def _mark_lost_graph(tensor: Any, is_global: bool) -> None:
    """An argument arrives as a leaf, which can be copied. A global has to take updates in place."""
    if is_global and tensor.is_leaf and tensor.layout == torch.strided:
        with torch.enable_grad():
            _lose_graph(tensor.requires_grad_(False), torch.empty(0, requires_grad=True))
    elif tensor.requires_grad:
        tensor.register_hook(_refuse_backward)


def _view(base: Tensor, *layout: Any) -> Tensor:
    with torch.enable_grad():
        return base.as_strided(*layout)


def _refuse_backward(*_: Any) -> None:
    raise RuntimeError(
        "backward reached a tensor that the parent process computed, and its graph stayed there; "
        "compute it in the worker, or detach() it"
    )


class _LostGraph(torch.autograd.Function):
    """Makes a tensor, in place, no leaf again."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, _: Tensor) -> Tensor:
        ctx.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> None:
        _refuse_backward()


_lose_graph: Any = _LostGraph.apply


def _reduce_method(method: Any) -> Any:
    function, owner = method.__func__, method.__self__
    has_namesake = hasattr(owner, getattr(method, "__name__", ""))
    if has_namesake and not _plain_data.survey(function, is_in_model=True).is_plain:
        warn_once(
            f"a worker has the `{method.__name__}` of {type(owner).__name__}, without its patch"
        )
        return NotImplemented
    return _bind, (function, owner)


def _bind(function: Any, owner: Any) -> types.MethodType:
    return types.MethodType(function, owner)


def _reduce_optimizer(optimizer: Any) -> Any:
    # The stock __getstate__ drops hooks and every attribute that a subclass adds.
    kind = type(optimizer)
    if not _inherits(kind, torch.optim.Optimizer, ("__getstate__", "__reduce__", "__reduce_ex__")):
        return NotImplemented
    state = dict(vars(optimizer))
    if not _by_value.AVAILABLE:
        state.pop("step", None)  # A scheduler's closure, which only watches the order of calls.
    hooked = _torch_private.classes_that_run_hooks(optimizer)
    return _new_optimizer, (kind, hooked), state, None, None, _fill


def _new_optimizer(kind: type, hooked: list[type]) -> Any:
    # Before the state, in which a scheduler's closure names the `step` of the class.
    for each in hooked:
        _torch_private.run_hooks_in(each)
    return _new(kind)


def _is_spoilt_by_pickling(value: Any) -> bool:
    """A decoder layer would get ReLU for an activation module, and an inverse lose its original."""
    kind, transform = type(value), torch.distributions.Transform
    methods = ("__getstate__", "__setstate__", "__reduce_ex__")
    if issubclass(kind, transform):
        original = type(vars(value).get("_inv"))
        return issubclass(original, transform) and _inherits(original, transform, methods)
    decoder = torch.nn.TransformerDecoderLayer
    return issubclass(kind, decoder) and _inherits(kind, decoder, methods)


def _inherits(kind: type, stock: type, methods: tuple[str, ...]) -> bool:
    return all(getattr(kind, name, None) is getattr(stock, name, None) for name in methods)


def _fill(made: Any, state: dict[str, Any]) -> None:
    # A fork calls no `__setstate__`. An optimizer's fails on a wrapper that has no `defaults`.
    vars(made).update(state)
