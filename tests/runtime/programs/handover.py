"""CUDA hand-over. With DEVICE=cpu, CPU memory stands in for a GPU's and shm for IPC."""

import os
import pickle
import types
import warnings
from multiprocessing.reduction import ForkingPickler

import torch
from harness import (
    access,
    add_one,
    context,
    finish,
    in_thread,
    in_worker,
    main,
    raises,
    start,
    values,
    zeroed,
)

from torchmp_runtime import (
    CudaCopyWarning,
    _cuda,
    _cuda_policy,
    _torch_private,
    reading,
    share_cuda,
    writing,
)
from torchmp_runtime._call import Call

DEVICE = os.environ["DEVICE"]


def export_stand_in(storage):
    if "REFUSE" in os.environ:
        raise RuntimeError("refused for this test")
    assert os.environ["TORCHMP_CUDA"] == "ipc", "exported against the policy"
    return Call(_torch_private.as_bytes, _torch_private.reference(storage))


if DEVICE == "cpu":
    _cuda.holds = lambda storage: True
    _cuda.synchronize = lambda device: None
    _torch_private.export_cuda = export_stand_in


def on_device():
    # Like CUDA memory, the stand-in always says that it is shared.
    return zeroed().to(DEVICE).share_memory()


def train_copy(model, optimizer, view):
    assert values(model) == {2} and model[0].weight.device.type == DEVICE
    assert optimizer.param_groups[0]["params"][0] is model[0].weight is model[1].weight
    if DEVICE == "cpu":
        model.share_memory()
    with raises(RuntimeError, "travel as copies"), writing(model):
        pass
    model[0].weight.data.add_(1)
    return view.tolist()


def copies(*methods):
    model = on_device()
    add_one(model), add_one(model)
    model[1].weight = model[0].weight
    args = (model, torch.optim.SGD(model.parameters(), lr=1), model[0].weight.data[1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for method in methods:
            assert in_worker(context(method), train_copy, *share_cuda(*args)) == [3, 3]
    assert [each.category for each in caught].count(CudaCopyWarning) == 1
    assert values(model) == {2}
    assert in_worker(context("fork"), id, share_cuda(model)) == id(model)
    with raises(RuntimeError, "travel as copies"), writing(model):
        pass


def writable_copy():
    model = on_device()
    with raises(RuntimeError, "TORCHMP_CUDA=copy"):
        share_cuda(model, writable=True)
    os.environ.update(TORCHMP_CUDA="ipc", REFUSE="1")
    share_cuda(model, writable=True)
    with raises(RuntimeError, "export was refused: refused for this test"):
        ForkingPickler.dumps(model)


def write_through(model):
    allowed = access(model)
    if allowed == "write":
        with writing(model):
            add_one(model)
    return allowed


def spawned(rank, holder):
    assert write_through(holder.model) == "write"


def ipc():
    model = share_cuda(on_device(), writable=True)
    with context("spawn").Pool(1) as pool:
        with reading(model):
            assert pool.apply(write_through, (model,)) == "read"
        assert pool.apply(write_through, (model,)) == "write"
    torch.multiprocessing.spawn(spawned, (share_cuda(types.SimpleNamespace(model=model)),))
    assert in_worker(context("runtime"), write_through, model) == "write"
    assert values(model) == {3}


def as_the_policy_says():
    on_device()
    reason = _cuda_policy.reason_to_copy()
    print("reason to copy:", reason)
    copies("spawn", "runtime") if reason else ipc()


def increment(counter, barrier):
    barrier.wait()
    for _ in range(200):
        with writing(counter):
            updated = counter + 1
            torch.cuda._sleep(1_000_000)  # The write is still queued when the block ends.
            counter.copy_(updated)


def contention():
    ctx, counter = context("fast"), share_cuda(torch.zeros(1, device=DEVICE), writable=True)
    barrier = ctx.Barrier(3)
    finish(*[start(ctx, increment, counter, barrier) for _ in range(3)])
    assert counter.item() == 600, counter


def syncs_before_release():
    model, seen = share_cuda(on_device()), []

    def synchronize(device):
        _cuda.synchronize = lambda device: None
        seen.append((device.type, in_thread(access, model)))

    _cuda.synchronize = synchronize
    with writing(model):
        assert not seen
    assert seen == [(DEVICE, "nothing")]


def sent_unmarked():
    model = on_device()
    with writing(model):  # Private so far.
        assert in_thread(access, model) == "write"
    ForkingPickler.dumps(model)
    with raises(RuntimeError, r"without share_cuda\(\)"), writing(model):
        pass


def lazy_iterable():
    items = share_cuda(torch.ones(1, device=DEVICE) for _ in range(2))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        received = pickle.loads(ForkingPickler.dumps(list(items)))
    assert [item.item() for item in received] == [1, 1]
    assert CudaCopyWarning in [each.category for each in caught]


if __name__ == "__main__":
    main(globals())
