"""Measures what `--run` costs a training loop, beside the same loop unwatched. Linux only.

Usage: python benchmarks/watch.py [--seconds S] [LOOP ...]. Exits 1 if a loop is over 3% slower.

Both jobs stay alive and take short turns, so that a change in the machine's speed meets both.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LOOPS = {
    "loader": "One process, with a DataLoader worker forked each epoch",
    "ddp": "Two DDP ranks on gloo",
    "shared": "Two processes that step one shared model under a lock",
}
STEPS_A_TURN = 100
WARM_UP_TURNS = 6
TARGET = 0.03


def job(loop, store):
    """Takes a turn for each line of standard input, and prints its wall and CPU seconds."""
    import torch

    torch.set_num_threads(1)
    layers = [(torch.nn.Linear(256, 256), torch.nn.ReLU()) for _ in range(4)]
    model = torch.nn.Sequential(*itertools.chain(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    fork, lock, rank = multiprocessing.get_context("fork"), contextlib.nullcontext(), 0
    batches, gate = torch.randn(STEPS_A_TURN, 64, 256), fork.Barrier(1 if loop == "loader" else 2)
    if loop == "loader":
        options = {"batch_size": None, "num_workers": 1, "multiprocessing_context": fork}
        batches = torch.utils.data.DataLoader(batches, **options)
    elif loop == "shared":
        model, lock = model.share_memory(), fork.Lock()
    if loop != "loader":
        peer = os.fork()
        rank = int(peer == 0)
    if loop == "ddp":
        torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(model)
    for _ in itertools.count() if rank else sys.stdin:
        gate.wait()
        wall, cpu = time.perf_counter(), time.process_time()
        for batch in batches:
            with lock:
                optimizer.zero_grad()
                model(batch).square().mean().backward()
                optimizer.step()
        gate.wait()
        if not rank:
            print(time.perf_counter() - wall, time.process_time() - cpu, flush=True)
    if loop != "loader":
        os.kill(peer, 9)
    os._exit(0)


def turn(process):
    print(file=process.stdin, flush=True)
    return [float(word) for word in process.stdout.readline().split()]


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def measure(loop, seconds, scratch):
    """The milliseconds of a step, and the added wall time, CPU time and watcher's CPU time."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, __file__, loop, "--store"]
    linter = [sys.executable, "-m", "torchmp_lint", "--quiet", "--run", "--"]
    with (
        subprocess.Popen([*command, f"{scratch}/{loop}-plain"], **pipes) as plain,
        subprocess.Popen([*linter, *command, f"{scratch}/{loop}-watched"], **pipes) as watched,
    ):
        for process in (plain, watched) * WARM_UP_TURNS:
            turn(process)
        turns = {plain: [], watched: []}
        began, watcher_before = time.monotonic(), cpu_seconds(watched.pid)
        while time.monotonic() - began < seconds:
            for process in (plain, watched, watched, plain):
                turns[process].append(turn(process))
        watcher = (cpu_seconds(watched.pid) - watcher_before) / (time.monotonic() - began)
    (wall, cpu), (watched_wall, watched_cpu) = (
        map(sum, zip(*t, strict=True)) for t in turns.values()
    )
    step = 1e3 * wall / (len(turns[plain]) * STEPS_A_TURN)
    return step, watched_wall / wall - 1, watched_cpu / cpu - 1, watcher


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loops", nargs="*", metavar="LOOP", help=", ".join(LOOPS))
    parser.add_argument("--seconds", type=float, default=24, help="for each loop")
    parser.add_argument("--store", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if arguments.store:
        job(arguments.loops[0], arguments.store)
    print("| Loop | A step | Added wall time | Added CPU time | The watcher's share of a core |")
    print("|---|---|---|---|---|")
    worst = 0
    with tempfile.TemporaryDirectory() as scratch:
        for loop in arguments.loops or LOOPS:
            step, wall, cpu, watcher = measure(loop, arguments.seconds, scratch)
            print(f"| {LOOPS[loop]} | {step:.1f} ms | {wall:+.1%} | {cpu:+.1%} | {watcher:.1%} |")
            worst = max(worst, wall)
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
