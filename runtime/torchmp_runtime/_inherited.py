"""The process-wide settings that a forked worker inherits and a spawned one forgets."""

import contextlib
import ctypes
import functools
import gc
import locale
import multiprocessing
import os
import pickle
import random
import socket
import sys
import warnings
from importlib import import_module
from typing import Any

import torch
import torch.multiprocessing
from torch.utils.hooks import RemovableHandle

from . import _backend_flags, _snapshot, _torch_private
from ._backend_flags import Setting
from ._main_module import Replace
from ._warning import warn_once

_THREADS_AT_IMPORT = torch.get_num_threads(), os.environ.get("OMP_NUM_THREADS")
_torch: Any = torch  # Some of its functions have no types, and some releases lack them.


def _threads() -> int:
    """A variable that is set once torch has loaded can only be meant for the workers."""
    count, variable = torch.get_num_threads(), os.environ.get("OMP_NUM_THREADS", "")
    is_for_workers = count == _THREADS_AT_IMPORT[0] and variable != _THREADS_AT_IMPORT[1]
    return max(int(variable), 1) if is_for_workers and variable.isdecimal() else count


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables.items() - os.environ.items())


def _attribute(module: str, name: str) -> Setting:
    return (
        lambda: getattr(sys.modules[module], name),
        lambda value: setattr(import_module(module), name, value),
    )


def _numpy(getter: str, setter: str) -> Setting:
    return (
        lambda: getattr(sys.modules["numpy"], getter)(),
        lambda options: getattr(import_module("numpy"), setter)(**options),
    )


def _autocast(device: str) -> Setting:
    def put(mode: tuple[bool, torch.dtype]) -> None:
        _torch.set_autocast_enabled(device, mode[0])
        _torch.set_autocast_dtype(device, mode[1])

    return lambda: (_torch.is_autocast_enabled(device), _torch.get_autocast_dtype(device)), put


_entered = contextlib.ExitStack()  # Never left: the worker runs inside the parent's block.


def _skip_hook_ids(taken: int) -> None:
    """A hook that got the id of an inherited one would replace it."""
    RemovableHandle.next_id = max(RemovableHandle.next_id, taken)


def _safe_globals() -> set[Any]:
    # These parts of torch add their own when they are imported, which takes seconds.
    late = ("torch._dynamo", "torch.distributed", "torch.nested")
    entries = _torch.serialization.get_safe_globals()
    return {each for each in entries if not getattr(each, "__module__", "").startswith(late)}


def _warning_filters() -> list[tuple[Any, ...]]:
    """Categories go by name, so that the worker imports no library for the sake of a filter."""
    return [
        (action, message, category.__module__, category.__name__, *where)
        for action, message, categories, *where in warnings.filters
        for category in (categories if isinstance(categories, tuple) else [categories])
    ]


def _set_warning_filters(filters: list[tuple[Any, ...]]) -> None:
    warnings.resetwarnings()
    for action, message, module, name, *where in filters:
        if category := getattr(sys.modules.get(module), name, None):
            warnings.filters.append((action, message, category, *where))  # type: ignore[attr-defined]


def _torch_generator() -> bytearray:
    state = torch.get_rng_state()
    return bytearray(ctypes.string_at(state.data_ptr(), len(state)))  # Quicker than a tensor.


def _cuda_seeds() -> list[tuple[str, int | None]]:
    """Empty unless the program seeded CUDA, so that each worker then draws a seed of its own."""
    queued = _torch_private.queued_cuda_seeds()
    if not _torch.cuda.is_initialized():
        return queued
    seed = torch.cuda.initial_seed()
    is_chosen = seed == torch.initial_seed() or any(seed == each for _, each in queued)
    return [("manual_seed_all", seed)] if is_chosen else []


def _seed_cuda(calls: list[tuple[str, int | None]]) -> None:
    for function, seed in calls:
        getattr(torch.cuda, function)(*([] if seed is None else [seed]))  # Lazy, as under fork.


def _numpy_generator() -> bytes | None:
    module = sys.modules.get("numpy.random")
    return pickle.dumps(module.get_state(legacy=False)) if module else None


def _set_numpy_generator(data: bytes | None) -> None:
    module = import_module("numpy.random")
    if data is None:
        module.seed()  # A forked worker would import and seed it afresh.
        return
    state = pickle.loads(data)
    if state["bit_generator"] != module.get_state(legacy=False)["bit_generator"]:
        module.set_bit_generator(getattr(module, state["bit_generator"])())
    module.set_state(state)


_SETTINGS: dict[str, Setting] = {
    "environment": (lambda: dict(os.environ), _set_environment),
    "folder": (os.getcwd, os.chdir),
    "sys.argv": _attribute("sys", "argv"),
    "sys.path": _attribute("sys", "path"),
    "temporary folder": _attribute("tempfile", "tempdir"),
    "recursion limit": (sys.getrecursionlimit, sys.setrecursionlimit),
    "collector": (gc.isenabled, lambda on: gc.enable() if on else gc.disable()),
    "socket timeout": (socket.getdefaulttimeout, socket.setdefaulttimeout),
    "locale": (functools.partial(locale.setlocale, locale.LC_ALL),) * 2,
    "start method": (
        functools.partial(multiprocessing.get_start_method, allow_none=True),
        functools.partial(multiprocessing.set_start_method, force=True),
    ),
    "sharing strategy": (
        torch.multiprocessing.get_sharing_strategy,
        torch.multiprocessing.set_sharing_strategy,
    ),
    "threads": (_threads, torch.set_num_threads),
    "dtype": (torch.get_default_dtype, torch.set_default_dtype),
    "flush denormal": (lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),
    "anomaly mode": (
        lambda: (torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()),
        lambda mode: torch.set_anomaly_enabled(*mode),
    ),
    "determinism": (
        lambda: (
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
        ),
        lambda mode: torch.use_deterministic_algorithms(mode[0], warn_only=mode[1]),
    ),
    "fill memory": _attribute("torch.utils.deterministic", "fill_uninitialized_memory"),
    **_backend_flags.SETTINGS,
    "print options": (_torch_private.print_options, lambda each: _torch.set_printoptions(**each)),
    "safe globals": (_safe_globals, lambda each: _torch.serialization.add_safe_globals(list(each))),
    "hook ids": (lambda: RemovableHandle.next_id, _skip_hook_ids),
    "NumPy print options": _numpy("get_printoptions", "set_printoptions"),
    "NumPy errors": _numpy("geterr", "seterr"),
    "NumPy generator": (_numpy_generator, _set_numpy_generator),
    "torch generator": (
        _torch_generator,
        lambda state: torch.set_rng_state(torch.frombuffer(state, dtype=torch.uint8)),
    ),
    "CUDA seeds": (_cuda_seeds, _seed_cuda),
    "device": (_torch_private.default_device, torch.set_default_device),
    "inference mode": (
        torch.is_inference_mode_enabled,
        lambda on: _entered.enter_context(torch.inference_mode(on)),
    ),
    "grad mode": (torch.is_grad_enabled, torch.set_grad_enabled),
    **{f"autocast {device}": _autocast(device) for device in ("cpu", "cuda", "mps", "xpu")},
    "autocast cache": (torch.is_autocast_cache_enabled, torch.set_autocast_cache_enabled),
    "warning filters": (_warning_filters, _set_warning_filters),
}
_MAY_HOLD_DEFINITIONS = ("safe globals", "NumPy print options")


def capture() -> dict[str, bytes]:
    """Leaves out a setting that this torch lacks or refuses to tell, or that cannot be pickled."""
    settings = {}
    for name, (get, _) in _SETTINGS.items():
        by_value = name in _MAY_HOLD_DEFINITIONS
        dumps = _snapshot.Pickler(Replace.PLACEHOLDERS).dumps if by_value else pickle.dumps
        with contextlib.suppress(Exception):
            settings[name] = dumps(get())
    return settings


def restore(settings: dict[str, bytes]) -> None:
    for name, data in settings.items():
        get, put = _SETTINGS[name]
        try:
            value = pickle.loads(data)
            with contextlib.suppress(Exception):
                if get() == value:  # Some setters import half of the compiler.
                    continue
            put(value)
        except Exception as error:
            warn_once(f"cannot give this worker the parent's {name}: {error!r}")
    random.seed()  # Fork reseeds it, even if the script seeds it at import.
