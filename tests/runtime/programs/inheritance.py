"""The process-wide state that a worker starts with."""

import io
import multiprocessing
import os
import random

import numpy
import torch
from harness import context, in_worker, main

# A worker runs these again when it imports the script, and must not be left with their effects.
torch.manual_seed(1)
numpy.random.seed(1)
random.seed(1)
os.environ["STAGE"] = "imported"
IMPORTED_IN = io.StringIO(os.getcwd())  # Not plain data, so the worker keeps its own.


def observe():
    return {
        "torch": torch.rand(2).tolist(),
        "numpy": numpy.random.normal(size=2).tolist(),
        "threads": torch.get_num_threads(),
        "dtype": torch.get_default_dtype(),
        "grad": torch.is_grad_enabled(),
        "anomaly": torch.is_anomaly_enabled(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "precision": torch.get_float32_matmul_precision(),
        "benchmark": torch.backends.cudnn.benchmark,
        "strategy": torch.multiprocessing.get_sharing_strategy(),
        "method": default_start_method(),
        "stage": os.environ["STAGE"],
    }


def state(method):
    ctx = context(method)
    os.environ["STAGE"] = "running"
    first, second = (in_worker(ctx, lambda: random.random()) for _ in range(2))
    assert first != second
    torch.manual_seed(2), torch.rand(3)
    numpy.random.seed(2), numpy.random.normal()
    torch.set_num_threads(torch.get_num_threads() + 1)
    torch.set_default_dtype(torch.float64)
    torch.set_grad_enabled(False)
    torch.autograd.set_detect_anomaly(True)
    torch.use_deterministic_algorithms(True)
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    torch.multiprocessing.set_sharing_strategy("file_system")
    multiprocessing.set_start_method("fork")
    theirs, ours = in_worker(ctx, observe), observe()
    assert theirs == ours, (theirs, ours)


def threads_from_the_environment(method):
    ctx, own = context(method), torch.get_num_threads()
    wanted = 1 if own > 1 else 2
    os.environ["OMP_NUM_THREADS"] = str(wanted)
    assert in_worker(ctx, torch.get_num_threads) == wanted
    torch.set_num_threads(own + 2)
    assert in_worker(ctx, torch.get_num_threads) == own + 2


def seed_and_draw(uniform, normal, generator):
    random.seed(7)
    numpy.random.seed(7)
    torch.manual_seed(7)
    return uniform(0, 1), normal(), torch.rand(1, generator=generator).item()


def global_generators_as_arguments():
    given = (random.uniform, numpy.random.normal, torch.default_generator)
    assert in_worker(context("runtime"), seed_and_draw, *given) == seed_and_draw(*given)


def folders():
    return IMPORTED_IN.getvalue(), os.getcwd()


def import_runs_in_the_first_folder(method):
    os.mkdir("outputs")
    os.chdir("outputs")
    assert in_worker(context(method), folders) == folders()


def default_start_method(*_):
    return multiprocessing.get_start_method(allow_none=True)


def default_stays_unset(*methods):
    for ctx in map(context, methods):
        # Unpickling a Value asks for the default context, and so fixes it.
        assert in_worker(ctx, default_start_method, ctx.Value("i")) is None
        assert default_start_method() is None


if __name__ == "__main__":
    main(globals())
