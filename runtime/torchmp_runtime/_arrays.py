"""Pickling of NumPy arrays, so that those which share memory in the sender do in the receiver."""

import ctypes
from importlib import import_module
from typing import Any

from torch import Tensor

from . import _cpython_private, _torch_private
from ._call import Call

_Layout = tuple[Any, Any, int, Any]


class Arrays:
    """The arrays of one pickle. A slice travels without the rest of its array."""

    def __init__(self) -> None:
        # By id: each array that others may be views of, and what holds its memory in the receiver.
        self._memory: dict[int, tuple[Any, Any]] = {}

    def reduce(self, array: Any) -> Any:
        root, owner = _owners(array)
        is_writable = array.flags.writeable
        if isinstance(owner, Tensor):
            whole = _torch_private.as_bytes(owner.untyped_storage())
            return _view, (whole, _layout(array, whole.data_ptr()), is_writable)
        if isinstance(owner, ctypes.Array) and _cpython_private.is_shared_ctype(owner):
            return _view, (owner, _layout(array, ctypes.addressof(owner)), is_writable)
        is_plain = root.dtype.kind in "biufcmMSUV" and not root.dtype.hasobject
        if not (is_plain and array.nbytes and (root.flags.forc or root.flags.owndata)):
            return NotImplemented
        if id(root) not in self._memory:
            if array is root and root.flags.forc and is_writable:
                self._memory[id(root)] = root, root
                return NotImplemented
            self._memory[id(root)] = root, Call(_reserve, root.nbytes)
        memory, start = self._memory[id(root)][1], root.ctypes.data
        view = memory, _layout(array, start), is_writable
        if memory is root:
            return _view, view
        part = root if array.nbytes > root.nbytes else array  # A broadcast repeats its elements.
        return _filled, (view, _layout(part, start), part.tobytes())


def _owners(array: Any) -> tuple[Any, Any]:
    """The last array that it is a view of, and the object that holds the memory of that."""
    root = owner = array
    while True:
        if isinstance(owner, type(array)):
            root, owner = owner, owner.base
        elif isinstance(owner, memoryview):
            owner = owner.obj
        elif type(owner).__name__ == "DummyArray":  # The base of what `as_strided` gives.
            owner = owner.base
        else:
            return root, owner


def _layout(array: Any, start: int) -> _Layout:
    return array.shape, array.dtype, array.ctypes.data - start if array.size else 0, array.strides


def _reserve(size: int) -> Any:
    """The pages that no view fills are never touched, and so cost no memory."""
    return import_module("numpy").empty(size, "uint8")


def _view(owner: Any, layout: _Layout, is_writable: bool) -> Any:
    shape, dtype, offset, strides = layout
    memory = owner.numpy() if isinstance(owner, Tensor) else owner
    array = import_module("numpy").ndarray(shape, dtype, memory, offset, strides)
    array.flags.writeable = is_writable
    return array


def _filled(view: tuple[Any, _Layout, bool], layout: _Layout, data: bytes) -> Any:
    part = _view(view[0], layout, True)
    part[...] = type(part)(part.shape, part.dtype, data)
    return _view(*view)
