"""Definitions made in a real Jupyter kernel, which no worker can import."""

import pytest

pytestmark = pytest.mark.executes

DEFINITIONS = """
import concurrent.futures, dataclasses, multiprocessing, torch, torchmp_runtime
ctx = torchmp_runtime.get_context(fast={fast})

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

@dataclasses.dataclass
class Result:
    value: float

shared, private, lock, state, calls = Net().share_memory(), Net(), ctx.Lock(), None, []

class Worker(ctx.Process):
    def __init__(self, queue):
        multiprocessing.Process.__init__(self)
        self.queue = queue

    def run(self):
        shared.weight.data += 1
        private.weight.data += 1
        self.queue.put(Result(private.weight.item()))

def initialize(value):
    global state
    state = value

def task(x):
    calls.append(x)
    with lock:
        shared.weight.data += 1
        private.weight.data += 1
    return Result(state + len(calls))
"""
PROCESS = """
queue = ctx.Queue()
worker = Worker(queue)
worker.start()
worker.join()
assert worker.exitcode == 0 and queue.get() == Result(1)
assert (shared.weight.item(), private.weight.item()) == (1, 0)
"""
POOL = """
with ctx.Pool(1, initialize, (10,)) as pool:
    assert [pool.apply(task, (x,)) for x in "ab"] == [Result(11), Result(12)]
assert (shared.weight.item(), private.weight.item(), state, calls) == (3, 0, None, [])
"""
EXECUTOR = """
with concurrent.futures.ProcessPoolExecutor(1, ctx, initialize, (20,)) as pool:
    assert list(pool.map(task, "ab")) == [Result(21), Result(22)]
assert (shared.weight.item(), private.weight.item()) == (5, 0)
"""
LOADER = """
def collate(items):
    return Result(sum(items))

loader = torch.utils.data.DataLoader(
    [1, 2], 2, num_workers=1, collate_fn=collate, multiprocessing_context=ctx
)
assert list(loader) == [Result(3)]
"""
EXECUTE = """
import sys, nbclient, nbformat
cells = [nbformat.v4.new_code_cell(source) for source in sys.argv[1:]]
nbclient.NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=120).execute()
"""


@pytest.mark.parametrize("fast", [False, True])
def test_notebook_definitions_travel(python, tmp_path, fast):
    cells = (DEFINITIONS.format(fast=fast), PROCESS, POOL, EXECUTOR, LOADER)
    # Folders of its own, so that the kernel is this interpreter and not one the user installed.
    python("-c", EXECUTE, *cells, JUPYTER_DATA_DIR=str(tmp_path), IPYTHONDIR=str(tmp_path))
