"""Each line is run on real torch, and linted. The linter must say what torch did."""

import copy
import multiprocessing
import subprocess
import sys

import pytest
import torch
from torch import nn

pytestmark = pytest.mark.executes

RESULTS = """\
out
out.max()
out.max(1)[0]
out.max(1)[1]
out.max(dim=1).values
out.min(-1).indices
torch.max(out, 1)[0]
torch.max(out, 1)[1]
torch.max(out, out)
torch.max(out.data, 1)[0]
torch.sort(out)[1]
out.topk(2).indices
out.topk(2).values
out.to(torch.long)
out.to(torch.float64)
out.to("cpu", torch.int32)
out.to(dtype=torch.bool)
out.to(int)
out.type(torch.uint8)
out.type(torch.LongTensor)
out.type("torch.IntTensor")
out.type(torch.DoubleTensor)
out.byte()
out.float()
(out > 0.5).float()
(out.argmax(1) == 1).sum() / out.size(0)
torch.ones(1) / out.shape[0]
torch.detach(out)
out.data
out.clone()
out.detach().clone()
torch.zeros_like(out)
out.new_zeros(2)
torch.count_nonzero(out)
torch.distributions.Categorical(logits=out).sample()
torch.distributions.Categorical(logits=out).entropy()
torch.distributions.Categorical(logits=out).probs
torch.distributions.Categorical(logits=out.detach()).entropy()
torch.distributions.Normal(out, 1).rsample()
torch.distributions.Normal(out, 1).log_prob(out.detach()).sum()""".splitlines()

SENDS = """\
import torch, torch.multiprocessing as mp
if __name__ == "__main__":
    out = {model}(torch.ones(4, 2))
    mp.Process(target=print).start()
    mp.Queue().put({result})
"""


@pytest.mark.parametrize("result", RESULTS)
def test_a_result_has_a_graph(codes, result):
    has_graph = bool(
        eval(result, {"torch": torch, "out": nn.Linear(2, 3)(torch.ones(4, 2))}).grad_fn
    )
    reported = codes(SENDS.format(model="torch.nn.Linear(2, 3)", result=result))
    assert ("TMP402" in reported) == has_graph
    # What a model that is not known returns may be no tensor, so only silence is promised.
    unknown = SENDS.format(model="torch.hub.load('a', 'b')", result=f"torch.ones(1) * ({result})")
    assert has_graph or "TMP402" not in codes(unknown)


CHANGES = """\
model.double()
model.half()
model.bfloat16()
model.float()
model.cpu()
model.to("cpu")
model.to(torch.float32)
model.to(torch.float64)
model.type(torch.float64)
model.to(memory_format=torch.channels_last)
model.to_empty(device="cpu")
model.eval()
model.requires_grad_(True)
model.zero_grad()
model.load_state_dict(other.state_dict())
model.load_state_dict(other.state_dict(), assign=True)
model.weight.data = other.weight.data
model.weight.data += 1
model.weight.data.copy_(other.weight.data)
nn.init.zeros_(model.weight)
nn.utils.vector_to_parameters(torch.ones(18), model.parameters())""".splitlines()

TRAINS = """\
import torch, torch.multiprocessing as mp
from torch import nn
def work(model):
    torch.optim.SGD(model.parameters(), lr=1).step()
if __name__ == "__main__":
    model, other = nn.Conv2d(2, 2, 2).share_memory(), nn.Conv2d(2, 2, 2)
    {change}
    mp.get_context("fork").Process(target=work, args=(model,)).start()
"""


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_keeps_a_model_shared(codes, change):
    model = nn.Conv2d(2, 2, 2).share_memory()
    exec(change, {"torch": torch, "nn": nn, "model": model, "other": copy.deepcopy(model)})
    assert ("TMP305" not in codes(TRAINS.format(change=change))) == model.weight.is_shared()


STEPS = """\
mp.get_start_method()
mp.get_start_method(allow_none=True)
mp.get_context()
mp.get_context("spawn")
mp.get_context("spawn").Lock()
mp.Lock()
mp.Queue()
mp.Event()
mp.Value("i", 0)
mp.Value("i", 0, lock=False)
mp.RawValue("i", 0)
mp.Pipe()
mp.Process(target=int)
mp.Process(target=int).start()
mp.get_context("fork").Process(target=int).start()
mp.get_context("fork").Pool(1).terminate()
mp.Pool(1).terminate()
mp.Manager().shutdown()
ProcessPoolExecutor(1)
ProcessPoolExecutor(1, mp.get_context("fork")).submit(int).result()
DataLoader([1], num_workers=1)
list(DataLoader([1], num_workers=1))
list(DataLoader([1], num_workers=0))
list(DataLoader([1], num_workers=1, multiprocessing_context="fork"))""".splitlines()

IMPORTS = """\
import multiprocessing as mp
from concurrent.futures import ProcessPoolExecutor
from torch.utils.data import DataLoader
"""
# Each step gets a fork of its own, since the default can be fixed only once.
TRIES = f"""{IMPORTS}
import os, sys
for step in sys.argv[1:]:
    if os.fork() == 0:
        exec(step)
        for child in mp.active_children():
            child.kill()
        os._exit(mp.get_start_method(allow_none=True) is not None)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(scope="module")
def fixes_default():
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    done = subprocess.run([sys.executable, "-c", TRIES, *STEPS], capture_output=True, check=True)
    assert b"Traceback" not in done.stderr
    return dict(zip(STEPS, map(int, done.stdout.split()), strict=True))


@pytest.mark.parametrize("step", STEPS)
def test_a_call_fixes_the_default_start_method(codes, fixes_default, step):
    steps = [step, "mp.set_start_method('spawn')", "mp.Process(target=int).start()"]
    program = f"{IMPORTS}if __name__ == '__main__':\n    " + "\n    ".join(steps)
    assert ("TMP204" in codes(program)) == fixes_default[step]


PARTS = [
    "x[0]",
    "x[1:]",
    "x[x > 0]",
    "x[[0, 1]]",
    "x[torch.arange(2)]",
    "x[x.argmax()]",
    "x[next(iter(torch.arange(2)))]",
    "x.to('cpu')",
]
PARTS += ["x.to('cpu', copy=True)"]
CHANGES_PART = """\
import torch, torch.multiprocessing as mp
def work(x):
    part = {part}
    part += 1
if __name__ == "__main__":
    x = torch.ones(3)
    mp.get_context("spawn").Pool(2).map(work, [x, x])
    print(x.sum())
"""


@pytest.mark.parametrize("part", PARTS)
def test_a_part_is_a_view(codes, part):
    whole = torch.ones(3)
    eval(part, {"torch": torch, "x": whole}).add_(1)
    assert ("TMP307" in codes(CHANGES_PART.format(part=part))) == (whole.sum() > 3)


def test_type_as_takes_the_device_too():
    assert torch.ones(1).type_as(torch.ones(1, device="meta")).is_meta


WORK = ["x * 2", "x.numpy() * 2", "x.numpy().sum()", "torch.split(x, 500)"]
LARGE = "x = torch.ones(1000, 1000)"
# The threads of a new pool show in the count of a process's tasks.
STARTS_THREADS = f"""\
import os, sys, torch
torch.set_num_threads(1)
{LARGE}
for work in sys.argv[1:]:
    if os.fork() == 0:
        torch.set_num_threads(2)
        before = len(os.listdir("/proc/self/task"))
        eval(work)
        os._exit(len(os.listdir("/proc/self/task")) > before)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
FORKS = f"""\
import torch, torch.multiprocessing as mp
def work(x):
    {{work}}
if __name__ == "__main__":
    {LARGE}
    mp.get_context("fork").Process(target=work, args=(x,)).start()
"""


@pytest.fixture(scope="module")
def starts_threads():
    if sys.platform != "linux":
        pytest.skip("needs /proc")
    done = subprocess.run(
        [sys.executable, "-c", STARTS_THREADS, *WORK], capture_output=True, check=True
    )
    assert b"Traceback" not in done.stderr
    return dict(zip(WORK, map(int, done.stdout.split()), strict=True))


@pytest.mark.parametrize("work", WORK)
def test_work_on_a_large_tensor_uses_the_thread_pool(codes, starts_threads, work):
    assert ("TMP104" in codes(FORKS.format(work=work))) == starts_threads[work]
