"""Measures torchmp_runtime beside stock multiprocessing, in one run. Linux only.

Usage: python benchmarks/runtime.py [--rounds N] [--seconds S]. Exits 1 if a target is missed.
"""

import argparse
import contextlib
import multiprocessing
import os
import platform
import random
import sys
import time
from statistics import median

import torch

import torchmp_runtime

FORK = multiprocessing.get_context("fork")
FAST = torchmp_runtime.get_context(fast=True)


def stack(layers, width):
    return torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(layers)))


def first_op(pipe):
    torch.ones(8).add(1)
    pipe.send(time.monotonic())


def time_to_first_op(context):
    ours, theirs = multiprocessing.Pipe()
    began = time.monotonic()
    worker = context.Process(target=first_op, args=(theirs,))
    worker.start()
    reached = ours.recv()
    worker.join()
    return (reached - began) * 1e3


def start_up(rounds):
    contexts = {
        "fork": FORK,
        "spawn": multiprocessing.get_context("spawn"),
        "get_context()": torchmp_runtime.get_context(),
        "get_context(fast=True)": FAST,
    }
    times = {name: [] for name in contexts}
    for _ in range(1 + rounds):
        # In turn, so that noise hits them all; shuffled, since a spawn leaves the caches cold.
        for name in random.sample(list(contexts), len(contexts)):
            times[name].append(time_to_first_op(contexts[name]))
    later = {name: median(taken[1:]) for name, taken in times.items()}
    print(f"\nStart to first op (ms): first worker, median of {rounds} later ones")
    for name, taken in times.items():
        print(f"  {name:24}{taken[0]:9.1f}{later[name]:9.1f}")
    fast = later["get_context(fast=True)"]
    return [
        (f"spawn / fast = {later['spawn'] / fast:.0f} (at least 20)", later["spawn"] >= 20 * fast),
        (f"fast / fork = {fast / later['fork']:.2f} (at most 2)", fast <= 2 * later["fork"]),
    ]


CARRIED = None


def read_global():
    return CARRIED


def globals_cost():
    global CARRIED
    print("\nStart and join of a fast worker that inherits a global (ms): median of 5")
    values = {
        "None": None,
        "a model of 160 tensors": stack(80, 32),
        "100,000 integers": list(range(100_000)),
        "50,000 dicts": [{"index": index} for index in range(50_000)],
        "a tensor of 120 MiB": torch.empty(120 << 20, dtype=torch.uint8),
    }
    for name, value in values.items():
        CARRIED, times = value, []
        for _ in range(5):
            began = time.monotonic()
            worker = FAST.Process(target=read_global)
            worker.start()
            worker.join()
            times.append(time.monotonic() - began)
        print(f"  {name:24}{median(times) * 1e3:9.0f}")
    CARRIED = None


def scattered_cost():
    print("\nwriting() over every other of many shared tensors (ms): median of 5")
    torch.multiprocessing.set_sharing_strategy("file_system")  # It needs no descriptor for each.
    tensors = [torch.zeros(1).share_memory_() for _ in range(10_000)]
    for count in (500, 5000):
        times = []
        for _ in range(5):
            began = time.monotonic()
            with torchmp_runtime.writing(tensors[: 2 * count : 2]):
                pass
            times.append(time.monotonic() - began)
        print(f"  {count:5} tensors{median(times) * 1e3:9.0f}")


def lock_and_step_times(model):
    """Microseconds. Each lock follows a step, as in training, and so finds cold caches."""
    optimizer = torch.optim.Adam(model.share_memory().parameters())
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    locks, steps = [], []
    for _ in range(300):
        began = time.perf_counter()
        with torchmp_runtime.writing(optimizer):
            entered = time.perf_counter()
            optimizer.step()
            stepped = time.perf_counter()
        locks.append(time.perf_counter() - began - (stepped - entered))
        steps.append(stepped - entered)
    return median(locks) * 1e6, median(steps) * 1e6


def lock_cost():
    print("\nUncontended writing(optimizer) and Adam.step() (us): median of 300")
    shares = {}
    for layers, width in ((1, 256), (80, 32), (80, 256)):
        model = stack(layers, width)
        size = sum(parameter.numel() for parameter in model.parameters())
        lock, step = lock_and_step_times(model)
        shares[layers, width] = share = lock / step
        print(f"  {2 * layers:4} tensors,{size:10,} parameters{lock:8.0f}{step:8.0f}{share:8.1%}")
    share = shares[80, 256]
    return [(f"lock / step, largest model = {share:.1%} (at most 3%)", share <= 0.03)]


def hogwild(model, batch, locked, seconds, barrier, counts):
    torch.set_num_threads(1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    inputs = torch.randn(batch, 256)
    reading = torchmp_runtime.reading if locked else contextlib.nullcontext
    writing = torchmp_runtime.writing if locked else contextlib.nullcontext
    barrier.wait()
    steps, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        optimizer.zero_grad()
        with reading(model):
            model(inputs).square().mean().backward()
        with writing(optimizer):
            optimizer.step()
        steps += 1
    counts.put(steps)


def steps_a_second(count, batch, locked, seconds):
    counts = FAST.SimpleQueue()
    args = (stack(4, 256).share_memory(), batch, locked, seconds, FAST.Barrier(count), counts)
    workers = [FAST.Process(target=hogwild, args=args) for _ in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        if worker.exitcode:
            sys.exit("a Hogwild worker failed")
    return sum(counts.get() for _ in workers) / seconds


def throughput(seconds):
    print("\nHogwild steps a second, median of 3: one worker, two unlocked, two locked")
    for batch in (8, 256):
        setups = ((1, False), (2, False), (2, True))
        runs = [[steps_a_second(n, batch, lock, seconds) for n, lock in setups] for _ in range(3)]
        one, free, locked = map(median, zip(*runs, strict=True))
        print(f"  batch {batch:4}{one:8.0f}{free:8.0f}{locked:8.0f}{locked / free:8.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="later workers for each context")
    parser.add_argument("--seconds", type=float, default=2, help="length of each Hogwild run")
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, torch {torch.__version__}, {os.cpu_count()} cores")
    targets = start_up(options.rounds)  # First, while this process is still safe to fork.
    globals_cost()
    throughput(options.seconds)
    targets += lock_cost()
    scattered_cost()
    print()
    for text, met in targets:
        print("met   " if met else "MISSED", text)
    return 0 if all(met for _, met in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
