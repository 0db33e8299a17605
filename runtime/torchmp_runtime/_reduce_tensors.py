"""Pickles a tensor with what torch's own reduction leaves out: its gradient, hooks and views."""

from pickle import HIGHEST_PROTOCOL
from typing import Any

import torch
from torch import Tensor

from . import _torch_private
from ._call import Reduction

_LAZY = (torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer)


def reduce(tensor: Any, *, is_global: bool) -> Reduction:
    if type(tensor) in _LAZY:  # Their own reduction drops the dtype and the device.
        return type(tensor), (tensor.requires_grad, tensor.device, tensor.dtype)
    if (base := _torch_private.leaf_behind(tensor)) is not None:
        return _view, (base, tensor.shape, tensor.stride(), tensor.storage_offset())
    # Unlike the reducer for queues, this one keeps attributes, subclasses and conjugate bits.
    rebuild, args, *rest = _torch_private.reduce_tensor(tensor, HIGHEST_PROTOCOL)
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
