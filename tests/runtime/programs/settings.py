"""Process-wide settings. Each scenario asks a forked worker, and expects the same of ours."""

import contextlib
import gc
import importlib
import inspect
import io
import logging
import multiprocessing
import os
import pkgutil
import random
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy
import torch
from harness import context, finish, in_worker, main, start

torch.set_num_threads(1)
os.environ["SET_AT_IMPORT"] = "1"
log = logging.getLogger(__name__)
FORK = context("fork")


def same_as_fork(method, function, *args):
    expected, found = (in_worker(ctx, function, *args) for ctx in (FORK, context(method)))
    assert found == expected, (found, expected)
    return found


def flags():
    """Every flag that this torch exposes, found without the runtime's lists: path -> (get, set)."""
    names = [each.name for each in pkgutil.iter_modules(torch.backends.__path__)]
    modules = [f"torch.backends.{name}" for name in names if not name.startswith("_")]
    owners = {name: importlib.import_module(name) for name in ["torch.backends", *modules]}
    for path, module in list(owners.items()):
        for name in ("matmul", "conv", "rnn", *getattr(module, "all_dsls", ())):
            if hasattr(module, name):
                owners[f"{path}.{name}"] = getattr(module, name)
    found = {}
    for path, owner in owners.items():
        kind = type(owner)
        names = [
            name
            for name, value in vars(kind).items()
            if name[0] != "_" and hasattr(value, "__set__") and getattr(value, "fset", True)
        ]
        if inspect.isfunction(kind.__setattr__):
            names += re.findall(r'name == "(\w+)"', inspect.getsource(kind.__setattr__))
        for name in names:
            found[f"{path}.{name}"] = (
                lambda owner=owner, name=name: getattr(owner, name),
                lambda value, owner=owner, name=name: setattr(owner, name, value),
            )
        for name in dir(owner):
            getters = [
                re.sub(pattern, getter, name)
                for pattern, getter in (
                    ("^enable_(.*)", r"\1_enabled"),
                    ("^allow_(.*)", r"\1_allowed"),
                    ("^set_(.*)", r"get_\1"),
                )
            ]
            for getter in set(getters) - {name}:
                if hasattr(owner, getter):
                    found[f"{path}.{name}"] = getattr(owner, getter), getattr(owner, name)
    for name in ("linalg", "blas"):
        if function := getattr(torch.backends.cuda, f"preferred_{name}_library", None):
            found[name] = (lambda function=function: str(function())), function
    return found


def read_flags():
    values = {}
    for path, (get, _) in {**flags(), "": (torch.get_float32_matmul_precision, None)}.items():
        try:
            values[path] = get()
        except RuntimeError:  # Older and newer precision flags contradict each other.
            values[path] = "refused"
    return values


OTHER_VALUES = ("tf32", "ieee", "bf16", "none", "greedy", "qnnpack", "native", "cusolver", 3)


def change(get, put):
    """Whether the flag could be given another value."""
    with contextlib.suppress(RuntimeError):
        before = get()
        others = [not before] if isinstance(before, bool) else [*OTHER_VALUES, "cublaslt"]
        for value in random.sample(others, len(others)):
            with contextlib.suppress(Exception):
                put(value)
                if get() != before:
                    return True
    return False


def backend_flags():
    warnings.simplefilter("ignore")
    random.seed(0)
    every, changed = flags(), set()
    for turn in range(12):  # First all at once, and then in mixtures.
        for path in random.sample(sorted(every), 6) if turn else every:
            if change(*every[path]):
                changed.add(path)
        theirs, ours = in_worker(context("fast"), read_flags), read_flags()
        differing = {path for path in ours if ours[path] not in (theirs[path], "refused")}
        assert not differing, [(path, theirs[path], ours[path]) for path in differing]
    assert len(changed) >= 10 and "torch.backends.cudnn.allow_tf32" in changed, changed


class Checkpoint:
    pass


def observe():
    with warnings.catch_warnings(record=True) as caught:
        warnings.warn("hidden", stacklevel=1), warnings.warn("shown", stacklevel=1)
    return {
        "printed": f"{torch.tensor([1 / 3], device='cpu')} {numpy.array([1 / 3])}",
        "safe": Checkpoint in getattr(torch.serialization, "get_safe_globals", list)(),
        "variable": os.environ.get("SET_AT_IMPORT"),
        "device": torch.empty(1).device,
        "warnings": [str(each.message) for each in caught],
        "errors": numpy.geterr(),
        "python": (sys.getrecursionlimit(), gc.isenabled(), sys.argv, os.getcwd()),
        "denormal": (torch.tensor([1e-39], device="cpu") * 1).item(),
        "names": (__name__, repr(Checkpoint), log.name),
    }


def modes():
    output = torch.nn.Linear(1, 1)(torch.ones(1, 1))
    return output.dtype, output.requires_grad, output.is_inference()


def process_state():
    before = same_as_fork("fast", observe)
    if hasattr(torch, "get_autocast_dtype"):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            assert same_as_fork("fast", modes) == (torch.bfloat16, True, False)
    with torch.inference_mode():
        assert same_as_fork("fast", modes) == (torch.float32, False, True)
    torch.set_printoptions(precision=8)
    numpy.set_printoptions(formatter={"float": lambda value: f"{value:.0%}"})
    getattr(torch.serialization, "add_safe_globals", list)([Checkpoint])
    del os.environ["SET_AT_IMPORT"]
    torch.set_default_device("meta")
    warnings.filterwarnings("ignore", "hidden")
    numpy.seterr(divide="raise")
    sys.setrecursionlimit(4321), gc.disable(), torch.set_flush_denormal(True)
    after = same_as_fork("runtime", observe)
    assert {key for key in before if before[key] == after[key]} <= {"names", "safe"}


def own_name(*_):
    return re.sub(r"\d+", "N", multiprocessing.current_process().name)


def process_names():
    for ctx in map(context, ("fork", "fast")):
        with ctx.Pool(1) as pool:
            assert pool.apply(own_name) == "ForkPoolWorker-N"
        with ProcessPoolExecutor(1, ctx) as pool:
            assert pool.submit(own_name).result() == "ForkProcess-N"
    assert multiprocessing.Process().name.startswith("Process-")
    assert in_worker(context("fast"), own_name) == "Process-N"


def speak():
    print("printed")
    log.debug("hidden"), log.info("logged"), logging.getLogger("quiet").warning("hidden")


def output():
    log.setLevel(logging.INFO), logging.getLogger("quiet").setLevel(logging.ERROR)
    for method in ("fork", "runtime", "fast"):
        with open("out", "w", buffering=1) as file, contextlib.redirect_stdout(file):
            handlers = [logging.FileHandler("log", "w"), logging.StreamHandler(file)]
            logging.basicConfig(format="%(name)s %(message)s", handlers=handlers, force=True)
            log.info("before")
            finish(start(context(method), speak))
            log.info("after")
        lines = ["__main__ before", "printed", "__main__ logged", "__main__ after"]
        assert Path("out").read_text().splitlines() == lines, method
        assert Path("log").read_text().splitlines() == [lines[0], *lines[2:]], method
    logging.basicConfig(force=True)
    with contextlib.redirect_stdout(io.StringIO()):
        finish(start(context("fast"), print, "swallowed"))


echo = logging.getLogger("echo")
echo.addHandler(logging.StreamHandler())
echo.propagate = False


def describe_echo():
    return len(echo.handlers), echo.propagate


def removed_handlers():
    assert same_as_fork("fast", describe_echo) == (1, False)
    echo.handlers.clear()
    echo.propagate = True
    assert same_as_fork("fast", describe_echo) == (0, True)


def cannot_be_carried():
    numpy.set_printoptions(formatter={"float": lambda value, steps=(x for x in "a"): "never"})
    torch.set_printoptions(precision=1)
    assert in_worker(context("runtime"), observe)["printed"] == "tensor([0.3]) [0.33333333]"


def queued_seeds():
    calls = filter(None, torch.cuda._lazy_seed_tracker.get_calls())
    return [
        (call.__qualname__, [cell.cell_contents for cell in call.__closure__]) for call, _ in calls
    ]


def cuda_seeds_without_a_gpu():
    os.environ["PRETEND_CUDA"] = "1"
    assert same_as_fork("runtime", queued_seeds) == []
    torch.manual_seed(3)
    torch.cuda.manual_seed(4)
    assert [seeds for _, seeds in same_as_fork("runtime", queued_seeds)] == [[3], [4]]


def noise():
    return torch.randn(4, device="cuda").tolist()


def cuda_seeds(method, order):
    ctx = context(method)
    if order == "cuda first":
        noise()
    assert in_worker(ctx, noise) != in_worker(ctx, noise)
    torch.manual_seed(5)
    if order == "cuda first":
        assert in_worker(ctx, noise) == noise()
        return
    torch.cuda.manual_seed_all(6)
    expected = same_as_fork(method, noise)  # So a launch has not spoilt CUDA for forks either.
    assert noise() == expected == in_worker(ctx, noise)


if __name__ == "__main__":
    main(globals())
elif "PRETEND_CUDA" in os.environ:
    torch.backends.cuda.is_built = lambda: True
