"""Decides whether a value is plain data: made only of kinds that pickling copies faithfully."""

import collections
import functools
import gc
import logging
import sys
import types
import weakref
from dataclasses import dataclass, field
from multiprocessing.connection import _ConnectionBase
from multiprocessing.synchronize import SemLock
from typing import Any

import torch
from torch.nn.utils import parametrize
from torch.utils.hooks import RemovableHandle

from . import _by_value, _cpython_private, _generators, _main_module, _program, _torch_private

LIMIT = 128 << 20
# Walking and pickling each of these takes about as long as sending so many bytes.
_REFERENCE, _OBJECT, _STORAGE = 64, 1024, 16384

_SCALARS = frozenset({types.NoneType, bool, int, float, complex, range, types.EllipsisType})
# Matched by name, so that nothing is imported for their sake.
_CONSTANTS = frozenset(
    """enum.Enum pathlib.PurePath re.Pattern decimal.Decimal fractions.Fraction datetime.date
    datetime.timedelta logging.Logger torch.dtype torch.device torch.Size numpy.generic numpy.dtype
    numpy.ufunc torch.memory_format torch.layout multiprocessing.SpawnContext""".split()
)
_GENERATORS = frozenset(
    """random.Random numpy.Generator numpy.RandomState numpy.SeedSequence torch.Generator
    itertools.count""".split()
)
_CONTAINERS = frozenset(
    """builtins.object builtins.tuple builtins.list builtins.dict builtins.set builtins.frozenset
    builtins.cell builtins.slice builtins.list_iterator builtins.tuple_iterator
    builtins.range_iterator collections.OrderedDict collections.defaultdict collections.deque
    collections.Counter types.SimpleNamespace argparse.Namespace argparse._AttributeHolder
    functools.partial operator.itemgetter operator.attrgetter abc.ABC typing.Generic""".split()
)
_TORCH_CONTAINERS = ("torch.nn.", "torch.optim.", "torch.utils.data.", "torch.distributions.")
_TYPES = ("typing", "types")
_SCHEDULERS = "torch.optim.lr_scheduler"
_TENSORS = (torch.Tensor, torch.nn.Parameter)
_PRIMITIVES = tuple(f"multiprocessing.{each}" for each in ("synchronize", "queues", "sharedctypes"))
_HOOKS = frozenset(
    """__reduce__ __reduce_ex__ __getstate__ __setstate__ __getattr__ __getattribute__ __del__
    __new__""".split()
)
# These lead to the whole program, or keep a value without ever changing it.
_DEAD_ENDS = frozenset("builtins.frame builtins.module argparse.ArgumentParser".split())


@dataclass
class Survey:
    is_plain: bool = True
    has_model: bool = False  # Or an optimizer, among what it holds.
    has_closure: bool = False
    has_graph: bool = False  # Whether a tensor would arrive without the graph that it has here.
    is_complete: bool = True  # Walking stops where its own cost passes LIMIT.
    size: int = 0
    history: int = 0  # It grows with each tensor that is added, and each write to one.
    mutable: set[int] = field(default_factory=set)  # The ids of the parts that could change.
    held: set[int] = field(default_factory=set)  # Those that it does not just look up as globals.


def survey(root: object, *, is_in_model: bool = False) -> Survey:
    found, cost = Survey(has_model=is_in_model), 0
    pending: list[Any] = [root]
    seen: dict[int, object] = {}
    looked_up: list[Any] = []  # By its functions. These wait until all that it holds is seen.
    is_held = True
    while (pending or looked_up) and cost <= LIMIT:
        is_held &= bool(pending)
        value = (pending or looked_up).pop()
        kind = type(value)
        if kind in _SCALARS or id(value) in seen:
            continue
        if kind is str or kind is bytes:
            found.size += len(value)
            continue
        seen[id(value)] = value
        if _is_constant(value):
            continue
        if kind not in (tuple, frozenset) and not _by_value.is_definition(value):
            found.mutable.add(id(value))
            if is_held:
                found.held.add(id(value))
        _note(found, value, is_own=is_held and type(root) is not types.FunctionType)
        parts = _parts(value)
        if parts is None:
            found.is_plain, parts = False, _held_by(value)
        elif kind is types.FunctionType:
            looked_up += _globals_of(value)
        found.size += _bytes_of(value)
        cost += _REFERENCE * len(parts) + (_STORAGE if kind is torch.UntypedStorage else _OBJECT)
        pending += parts
    found.is_plain &= not _is_better_imported(root, found)
    found.size, found.is_complete = found.size + cost, not (pending or looked_up)
    return found


def _note(found: Survey, part: Any, *, is_own: bool) -> None:
    """What a function caches or looks up is not its own."""
    kind = type(part)
    if issubclass(kind, torch.nn.Module | torch.optim.Optimizer):
        found.has_model |= is_own
    elif kind is types.FunctionType and part.__closure__:
        found.has_closure |= _by_value.home_of(part) != _SCHEDULERS
    elif kind in _TENSORS and part.device.type == "cpu":
        found.history += 1 + _torch_private.writes_to(part) if is_own else 0
        found.has_graph |= _loses_graph(part)


def _is_better_imported(root: object, found: Survey) -> bool:
    """Some parts are carried only so that the model or object around them is not lost."""
    if found.has_model:
        return False
    # A closure may remember a set-up that the worker has yet to do. A cache with a graph can be
    # filled again, and the import's error has its traceback.
    is_lossy = found.has_graph or issubclass(type(root), Exception)
    return found.has_closure or (is_lossy and not _program.is_own(type(root).__module__))


@functools.lru_cache(maxsize=4096)
def _names(kind: type) -> list[str]:
    return [f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__]


def _is_constant(value: Any) -> bool:
    kind: Any = type(value)
    if issubclass(kind, types.ModuleType):
        return sys.modules.get(value.__name__) is value
    if kind in (types.MethodDescriptorType, torch.finfo):
        return True
    if kind is types.BuiltinFunctionType:
        return value.__self__ is None or isinstance(value.__self__, types.ModuleType)
    if _by_value.is_definition(value):
        return not _by_value.is_unimportable(value)
    if issubclass(kind, logging.Logger):
        return logging.root.manager.loggerDict.get(value.name, logging.root) is value
    return not _CONSTANTS.isdisjoint(_names(kind)) and not _by_value.is_unimportable(kind)


def _bytes_of(value: Any) -> int:
    kind: Any = type(value)
    if kind is bytearray:
        return len(value)
    if kind is torch.UntypedStorage:
        return 0 if value.is_shared() else int(value.nbytes())
    is_array = _names(kind)[0] == "numpy.ndarray"
    return int(value.nbytes) if is_array and type(value.base) is not kind else 0


def _parts(value: Any) -> list[Any] | None:
    """What a copy of `value` would be made from, or None if it might differ from `value`."""
    kind: Any = type(value)
    name = _names(kind)[0]
    if _is_container(kind):
        slots = vars(kind).get("__slots__", ()) if _takes_fields(kind) else ()
        is_whole = all(hasattr(value, each) for each in slots if not each.startswith("__"))
        return gc.get_referents(value) if is_whole else None
    if kind in _TENSORS:
        return _parts_of_tensor(value)
    if kind in (torch.UntypedStorage, bytearray):
        return []
    if name == "numpy.ndarray":
        base = value.base.obj if type(value.base) is memoryview else value.base
        if value.dtype.kind == "O" and value.size * _REFERENCE <= LIMIT:
            return [base, *value.flat]
        return None if value.dtype.hasobject else [base]
    if kind is RemovableHandle:
        return _torch_private.hook_tables(value)
    if issubclass(kind, Exception) and kind.__module__ == "builtins":
        return (
            None if value.__cause__ or issubclass(kind, UnicodeError) else [value.args, vars(value)]
        )
    if _is_record(kind):
        return list(value)
    if name in _GENERATORS:
        return None if _is_a_librarys(value) else []
    if kind is weakref.ref:
        return None if value() is None else [value()]
    if kind is types.MethodType:
        is_named = _by_value.is_found_by_name(value)
        return [value.__self__] if is_named else [value.__self__, value.__func__]
    if issubclass(kind, type) and value.__module__ == parametrize.__name__:
        return [*value.__bases__] if _by_value.AVAILABLE else None  # It is made for one layer.
    if kind is types.FunctionType:
        return _parts_of_function(value)
    if _cpython_private.is_shared_ctype(value):
        return []
    if any(base.__module__ in _PRIMITIVES for base in kind.__mro__):
        return _parts_of_primitive(value)
    return None


def _parts_of_tensor(tensor: Any) -> list[Any] | None:
    if tensor.device.type != "cpu":
        return None
    if (base := _torch_private.leaf_behind(tensor)) is not None:
        return [base]
    is_dense = tensor.layout == torch.strided
    dense = [tensor] if is_dense else _torch_private.sparse_parts(tensor)
    storages = [each.untyped_storage() for each in dense]
    held = [tensor.grad, *gc.get_referents(tensor)] if tensor.is_leaf else [vars(tensor)]
    return [*storages, *held] if storages else None


def _loses_graph(tensor: Any) -> bool:
    return not tensor.is_leaf and _torch_private.leaf_behind(tensor) is None


@functools.lru_cache(maxsize=4096)
def _is_container(kind: type) -> bool:
    for base, name in zip(kind.__mro__, _names(kind), strict=True):
        if base is torch.distributions.constraints.Constraint:  # They are compared by identity.
            return False
        if name in _CONTAINERS or str(base.__module__).startswith(_TORCH_CONTAINERS):
            continue
        is_named_tuple = "_fields" in vars(base)
        generated = {"__getstate__", "__setstate__"} if _takes_fields(kind) else set()
        if not is_named_tuple and not (_HOOKS - generated).isdisjoint(vars(base)):
            return False
        if issubclass(base, list | dict | set | collections.deque):  # Pickling calls its methods.
            return False
        if not (_program.is_own(base.__module__) or issubclass(base, torch.nn.Module)):
            return False
    return kind is not object  # A bare object is only its identity.


@functools.lru_cache(maxsize=4096)
def _takes_fields(kind: type) -> bool:
    """Whether dataclasses or attrs have written its pickling, for this very class."""
    methods = map(vars(kind).get, ("__getstate__", "__setstate__"))
    homes = (getattr(each, "__globals__", {}).get("__name__") for each in methods)
    return all(each in ("dataclasses", "attr._make") for each in homes)


def _is_record(kind: type) -> bool:
    """A library's named tuple, as `torch.topk` and `time.localtime` give."""
    is_named = kind.__bases__ == (tuple,) and not {"_fields", "n_fields"}.isdisjoint(vars(kind))
    # `sys.version_info` has its class's name, and cannot be made again.
    home = sys.modules.get(kind.__module__)
    return is_named and getattr(home, kind.__name__, None) is kind


def _is_a_librarys(generator: Any) -> bool:
    if _generators.by_name(generator):
        return True
    return isinstance(generator, torch.Generator) and generator.device.type != "cpu"


def _parts_of_function(function: types.FunctionType) -> list[Any] | None:
    home = _by_value.home_of(function) or ""
    if not _by_value.AVAILABLE or not (_program.is_own(home) or home == _SCHEDULERS):
        return None
    annotations = function.__annotations__.values()
    return [*captured_by(function), *(e for e in annotations if type(e).__module__ not in _TYPES)]


def _globals_of(function: types.FunctionType) -> list[Any]:
    """Those of the script's that go along with it."""
    is_scripts = _by_value.home_of(function) == "__main__"
    used = _main_module.used_globals(function.__code__) if is_scripts else ()
    return [*map(function.__globals__.get, used)]


def _parts_of_primitive(primitive: Any) -> list[Any] | None:
    if isinstance(primitive, SemLock):
        return None if _cpython_private.belongs_to_fork(primitive) else []
    parts = list(getattr(primitive, "__dict__", {}).values())
    if any(isinstance(part, _ConnectionBase) and part.closed for part in parts):
        return None
    return [part for part in parts if type(part).__module__ in _PRIMITIVES]


def captured_by(function: types.FunctionType) -> list[Any]:
    cells = function.__closure__ or ()
    return [function.__defaults__, function.__kwdefaults__, *vars(function).values(), *cells]


def _held_by(value: Any) -> list[Any]:
    if type(value) is types.FunctionType:
        return captured_by(value)
    kind: Any = type(value)
    is_dead_end = issubclass(kind, type) or not _DEAD_ENDS.isdisjoint(_names(kind))
    return [] if is_dead_end else gc.get_referents(value)
