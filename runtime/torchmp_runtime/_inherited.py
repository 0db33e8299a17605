"""The process-wide state that a forked worker inherits and a spawned one forgets."""

import ctypes
import functools
import multiprocessing
import os
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch
import torch.multiprocessing


def _attribute(owner: object, name: str) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    return functools.partial(getattr, owner, name), functools.partial(setattr, owner, name)


_THREADS_AT_IMPORT = torch.get_num_threads(), os.environ.get("OMP_NUM_THREADS")


def _threads() -> int:
    """A variable that is set once torch has loaded can only be meant for the workers."""
    count, variable = torch.get_num_threads(), os.environ.get("OMP_NUM_THREADS", "")
    is_for_workers = count == _THREADS_AT_IMPORT[0] and variable != _THREADS_AT_IMPORT[1]
    return max(int(variable), 1) if is_for_workers and variable.isdecimal() else count


def _determinism() -> tuple[bool, bool]:
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    return torch.are_deterministic_algorithms_enabled(), warn_only


def _matmul_precision() -> str | None:
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:  # The program used the newer per-backend settings.
        return None


_SETTINGS: tuple[tuple[Callable[[], Any], Callable[[Any], object]], ...] = (
    (_threads, torch.set_num_threads),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.is_anomaly_enabled, torch.autograd.set_detect_anomaly),
    (torch.multiprocessing.get_sharing_strategy, torch.multiprocessing.set_sharing_strategy),
    (_determinism, lambda mode: torch.use_deterministic_algorithms(mode[0], warn_only=mode[1])),
    (_matmul_precision, lambda name: torch.set_float32_matmul_precision(name) if name else None),
    _attribute(torch.backends.cudnn, "enabled"),
    _attribute(torch.backends.cudnn, "benchmark"),
    _attribute(torch.backends.cudnn, "deterministic"),
    _attribute(torch.backends.mkldnn, "enabled"),
    (sys.getrecursionlimit, sys.setrecursionlimit),
    (
        functools.partial(multiprocessing.get_start_method, allow_none=True),
        functools.partial(multiprocessing.set_start_method, force=True),
    ),
)


@dataclass(frozen=True)
class State:
    settings: list[Any]
    environment: dict[str, str]
    torch_generator: bytearray  # Quicker to unpickle than a tensor.
    numpy_generator: Any


def capture() -> State:
    numpy_random = sys.modules.get("numpy.random")
    generator = torch.get_rng_state()
    return State(
        [get() for get, _ in _SETTINGS],
        dict(os.environ),
        bytearray(ctypes.string_at(generator.data_ptr(), len(generator))),
        numpy_random and numpy_random.get_state(legacy=False),
    )


def restore(state: State) -> None:
    """Run last in a new worker: importing `__main__` and unpickling both change this state."""
    for (get, put), value in zip(_SETTINGS, state.settings, strict=True):
        if get() != value:  # Some setters import half of the compiler.
            put(value)
    os.environ.update(state.environment.items() - os.environ.items())
    torch.set_rng_state(torch.frombuffer(state.torch_generator, dtype=torch.uint8))
    if torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        torch.cuda.manual_seed_all(torch.initial_seed())  # Lazy, like the seed that fork keeps.
    if state.numpy_generator:
        _restore_numpy(state.numpy_generator)
    elif "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # A forked worker would import and seed it afresh.
    random.seed()  # Fork reseeds it, even if the script seeds it at import.


def _restore_numpy(state: dict[str, Any]) -> None:
    numpy_random = import_module("numpy.random")
    if state["bit_generator"] != numpy_random.get_state(legacy=False)["bit_generator"]:
        numpy_random.set_bit_generator(getattr(numpy_random, state["bit_generator"])())
    numpy_random.set_state(state)
