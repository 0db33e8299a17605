"""What the scenario programs have in common."""

import contextlib
import multiprocessing
import re
import sys
import threading
import time

import torch

import torchmp_runtime

PATIENCE = 120


def main(scenarios):
    name, *args = sys.argv[1:]
    scenarios[name](*args)
    print("finished", name)


def context(name):
    """The runtime's for "runtime" and "fast", and otherwise a stock one."""
    if name in ("runtime", "fast"):
        return torchmp_runtime.get_context(fast=name == "fast")
    return multiprocessing.get_context(name)


def start(ctx, target, *args):
    worker = ctx.Process(target=target, args=args, daemon=False)
    worker.start()
    return worker


def finish(*workers):
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0, f"{worker.name} exited with {worker.exitcode}"


def _answer(pipe, function, args):
    pipe.send(function(*args))


def in_worker(ctx, function, *args):
    """What `function(*args)` returns in a new process."""
    ours, theirs = ctx.Pipe()
    with theirs:
        worker = start(ctx, _answer, theirs, function, args)
    answer = ours.recv()
    finish(worker)
    return answer


def in_thread(function, *args):
    answers = []
    thread = threading.Thread(target=lambda: answers.append(function(*args)))
    thread.start()
    thread.join()
    return answers[0]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


@contextlib.contextmanager
def raises(kind, pattern=""):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), f"{pattern!r} is not in {str(error)!r}"
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def access(*objects):
    """What could be done at once: "write", "read" or "nothing"."""
    for name, lock in (("write", torchmp_runtime.writing), ("read", torchmp_runtime.reading)):
        with contextlib.suppress(TimeoutError), lock(*objects, timeout=0):
            return name
    return "nothing"


def zeroed(layers=2):
    """A private model whose weights are all 0."""
    model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(layers)))
    for parameter in model.parameters():
        parameter.data.zero_()
    return model


def values(model):
    return {value for parameter in model.parameters() for value in parameter.flatten().tolist()}


def add_one(model):
    for parameter in model.parameters():
        parameter.data.add_(1)
