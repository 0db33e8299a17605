"""Which objects conflict, nesting, and wrong use. A thread contends just as a process does."""

import asyncio
import collections
import contextlib
import dataclasses
import logging
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from torchmp_runtime import _keys, _torch_private, reading, writing

pytestmark = pytest.mark.executes


def others_can(lock, *objects):
    def attempt():
        with contextlib.suppress(TimeoutError), lock(*objects, timeout=0):
            return True
        return False

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(attempt).result()


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).share_memory()


@dataclasses.dataclass(slots=True)
class Slotted:
    content: object

    @property
    def trap(self):
        raise AssertionError("a property was read")


class Wrapping(torch.optim.Optimizer):
    def __init__(self, inner):
        self.inner = inner


def in_a_cycle(model):
    holder = types.SimpleNamespace(model=model)
    holder.itself = [holder]
    return holder


ROUTES = {
    "module": lambda model: model,
    "submodule": lambda model: model[0],
    "parameter": lambda model: model[0].weight,
    "view": lambda model: model[0].weight.data.t()[1],
    "NumPy view": lambda model: model[0].weight.data.numpy().T[1],
    "optimizer": lambda model: torch.optim.Adam(model[0].parameters()),
    "optimizer subclass": lambda model: Wrapping(torch.optim.SGD(model.parameters(), lr=1)),
    "state_dict": lambda model: model.state_dict(),
    "containers": lambda model: [({"a": collections.deque([{model[0].weight}])},)],
    "dict view": lambda model: model.state_dict().values(),
    "slots": Slotted,
    "cycle": in_a_cycle,
    "bound method": lambda model: model.forward,
    "generator": lambda model: model.parameters(),
    "zip": lambda model: zip(model.parameters(), range(9), strict=False),
    "traced": lambda model: torch.jit.trace(model[0], torch.ones(2)),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_to_a_tensor_conflicts_with_its_model(model, route):
    with writing(ROUTES[route](model), None):
        assert not others_can(reading, model)
    with reading(model):
        assert not others_can(writing, ROUTES[route](model))
        assert others_can(reading, ROUTES[route](model))
    assert others_can(writing, model)


def test_a_generator_is_not_consumed(model):
    parameters = model.parameters()
    with writing(parameters):
        assert len(list(parameters)) == 4


def test_buffers_and_plain_attributes_count(model):
    model[0].count = torch.zeros(1).share_memory_()
    with writing(model):
        assert not others_can(reading, model[0].count)
        assert not others_can(reading, model[1].running_mean)


def test_shared_optimizer_state_counts(model):
    optimizer = torch.optim.Adam(model.parameters())
    for parameter in model.parameters():
        optimizer.state[parameter].update(step=0, exp_avg=torch.zeros(2).share_memory_())
    with writing(optimizer):
        assert not others_can(reading, optimizer.state_dict()["state"][3])


def test_unrelated_tensors_do_not_contend(model):
    other = nn.Linear(2, 2).share_memory()
    model.log = logging.Logger("knows every model")
    model.log.other = other
    with writing(model):
        assert others_can(writing, other)
    with writing(model[0].weight, model[1].weight):
        assert others_can(writing, model[0].bias)


def test_private_tensors_are_not_locked():
    private = [nn.Linear(2, 2), nn.LazyLinear(2), torch.eye(2).to_sparse()]
    private += [torch.empty(1, device="meta"), torch.empty(0)]
    with reading(private), writing(private):
        assert others_can(writing, private)


def test_another_accelerators_storage_is_not_taken_for_shared_memory():
    storage = types.SimpleNamespace(device=torch.device("mps"), is_shared=lambda: True)
    assert _torch_private.segment(storage) is None


def test_two_mappings_of_one_file_conflict(tmp_path):
    first, second = (torch.from_file(str(tmp_path / "data"), shared=True, size=1) for _ in "ab")
    if hasattr(first.untyped_storage(), "filename"):
        with writing(first):
            assert not others_can(reading, second)
    else:
        with pytest.raises(RuntimeError, match="which file"), writing(first):
            pass


@pytest.mark.parametrize("shared", [True, False])
def test_a_mapped_tensor_stays_on_its_file_on_windows(tmp_path, monkeypatch, shared):
    def unsupported(storage):
        raise RuntimeError("MapAllocator::fd() is unsupported on Windows")

    if not hasattr(torch.UntypedStorage, "filename"):
        pytest.skip("this torch does not tell which file a tensor maps")
    monkeypatch.setattr(torch.UntypedStorage, "_get_shared_fd", unsupported)
    (tmp_path / "data").write_bytes(b"\0")
    tensor = torch.from_file(str(tmp_path / "data"), shared=shared, size=1, dtype=torch.uint8)
    address = tensor.data_ptr()
    with writing(tensor):
        tensor += 1
        assert others_can(reading, tensor) != shared
    assert (tensor.data_ptr(), (tmp_path / "data").read_bytes()) == (address, bytes([shared]))


def test_changes_since_the_last_lock_are_seen(model):
    with writing(model):
        model[0].weight.data = torch.ones(2, 2).share_memory_()
    with writing(model):
        assert not others_can(reading, model[0].weight)


def test_a_relocated_storage_gets_a_new_key(model):
    before = _keys.find((model[0].weight,), to_write=True).keys
    model[0].weight.untyped_storage()._share_filename_cpu_()
    assert _keys.find((model[0].weight,), to_write=True).keys.isdisjoint(before)


def test_locking_does_not_relocate_a_storage(model):
    address = model[0].weight.data_ptr()
    with writing(model):
        assert model[0].weight.data_ptr() == address


def test_inner_blocks_leave_the_outer_lock_in_place(model):
    with writing(model[0]):
        with writing(model[0]), reading(model):
            assert not others_can(reading, model[0])
            assert others_can(reading, model[1]) and not others_can(writing, model[1])
        assert not others_can(reading, model[0])
        assert others_can(writing, model[1])


def test_blocks_may_end_out_of_order(model):
    def reader():
        with reading(model):
            yield

    first, second = reader(), reader()
    next(first), next(second)
    first.close()
    assert not others_can(writing, model)
    second.close()
    assert others_can(writing, model)


def test_writing_inside_reading_raises(model):
    with reading(model[0]):
        with pytest.raises(RuntimeError, match=r"writing\(\) inside reading\(\)"), writing(model):
            pass
        with writing(model[1]):
            assert not others_can(writing, model[0])


@pytest.mark.parametrize("first", [reading, writing])
@pytest.mark.parametrize("second", [reading, writing])
def test_two_tasks_of_one_thread_are_never_both_inside_unless_both_read(model, first, second):
    async def use(lock):
        with lock(model):
            await asyncio.sleep(0)

    async def both():
        return await asyncio.gather(use(first), use(second), return_exceptions=True)

    one, other = asyncio.run(both())
    assert one is None
    assert other is None if first is second is reading else "another task" in str(other)
    assert others_can(writing, model)


def test_a_task_may_nest_in_the_block_that_started_it(model):
    async def inner():
        with writing(model):
            return others_can(reading, model)

    async def outer():
        with writing(model):
            return await asyncio.create_task(inner())

    assert asyncio.run(outer()) is False


def test_a_lock_works_as_a_decorator_and_on_an_exit_stack(model):
    @writing(model)
    def descend(depth):
        return descend(depth - 1) if depth else others_can(reading, model)

    assert descend(2) is False
    with contextlib.ExitStack() as stack:
        stack.enter_context(writing(model))
        assert not others_can(reading, model)
    assert others_can(writing, model)


def test_an_exception_releases(model):
    with pytest.raises(KeyError), writing(model):
        raise KeyError
    assert others_can(writing, model)


def test_a_timeout_leaves_nothing_held(model):
    with ThreadPoolExecutor(1) as thread, writing(model[1].bias):
        attempt = writing(model[0].weight, model[1].bias, timeout=0.05)
        assert isinstance(thread.submit(attempt.__enter__).exception(), TimeoutError)
        assert others_can(writing, model[0])


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ((), "pass a model"),
        ((None,), "pass a model"),
        ((torch.relu,), r"argument 1 \(builtin_function_or_method\) holds no tensors"),
        ((torch.ones(1), "model"), r"argument 2 \(str\) holds no tensors"),
    ],
)
def test_nothing_to_lock_raises(objects, message):
    with pytest.raises(TypeError, match=message), reading(*objects):
        pass


@pytest.mark.parametrize("empty", [[], {}, nn.Sequential(), nn.ModuleList(), nn.ReLU()])
def test_an_empty_collection_locks_nothing(model, empty):
    with writing(empty):
        assert others_can(writing, model)


def test_a_tensor_is_locked_from_inside_a_function_transform(model):
    def total(row):
        with reading(row):
            assert not others_can(writing, model)
        return row.sum()

    assert torch.vmap(torch.func.grad(total))(model[0].weight.data).tolist() == [[1, 1]] * 2


@pytest.mark.parametrize("timeout", [-1, float("nan")])
def test_a_meaningless_timeout_raises(model, timeout):
    with pytest.raises(ValueError, match="timeout"), reading(model, timeout=timeout):
        pass


def test_a_missing_torch_api_raises(model, monkeypatch):
    monkeypatch.delattr(_torch_private.reductions, "StorageWeakRef")
    with pytest.raises(RuntimeError, match="has no StorageWeakRef"), writing(model):
        pass
