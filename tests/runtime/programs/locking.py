"""Locks between processes. LOCKS, STRATEGY and LOCK_FOLDER configure every process alike."""

import contextlib
import copy
import gc
import io
import itertools
import os
import random
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

import kernel32
import torch
from harness import (
    access,
    context,
    finish,
    in_thread,
    in_worker,
    main,
    raises,
    start,
    until,
    values,
    zeroed,
)

from torchmp_runtime import _lock_file, _long_wait, _range_locks, reading, writing

if os.environ.get("LOCKS") == "WindowsHandle":
    kernel32.install()
if "LOCKS" in os.environ:
    _range_locks.Native = getattr(_range_locks, os.environ["LOCKS"])
if "STRATEGY" in os.environ:
    torch.multiprocessing.set_sharing_strategy(os.environ["STRATEGY"])
if "LOCK_FOLDER" in os.environ:
    _lock_file.directory = lambda: os.environ["LOCK_FOLDER"]
torch.set_num_threads(1)


def update(model, count, barrier):
    barrier.wait()
    parameters = [parameter.data for parameter in model.parameters()]
    for turn in range(count):
        with writing(model):
            for parameter in parameters:
                updated = parameter + 1
                if turn % 50 == 0:
                    time.sleep(0.0005)  # Without the lock, another process gets in here.
                parameter.copy_(updated)


def watch(model, total, barrier):
    barrier.wait()
    seen = {0}
    while seen != {total} and not barrier.broken:
        with reading(model):
            seen = values(model)
        assert len(seen) == 1, f"a torn model: {seen}"


def contention(method, count):
    ctx, count, model = context(method), int(count), zeroed(1).share_memory()
    barrier = ctx.Barrier(5)
    writers = [start(ctx, update, model, count, barrier) for _ in range(4)]
    reader = start(ctx, watch, model, 4 * count, barrier)
    finish(*writers)
    barrier.abort()
    finish(reader)
    assert values(model) == {4 * count}, values(model)


def threads():
    model, barrier = zeroed(1).share_memory(), threading.Barrier(4)
    team = [threading.Thread(target=update, args=(model, 500, barrier)) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in team:
            step(thread)
    assert values(model) == {2000}

    # One thread leaving must not release what another thread of the process still reads.
    with reading(model[0].weight):
        assert in_thread(access, model) == "read"
        assert in_worker(context("fork"), access, model[0].weight) == "read"
        assert in_worker(context("fork"), access, model[0].bias) == "write"


def pool(method):
    model, unrelated = zeroed().share_memory(), zeroed().share_memory()
    with context(method).Pool(1) as workers:
        for lock, allowed in ((writing, "nothing"), (reading, "read")):
            with lock(model):
                assert workers.map(access, [model, unrelated]) == [allowed, "write"]
        assert workers.apply(access, (model,)) == "write"


def hold(model, lock, pipe):
    with lock(model):
        pipe.send(None)
        time.sleep(1000)


def churn(model, lock, counts, index, stop=None):
    while stop is None or not stop.value:
        with lock(model):
            counts[index] += 1


def killed_holders(kills):
    ctx, model = context("fork"), zeroed().share_memory()
    counts, stop = ctx.RawArray("q", 3), ctx.RawValue("b")
    others = [start(ctx, churn, model, [reading, writing][i], counts, i, stop) for i in (0, 1)]
    for turn in range(2 * int(kills)):
        lock = random.choice([reading, writing])
        if turn % 2:  # Certainly inside the block.
            ours, theirs = ctx.Pipe()
            victim = start(ctx, hold, model, lock, theirs)
            ours.recv()
        else:  # Anywhere: opening the file, at the gate, waiting, inside or leaving.
            victim = start(ctx, churn, model, lock, counts, 2)
        time.sleep(random.uniform(0, 0.01))
        victim.kill(), victim.join()
        before = counts[:2]
        until(lambda before=before: counts[0] > before[0] and counts[1] > before[1])
    stop.value = True
    finish(*others)


def killed_holder_with_a_child():
    ctx, model = context("fork"), zeroed().share_memory()
    ours, theirs = ctx.Pipe()

    def holder():
        with writing(model):
            if os.fork():
                time.sleep(1000)
            assert access(model) == "nothing"  # The child does not own its parent's lock,
        theirs.send((os.getpid(), access(model)))  # nor release it by leaving the block.
        time.sleep(1000)

    victim = start(ctx, holder)
    child, allowed = ours.recv()
    victim.kill()
    os.waitpid(victim.pid, 0)
    try:
        assert (allowed, access(model)) == ("nothing", "write")
    finally:
        os.kill(child, signal.SIGKILL)


def take(lock, *objects):
    with lock(*objects):
        pass


def waiting_writer():
    ctx, model = context("fork"), zeroed().share_memory()
    with reading(model[1].bias):
        writer = start(ctx, take, writing, model[0].weight, model[1].bias)
        # Later readers queue up behind the writer, though only a reader is inside.
        until(lambda: in_thread(access, model[1].bias) == "nothing")
        with reading(model):  # But whoever it waits for can still take more.
            assert writer.is_alive()
    finish(writer)


def opposite_orders():
    ctx = context("fork")
    tensors = [torch.zeros(1).share_memory_() for _ in range(5)]
    choices = [(0, 2, 4), (4, 2, 0), (4, 3, 2, 1, 0), (2, 1)]
    barrier = ctx.Barrier(len(choices))

    def work(chosen):
        barrier.wait()
        for _ in range(2000):
            with writing(*chosen):
                tensors[2].copy_(tensors[2] + 1)

    finish(*[start(ctx, work, [tensors[index] for index in choice]) for choice in choices])
    assert tensors[2].item() == 8000


def interrupted():
    model = zeroed().share_memory()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    take(writing, model)
    for _ in range(1500):
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 6e-4))
            while True:
                with writing(model[0].weight, model[1].weight), reading(model):
                    pass
        except KeyboardInterrupt:  # While the traceback is alive, as when saving a checkpoint.
            assert in_thread(access, model) == "write"
    with writing(model):
        assert in_thread(access, model) == "nothing"


def long_wait():
    ctx, model = context("fork"), zeroed().share_memory()
    _long_wait.SECONDS = 0.3
    warnings.simplefilter("ignore")
    for _ in range(2):
        ours, theirs = ctx.Pipe()
        holder = start(ctx, hold, model, reading, theirs)
        ours.recv()
        print("holder", holder.pid)
        with open("stderr", "a") as log, contextlib.redirect_stderr(log):
            # Once the report is there; the second time, after twice the time that it took.
            killer = threading.Thread(target=kill_after_the_report, args=(holder,))
            killer.start()
            with writing(model):  # The report names this line.
                killer.join()
    print(Path("stderr").read_text())


def kill_after_the_report(holder):
    until(lambda: sys.stderr.flush() or Path("stderr").read_text())
    time.sleep(2 * _long_wait.SECONDS)
    holder.kill()


def ranges_held():
    inode = os.stat(*_lock_file._existing()).st_ino
    return sum(
        path.read_text().count(f":{inode} ")
        for path in Path("/proc/self/fdinfo").iterdir()
        if path.exists()
    )


def scattered():
    tensors = [torch.zeros(1).share_memory_() for _ in range(3000)]
    even, odd = tensors[::2], tensors[1::2]
    with reading(even):
        assert ranges_held() <= 1001
        assert {in_thread(access, tensor) for tensor in even[::25]} == {"read"}
        with writing(odd[0]):  # The wide lock gives up the bytes that it took in passing.
            assert in_thread(access, odd[0]) == "nothing"
            assert in_thread(access, odd[1:]) != "nothing"
        assert in_thread(access, odd[:100]) == "write"
        assert in_thread(access, even[0]) == "read"
    assert in_thread(access, tensors) == "write"


def flat():
    model = zeroed(1).share_memory()
    locks = itertools.cycle([reading, writing])

    def footprint(count):
        for turn in range(count):
            take(next(locks), model)
            if turn % 20 == 0:  # Short-lived tensors and threads must leave nothing either.
                take(writing, torch.ones(1).share_memory_())
            if turn % 500 == 0:
                in_thread(take, writing, model)
        gc.collect()
        return len(os.listdir("/dev/fd")), sys.getallocatedblocks()

    descriptors, blocks = footprint(5000)
    after = footprint(100_000)
    assert after[0] == descriptors and after[1] - blocks < 2000, (descriptors, blocks, after)


def model_is_untouched():
    model = zeroed().share_memory()
    compiled = torch.compile(model, backend="eager")
    compiled(torch.ones(2))  # This marks the model, so it comes first.
    before, attributes = io.BytesIO(), set(vars(model))
    torch.save(model, before)

    @torch.compile(backend="eager")
    def locked_inside(batch):
        with writing(model):
            return model(batch), in_thread(access, model)

    with writing(compiled):
        assert in_thread(access, model) == "nothing"
        assert compiled(torch.ones(2)).tolist() == [0, 0]
        after = io.BytesIO()
        torch.save(model, after)
        replica = copy.deepcopy(model)
        replica.load_state_dict(model.state_dict())
        assert in_thread(access, replica) == "write"
    assert (after.getvalue(), set(vars(model))) == (before.getvalue(), attributes)
    assert locked_inside(torch.ones(2))[1] == "nothing"


def lock_files():
    return os.listdir(os.environ["LOCK_FOLDER"])


def tidy(who):
    model = zeroed().share_memory()
    take(writing, zeroed())
    assert not lock_files()  # Private tensors need no file.
    if who == "parent":
        take(writing, model)
    else:
        ours, theirs = context(who).Pipe()
        with context(who).Pool(1) as workers:  # Leaving this terminates the worker.
            workers.apply_async(hold, (model, writing, theirs))
            ours.recv()
    assert len(lock_files()) == 1


def first_to_arrive():
    ctx, model = context("fork"), zeroed(1).share_memory()
    for _ in range(15):
        barrier = ctx.Barrier(4)
        finish(*[start(ctx, update, model, 20, barrier) for _ in range(4)])
        _lock_file.remove_unused()
        assert not lock_files()
    assert values(model) == {15 * 4 * 20}


def stale_listing():
    model, existing = zeroed().share_memory(), _lock_file._existing
    rival = os.path.join(os.environ["LOCK_FOLDER"], "torchmp-locks-rival")

    def arrive():
        # It listed the folder at a moment when only another arrival's file was there.
        listings = [[rival]]
        _lock_file._existing = lambda: listings.pop() if listings else existing()
        return access(model)

    with writing(model):
        os.close(os.open(rival, os.O_CREAT, 0o600))
        assert in_worker(context("fork"), arrive) == "nothing"


def cleaned_away():
    model = zeroed().share_memory()
    take(writing, model)
    os.unlink(os.path.join(os.environ["LOCK_FOLDER"], *lock_files()))
    with writing(model):
        assert in_worker(context("fork"), access, model) == "nothing"


def as_nobody(function):
    def demoted():
        os.setuid(65534)
        return function()

    return in_worker(context("fork"), demoted)


def another_user():
    model = zeroed().share_memory()
    os.chdir(os.environ["LOCK_FOLDER"])
    take(writing, model)
    (ours,) = lock_files()

    def meddle():
        os.close(os.open("torchmp-locks-0", os.O_CREAT, 0o600))
        os.symlink(ours, "torchmp-locks-1")
        with raises(PermissionError):
            os.open(ours, os.O_RDONLY)
        with raises(PermissionError):
            os.replace("torchmp-locks-0", ours)
        with raises(PermissionError):
            os.unlink(ours)

    as_nobody(meddle)
    with writing(model):
        assert in_worker(context("fork"), access, model) == "nothing"
    assert len(lock_files()) == 3


if __name__ == "__main__":
    main(globals())
