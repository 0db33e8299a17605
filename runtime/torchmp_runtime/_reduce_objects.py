"""Pickles the objects that their own way of pickling would change or refuse."""

import copyreg
import types
from typing import Any

import torch
from torch.nn.utils import parametrize

from . import _by_value, _plain_data, _torch_private
from ._warning import warn_once

_new: Any = vars(copyreg)["__newobj__"]


def reduce(value: Any) -> Any:
    """NotImplemented if its own way will do."""
    kind = type(value)
    if issubclass(kind, torch.optim.Optimizer):
        return _reduce_optimizer(value)
    if issubclass(kind, torch.nn.Module) and parametrize.is_parametrized(value):
        return _new, (kind,), vars(value)  # Its __getstate__ only raises.
    if _is_spoilt_by_pickling(value):
        return _new, (kind,), vars(value), None, None, _fill
    if kind is types.MethodType and not _by_value.is_found_by_name(value):
        return _reduce_method(value)
    if kind is torch.finfo:
        return kind, (getattr(torch, value.dtype),)
    return NotImplemented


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
