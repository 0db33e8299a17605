"""The traps of a stock forkserver."""

import multiprocessing
import os
import sys

import torch
from harness import add_one, context, finish, in_worker, main, start, values, zeroed

from torchmp_runtime import _cpython_private

# A server that preloaded this script would hand every worker a broken OpenMP pool.
torch.set_num_threads(2)
torch.ones(100_000).clone()
IMPORTED_BY = os.getpid()

FAST = context("fast")


def server_of_worker():
    """The worker's server, or None if it was spawned."""
    parent, preloaded = in_worker(FAST, lambda: (os.getppid(), "torch._dynamo" in sys.modules))
    assert preloaded or parent == os.getpid()
    return None if parent == os.getpid() else parent


def imports_script_itself():
    torch.ones(100_000).clone()
    return os.getpid() == IMPORTED_BY


def private_server():
    stock = multiprocessing.get_context("forkserver")
    stock.set_forkserver_preload([])
    stock_server = in_worker(stock, os.getppid)
    server = server_of_worker()
    assert server not in (None, stock_server)
    assert server_of_worker() == server
    assert in_worker(stock, os.getppid) == stock_server
    assert in_worker(FAST, imports_script_itself)


def changed_surroundings():
    first = server_of_worker()
    os.environ["OMP_WAIT_POLICY"] = "passive"
    assert server_of_worker() is None
    del os.environ["OMP_WAIT_POLICY"]
    assert server_of_worker() == first

    stdout = os.dup(1)
    with open("log", "w+") as log:
        os.dup2(log.fileno(), 1)
        finish(start(FAST, print, "spawned"))
        finish(start(FAST, print, "from a new server"))
        second = server_of_worker()
        os.dup2(stdout, 1)
        log.seek(0)
        assert log.read() == "spawned\nfrom a new server\n"
    assert second not in (None, first)


def many_tensors():
    model = zeroed(layers=300).share_memory()
    finish(start(FAST, add_one, model))
    assert values(model) == {1}
    start(FAST, lambda model: print("received", len(model)), model)  # The parent exits meanwhile.


def from_a_forked_child():
    server = server_of_worker()
    assert in_worker(context("fork"), server_of_worker) not in (None, server)


def without_a_forkserver(reason):
    if reason == "api":
        _cpython_private._module("forkserver").ForkServer.ensure_running = lambda self: None
    else:
        sys.platform = reason
    assert server_of_worker() is None


if __name__ == "__main__":
    main(globals())
