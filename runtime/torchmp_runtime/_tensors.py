"""Finds the storages inside models, optimizers, containers and plain objects."""

import enum
import gc
import sys
import types
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.nn import UninitializedBuffer, UninitializedParameter

from . import _torch_private

# These lead to the whole program, or to data in transit, and never to their owner's tensors.
_OPAQUE_TYPES = (
    *(type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.CodeType),
    *(types.FrameType, BaseException, enum.Enum, str, bytes, int, float, types.NoneType),
)
_OPAQUE_MODULES = (
    *("asyncio.", "concurrent.", "logging.", "multiprocessing.", "queue.", "threading."),
    *("torch._", "torch.fx."),
)
_SPECIAL_TYPES = (Tensor, types.GeneratorType, torch.jit.ScriptModule, torch.optim.Optimizer)


class _Kind(enum.Enum):
    OPAQUE = enum.auto()
    TENSOR = enum.auto()
    CONTAINER = enum.auto()
    HOLDER = enum.auto()
    SPECIAL = enum.auto()


def _is_array(kind: type) -> bool:
    return issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ()))


class _Kinds(dict[type, _Kind]):
    def __missing__(self, kind: type) -> _Kind:
        if len(self) > 4096:  # Some programs make classes without end.
            self.clear()
        if kind in (Tensor, torch.nn.Parameter):
            found = _Kind.TENSOR
        elif kind in (dict, OrderedDict, list, tuple, set):
            found = _Kind.CONTAINER
        elif issubclass(kind, _SPECIAL_TYPES) or _is_array(kind):
            found = _Kind.SPECIAL
        elif issubclass(kind, torch.nn.Module):
            found = _Kind.HOLDER
        elif issubclass(kind, _OPAQUE_TYPES) or f"{kind.__module__}.".startswith(_OPAQUE_MODULES):
            found = _Kind.OPAQUE
        else:
            found = _Kind.HOLDER
        self[kind] = found
        return found


_kinds = _Kinds()


def find(root: object) -> list[Tensor]:
    """The tensors that `root` holds, at any depth, except for an optimizer's private state.

    It asks the garbage collector what an object holds. That runs none of the object's code, so no
    iterator advances and no property fires, and another thread cannot resize a dict under it.
    """
    # This loop is most of what a lock costs, hence the local names.
    kinds, opaque, tensor = _kinds, _Kind.OPAQUE, _Kind.TENSOR
    container, special = _Kind.CONTAINER, _Kind.SPECIAL
    tensors: list[Tensor] = []
    seen: dict[int, object] = {}
    level: list[Any] = [root]
    while level:
        holders = []
        for value in level:
            kind = kinds[type(value)]
            if kind is opaque or (kind is container and not value):
                continue
            if kind is tensor:
                tensors.append(value)
            elif id(value) not in seen:
                seen[id(value)] = value
                if kind is special and isinstance(value, Tensor):
                    tensors.append(value)
                holders.append(_contents(value) if kind is special else value)
        level = gc.get_referents(*holders)
    return tensors


def _contents(value: Any) -> list[Any]:
    if isinstance(value, Tensor):  # A wrapper subclass keeps its data in attributes.
        return list(vars(value).values())
    if _is_array(type(value)):  # What `tensor.numpy()` gives is a view of the tensor.
        return [value.base]
    if isinstance(value, types.GeneratorType):  # model.parameters() holds its model as `self`.
        frame = value.gi_frame
        return list(frame.f_locals.values()) if frame else []
    if isinstance(value, torch.optim.Optimizer):
        # Its state is most of its tensors, and is shared from the first entry on or not at all.
        attributes = dict(vars(value))
        state = attributes.get("state")
        if isinstance(state, dict):
            sample = find(next(filter(None, list(state.values())), None))
            if not any(map(UntypedStorage.is_shared, storages(sample))):
                del attributes["state"]
        return list(attributes.values())
    return [*value.parameters(), *value.buffers()]  # TorchScript keeps them in C++.


def storages(tensors: list[Tensor]) -> list[UntypedStorage]:
    try:
        return list(map(Tensor.untyped_storage, tensors))
    except (RuntimeError, ValueError):
        return [storage for tensor in tensors for storage in _storages_of(tensor)]


def _storages_of(tensor: Tensor) -> list[UntypedStorage]:
    tensor = _torch_private.unwrapped(tensor)
    if isinstance(tensor, UninitializedParameter | UninitializedBuffer) or tensor.is_mkldnn:
        return []
    return [part.untyped_storage() for part in _torch_private.sparse_parts(tensor) or [tensor]]
