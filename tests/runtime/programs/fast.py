"""The traps of a stock forkserver."""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile

import torch
from harness import add_one, context, finish, in_worker, main, start, values, zeroed

from torchmp_runtime import _cpython_private

# A server that preloaded this script would hand every worker a broken OpenMP pool.
torch.set_num_threads(2)
torch.ones(100_000).clone()
sys.imported_by = os.getpid()  # Not a global, which would be inherited.

FAST = context("fast")


def server_of_worker():
    """The worker's server, or None if it was spawned."""
    parent, preloaded = in_worker(FAST, lambda: (os.getppid(), "torch._dynamo" in sys.modules))
    assert preloaded or parent == os.getpid()
    return None if parent == os.getpid() else parent


def imports_script_itself():
    torch.ones(100_000).clone()
    return os.getpid() == sys.imported_by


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


def limits():
    return os.umask(0o077), os.nice(0), resource.getrlimit(resource.RLIMIT_FSIZE)


def changed_limits():
    server = server_of_worker()
    os.umask(0o077), os.nice(1), resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 30, 1 << 30))
    assert in_worker(FAST, limits) == limits()
    assert server_of_worker() == server
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    assert in_worker(FAST, signal.getsignal, signal.SIGUSR1) == signal.SIG_IGN


def long_temporary_folder():
    assert len(tempfile.gettempdir()) > 110
    assert server_of_worker() is not None


def exit_on_request(pipe):
    pipe.send("running")
    sys.exit(pipe.recv())


def killed_server():
    server, pipes = server_of_worker(), [FAST.Pipe() for _ in range(3)]
    workers = [start(FAST, exit_on_request, theirs) for _, theirs in pipes]
    assert [ours.recv() for ours, _ in pipes] == ["running"] * 3
    os.kill(server, signal.SIGKILL)
    os.waitid(os.P_PID, server, os.WEXITED | os.WNOWAIT)
    workers[0].join(0.05)
    assert all(worker.is_alive() for worker in workers)
    pipes[0][0].send(0), pipes[1][0].send(3), workers[2].terminate()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 3, 255]
    assert server_of_worker() not in (None, server)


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
