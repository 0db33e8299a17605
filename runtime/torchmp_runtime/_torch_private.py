"""Every use of torch's private API."""

import inspect
import os
import sys
import types
from multiprocessing import reduction
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing import reductions

from ._call import Call

T = TypeVar("T")

_reductions: Any = reductions
_REBUILD_NEWER: Any = getattr(torch._utils, "_rebuild_tensor_v3", object())
_STORAGE_API = ("_cdata", "_get_shared_fd", "_share_filename_cpu_", "_weak_ref")
_REDUCTIONS_API = ("StorageWeakRef", "shared_cache")


def require_api() -> None:
    """Raise unless shared storages can be told apart."""
    missing = [name for name in _STORAGE_API if not hasattr(UntypedStorage, name)]
    missing += [name for name in _REDUCTIONS_API if not hasattr(reductions, name)]
    if missing:
        raise RuntimeError(
            f"cannot identify shared memory: torch {torch.__version__} has no {', '.join(missing)}"
        )


def address(storage: UntypedStorage) -> int:
    """Equal for all Python wrappers of one storage; older torch makes a new one each time."""
    return int(storage._cdata)


class StorageTable(Generic[T]):
    """A value for each storage, which does not keep the storage's memory alive."""

    def __init__(self) -> None:
        # The weak reference also stops the address from being reused while the entry exists.
        self._entries: dict[int, tuple[Any, T]] = {}
        self._limit = 128

    def get(self, storage: UntypedStorage) -> T | None:
        entry = self._entries.get(storage._cdata)
        return None if entry is None else entry[1]

    def setdefault(self, storage: UntypedStorage, value: T) -> T:
        if len(self._entries) > self._limit:
            for key, entry in self._entries.copy().items():
                if entry[0].expired():
                    self._entries.pop(key, None)
            self._limit = 2 * len(self._entries) + 128
        weak = _reductions.StorageWeakRef(storage)
        return self._entries.setdefault(storage._cdata, (weak, value))[1]


def segment(storage: Any) -> int | bytes | str | None:
    """What backs a CPU storage: a descriptor, a shm name, a mapped file's path, or nothing."""
    # Every accelerator's storage calls itself shared, and so can an empty one.
    if storage.device.type != "cpu" or not storage.is_shared() or storage.nbytes() == 0:
        return None
    try:
        descriptor: int = storage._get_shared_fd()
    except RuntimeError as error:
        if "unsupported" not in str(error):  # Windows says that of every mapped file.
            # Only now is this safe: it relocates a storage that is shared in any other way.
            name: bytes = storage._share_filename_cpu_()[1]
            return name
    else:
        if descriptor >= 0:
            return descriptor
    if not hasattr(storage, "filename"):
        raise RuntimeError(f"torch {torch.__version__} does not tell which file a tensor maps")
    path: str | None = storage.filename
    return path


def reference(storage: Any) -> Call | None:
    """Send a shared CPU storage the way it is shared already, whatever the strategy is now."""
    backing, size = segment(storage), storage.nbytes()
    if backing is None:
        return None
    if isinstance(backing, str):
        return Call(_map_file, os.path.abspath(backing), size)
    weak = _reductions.StorageWeakRef(storage)
    if isinstance(backing, int):
        _reductions.shared_cache[_reductions.fd_id(backing)] = weak
        return Call(_reductions.rebuild_storage_fd, UntypedStorage, reduction.DupFd(backing), size)
    _reductions.shared_cache[backing] = weak
    storage._shared_incref()
    names = storage._share_filename_cpu_()
    return Call(_reductions.rebuild_storage_filename, UntypedStorage, *names)


def _map_file(path: str, size: int) -> UntypedStorage:
    return torch.from_file(path, shared=True, size=size, dtype=torch.uint8).untyped_storage()


def reduce_tensor(tensor: Any, protocol: int) -> Any:
    """Torch's own reduction, which for `uint16` and other newer dtypes only `torch.load` reads."""
    rebuild, args, *rest = tensor.__reduce_ex__(protocol)
    if args and args[0] is _REBUILD_NEWER:  # A subclass, or a tensor with attributes.
        args = _rebuild_newer, *args[1:]
    return _rebuild_newer if rebuild is _REBUILD_NEWER else rebuild, args, *rest


def _rebuild_newer(storage: UntypedStorage, *args: Any) -> Any:
    return _REBUILD_NEWER(types.SimpleNamespace(_untyped_storage=storage), *args)


def as_bytes(storage: UntypedStorage) -> Tensor:
    """A flat uint8 tensor over a whole storage."""
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def export_cuda(storage: UntypedStorage) -> Call:
    """An IPC handle that unpickles as `as_bytes(storage)`; RuntimeError if CUDA refuses."""
    rebuild, args = _reductions.reduce_tensor(as_bytes(storage))
    return Call(rebuild, *args)


def exchanged() -> set[int]:
    """The addresses of storages that torch's own reducers have sent or received here."""
    return {weak.cdata for weak in list(_reductions.shared_cache.values())}


def sparse_parts(tensor: Tensor) -> list[Tensor]:
    """The dense tensors that hold a sparse one; none for other layouts."""
    if tensor.layout == torch.sparse_coo:
        return [tensor._indices(), tensor._values()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    return []


def unwrapped(tensor: Tensor) -> Tensor:
    """The tensor behind one that `vmap` or `torch.func.grad` passes to a function."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor


def gradient_settings(leaf: Tensor) -> dict[str, Any]:
    """What pickling drops, by attribute. The tables of hooks are those that handles refer to."""
    names = ("_backward_hooks", "_post_accumulate_grad_hooks")
    found = {name: hooks for name in names if (hooks := getattr(leaf, name, None))}
    if (dtype := getattr(leaf, "grad_dtype", leaf.dtype)) != leaf.dtype:
        found["grad_dtype"] = dtype
    return found


def leaf_behind(view: Tensor) -> Tensor | None:
    """The parameter of which it is only another layout, as `weight.t()` is."""
    base = view._base
    if base is None or view.is_leaf or type(view) is not Tensor or view._backward_hooks:
        return None
    if not view.layout == base.layout == torch.strided or base.is_nested or view.retains_grad:
        return None
    is_same = view.dtype == base.dtype and not (view.is_conj() or view.is_neg())
    is_same &= address(view.untyped_storage()) == address(base.untyped_storage())
    # A custom function may return a view too, and has a backward pass of its own.
    node: Any = view.grad_fn
    while node is not None and not isinstance(node, torch.autograd.function.BackwardCFunction):
        node = node.next_functions[0][0] if node.next_functions else None
    if node is not None or not (is_same and base.is_leaf and base.requires_grad):
        return None
    # What the parameter holds would have to be sent too, and may not pickle.
    return None if gradient_settings(base) or vars(base) or vars(view) else base


def writes_to(tensor: Tensor) -> int:
    """How often it has been changed in place, other than through `.data`."""
    return 0 if tensor.is_inference() else int(tensor._version)


def hook_tables(handle: Any) -> list[Any] | None:
    """Those that it takes its hook from. None if one is gone, or holds torch's global hooks."""
    extra = getattr(handle, "extra_dict_ref", None) or ()  # Older torch has at most one.
    tables = [e() for e in (handle.hooks_dict_ref, *([extra] if callable(extra) else extra))]
    homes = (sys.modules[each] for each in ("torch.nn.modules.module", "torch.optim.optimizer"))
    foreign = {id(None), *(id(each) for home in homes for each in vars(home).values())}
    return tables if foreign.isdisjoint(map(id, tables)) else None


def classes_that_run_hooks(optimizer: Any) -> list[type]:
    """Making an optimizer wraps the `step` of its class, which then runs each one's hooks."""
    return [each for each in type(optimizer).__mro__ if hasattr(vars(each).get("step"), "hooked")]


def run_hooks_in(kind: Any) -> None:
    if not hasattr(kind.step, "hooked"):
        kind.step = torch.optim.Optimizer.profile_hook_step(kind.step)
        kind.step.hooked = True


def queued_cuda_seeds() -> list[tuple[str, int | None]]:
    """The seeding functions of `torch.cuda` that were called before CUDA began, and their seeds."""
    calls = [call for call, _ in filter(None, torch.cuda._lazy_seed_tracker.get_calls())]  # type: ignore[no-untyped-call,unused-ignore]
    return [
        (call.__qualname__.partition(".")[0], inspect.getclosurevars(call).nonlocals.get("seed"))
        for call in calls
    ]


def default_device() -> str | None:
    """The public getter makes a tensor there, which would initialize CUDA."""
    device = getattr(sys.modules.get("torch.utils._device"), "CURRENT_DEVICE", None)
    return None if device is None else str(device)


def print_options() -> dict[str, Any]:
    return dict(vars(torch._tensor_str.PRINT_OPTS))


def accessors(getter: str, setter: str) -> tuple[Any, Any]:
    """For a flag with no public getter; calling them fails if this torch lacks the flag."""
    return getattr(torch._C, getter, None), getattr(torch._C, setter, None)
