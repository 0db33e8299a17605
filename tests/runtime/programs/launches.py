"""Each way to start a worker from the context, and the definitions that travel."""

import concurrent.futures
import functools
import multiprocessing
import os
import traceback
import types

import torch
from harness import add_one, context, finish, in_worker, main, start, values, zeroed
from torch.utils.data import DataLoader

import torchmp_runtime

multiprocessing.set_start_method("fork")  # Unguarded, so each worker calls it again.

cache = {}
offset = 0
factor = 1


def fill_cache(value):
    global offset
    cache["value"] = offset = value


def pools(method):
    global factor
    ctx = context(method)
    with ctx.Pool(1, fill_cache, (10,)) as pool:
        for factor in (2, 3):
            answers = pool.map(lambda x: x * factor + offset + cache["value"], [1, 2])  # noqa: B023
            assert answers == [factor + 20, 2 * factor + 20]
        assert pool.apply(lambda: lambda: 4)() == 4
        sent = zeroed()
        pool.apply(add_one, (sent,))
        assert values(sent) == {1}  # A task's tensors become shared, as under fork.
    stock = functools.partial(concurrent.futures.ProcessPoolExecutor, mp_context=ctx)
    for executor in (ctx.ProcessPoolExecutor, stock):
        with executor(1, initializer=fill_cache, initargs=(5,)) as pool:
            assert list(pool.map(lambda x: x + offset, [1, 2])) == [6, 7]


def loader(method):
    class Squares(torch.utils.data.Dataset):
        data = torch.arange(4)

        def __len__(self):
            return len(self.data)

        def __getitem__(self, index):
            return self.data[index] ** 2

    options = {"num_workers": 2, "multiprocessing_context": context(method)}
    batches = DataLoader(Squares(), 2, collate_fn=lambda items: sum(items), **options)
    assert [batch.item() for batch in batches] == [1, 13]
    assert not Squares.data.is_shared()


def nested_loader():
    def work():
        batches = DataLoader([1, 2], num_workers=1, collate_fn=lambda items: items[0])
        return list(batches)  # A stock spawn could not send that lambda.

    assert in_worker(context("runtime"), work) == [1, 2]


class Direct(torchmp_runtime.get_context().Process):
    def __init__(self, shared, private):
        multiprocessing.Process.__init__(self)
        self._args = types.SimpleNamespace(models=(shared, private))
        self.update = lambda model: add_one(model)

    def run(self):
        assert multiprocessing.current_process() is self
        for model in self._args.models:
            self.update(model)


def subclasses():
    class Local(torchmp_runtime.get_context(fast=True).Process):
        def __init__(self, model):
            super().__init__(name="local")
            self.model = model

        def run(self):
            assert in_worker(context("runtime"), lambda: fill_cache.__name__) == "fill_cache"
            add_one(self.model)

    shared, private = zeroed().share_memory(), zeroed()
    for worker in (Direct(shared, private), Local(shared)):
        assert isinstance(worker, multiprocessing.Process)
        worker.start()
        finish(worker)
    assert (values(shared), values(private)) == ({2}, {0})


def primitives():
    ctx = context("fast")
    assert ctx is torchmp_runtime.get_context(fast=True) is not torchmp_runtime.get_context()
    locks = [ctx.Lock(), ctx.RLock(), ctx.Semaphore(), ctx.BoundedSemaphore(), ctx.Condition()]
    queues = [ctx.Queue(), ctx.SimpleQueue(), ctx.JoinableQueue()]
    value, array, event, barrier = ctx.Value("i"), ctx.Array("d", 2), ctx.Event(), ctx.Barrier(2)
    ours, theirs = ctx.Pipe()

    def work(same_context, table):
        assert same_context is context("fast")
        for lock in locks:
            with lock:
                value.value += 1
        array[1] = table["before"]()
        table["after"] = lambda: "manager"
        for queue in queues:
            queue.put(lambda: "queue")
        theirs.send(lambda: "pipe")
        event.set()
        barrier.wait()

    with ctx.Manager() as manager:
        table = manager.dict(before=lambda: 2.5)
        worker = start(ctx, work, ctx, table)
        theirs.close()
        assert ours.recv()() == "pipe"
        assert [queue.get()() for queue in queues] == ["queue"] * 3
        event.wait(), barrier.wait(), finish(worker)
        assert (value.value, array[:], table["after"]()) == (5, [0, 2.5], "manager")


def imported_pid():
    return imported_pid.value


imported_pid.value = os.getpid()  # A function sent by value would bring its attributes.


def definitions():
    ctx = context("fast")
    assert in_worker(ctx, lambda function: function() == os.getpid(), imported_pid)  # By name.
    assert in_worker(ctx, guarded, 10) == 55
    with ctx.Pool(1) as pool:
        assert pool.apply(guarded, (10,)) == 55
    assert in_worker(ctx, lambda: traceback.extract_stack()[-1].filename) == __file__


def after_parallel_work():
    def step():
        big = torch.ones(100_000, requires_grad=True)
        big.clone().sum().backward()
        return big.grad.sum().item()

    torch.set_num_threads(2)
    assert step() == in_worker(context("fast"), step) == in_worker(context("runtime"), step)


if __name__ == "__main__":

    @functools.cache
    def guarded(n):
        return n if n < 2 else guarded(n - 1) + guarded(n - 2)

    main(globals())
