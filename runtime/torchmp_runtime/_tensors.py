"""Finds the storages inside models, optimizers, containers and plain objects."""

import enum
import gc
import types
from typing import Any

import torch
from torch import Tensor, UntypedStorage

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


class _Kind(enum.Enum):
    OPAQUE = enum.auto()
    TENSOR = enum.auto()
    HOLDER = enum.auto()
    SPECIAL = enum.auto()


class _Kinds(dict[type, _Kind]):
    def __missing__(self, kind: type) -> _Kind:
        if len(self) > 4096:  # Some programs make classes without end.
            self.clear()
        if kind in (Tensor, torch.nn.Parameter):
            found = _Kind.TENSOR
        elif issubclass(kind, Tensor | types.GeneratorType | torch.jit.ScriptModule):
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
    """Every tensor that `root` holds, at any depth and perhaps more than once.

    It asks the garbage collector what an object holds. That runs none of the object's code, so no
    iterator advances and no property fires, and another thread cannot resize a dict under it.
    """
    kinds, opaque, tensor, holder = _kinds, _Kind.OPAQUE, _Kind.TENSOR, _Kind.HOLDER
    tensors: list[Tensor] = []
    seen: dict[int, object] = {}
    level: list[Any] = [root]
    while level:
        holders = []
        for value in level:
            kind = kinds[type(value)]
            if kind is tensor:
                tensors.append(value)
            elif kind is not opaque and id(value) not in seen:
                seen[id(value)] = value
                if kind is not holder and isinstance(value, Tensor):
                    tensors.append(value)
                holders.append(value if kind is holder else _contents(value))
        level = gc.get_referents(*holders)
    return tensors


def _contents(value: Any) -> list[Any]:
    if isinstance(value, Tensor):  # A wrapper subclass keeps its data in attributes.
        return list(vars(value).values())
    if isinstance(value, types.GeneratorType):  # model.parameters() holds its model as `self`.
        frame = value.gi_frame
        return list(frame.f_locals.values()) if frame else []
    return [*value.parameters(), *value.buffers()]  # TorchScript keeps them in C++.


def storages(tensors: list[Tensor]) -> list[UntypedStorage]:
    try:
        return list(map(Tensor.untyped_storage, tensors))
    except (RuntimeError, ValueError):
        return [storage for tensor in tensors for storage in _storages_of(tensor)]


def _storages_of(tensor: Tensor) -> list[UntypedStorage]:
    if isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin) or tensor.is_mkldnn:
        return []
    return [part.untyped_storage() for part in _torch_private.sparse_parts(tensor) or [tensor]]
