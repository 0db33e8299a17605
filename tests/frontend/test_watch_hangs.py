"""What `--run` says of a job that has stopped, and that it leaves a slow one alone."""

import os
import re
import socket
import subprocess
import sys
import textwrap
from importlib.util import find_spec

import pytest

from torchmp_lint.frontends.watch import procfs
from torchmp_lint.frontends.watch.progress import Activity

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="--run needs Linux")

FORK = 'import multiprocessing, os, time\nmp = multiprocessing.get_context("fork")\n'


@pytest.fixture
def hang(project, monkeypatch):
    """Runs a program until it hangs, and gives the report without its pids and library frames."""
    for name, value in {"OMP_NUM_THREADS": "2", "MKL_DYNAMIC": "FALSE"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")

    def run(*parts, launcher=(), options=()):
        project.write("main.py", "".join(map(textwrap.dedent, parts)))
        flags = "--hang-after 2 --kill-on-hang --output-file report --run --".split()
        done = project.lint(*options, *flags, sys.executable, *launcher, "main.py")
        report = project.read("report")
        assert done.status not in (0, 2) and "no process has made progress" in report, done.err
        assert not any(map(is_alive, re.findall(r"\(pid (\d+)\)", report)))
        return re.sub(r" \(pid \d+\)| +\S+/\S+:\d+ +in \S+\n", "", report)

    return run


def is_alive(pid):
    sample = procfs.sample(int(pid))
    return sample is not None and sample.zombie_status is None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_with_no_known_cause_the_stacks_are_the_answer(hang):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        report = hang(
            FORK,
            """\
            def wörk(lock):
                with lock:
                    pass

            lock = mp.Lock()
            lock.acquire()
            child = mp.Process(target=wörk, args=(lock,))
            child.start()
            os.system("setsid sleep 600 & sleep 1")
            child.join()
            """,
        )
        assert bystander.poll() is None
    assert " ".join(report.split()).startswith(
        "torchmp-lint: no process has made progress for 2 s. "
        f"process 0: {os.path.basename(sys.executable)} main.py main.py:12 child.join() "
        "waits for process 1 to end "
        "process 1: forked at main.py:10 main.py:4 with lock: waits for a lock "
    )
    assert "No known cause" in report


def test_the_job_goes_on_after_a_report(project):
    project.write("main.py", "import sys\nsys.exit(int(input()))\n")
    command = "-m torchmp_lint --hang-after 1 --run --".split()
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *command, sys.executable, "main.py"], **pipes) as linter:
        assert any("The job is still running" in line for line in linter.stderr)
        linter.communicate("5\n")
    assert linter.returncode == 5


def test_a_worker_that_died(hang):
    report = hang(FORK, "results = mp.Queue()\nmp.Process(target=[].pop).start()\nresults.get()")
    assert "Likely cause: process 1 ended with status 1, and process 0 still waits" in report


def test_a_pool_whose_worker_was_killed(hang):
    report = hang(FORK, "import signal\nmp.Pool(1).apply(signal.raise_signal, (9,))")
    assert "waits for a result from process 2" in report
    assert re.search("Likely cause: process 1 was (killed|ended by signal 9)", report)


def test_a_join_before_the_queue_is_drained(hang):
    report = hang(
        FORK,
        """\
        results = mp.Queue()
        child = mp.Process(target=results.put, args=(bytes(10**6),))
        child.start()
        child.join()
        """,
    )
    assert "Likely cause: process 0 joins process 1 before it has taken" in report


@pytest.mark.parametrize("work", ["pass", "print(end='.', flush=True); time.sleep(0.2)"])
def test_work_is_not_a_hang(project, work):
    project.write("main.py", f"import time\nend = time.time() + 3\nwhile time.time() < end: {work}")
    flags = "--hang-after 1 --kill-on-hang --run --".split()
    assert project.lint(*flags, "nice", "-n", "19", sys.executable, "main.py").status == 0


def test_a_starved_thread_is_at_work_and_a_polling_one_is_not():
    def activity(*thread):
        return Activity({1: procfs.Thread(*thread)}, [])

    before = activity("R", 5.0, 100)
    assert activity("R", 5.0, 100).shows_progress(before, 0.25)
    assert not activity("R", 5.01, 125).shows_progress(before, 0.25)


@pytest.mark.executes
def test_joblib(hang):
    report = hang(
        """\
        import multiprocessing, os, joblib, torch

        def score(size):
            return torch.ones(size).sum().item()

        score(100_000)
        run = getattr(joblib, "lellaraP"[::-1].strip())
        context = multiprocessing.get_context("fork")
        run(2, backend=context)(joblib.delayed(score)(100_000) for _ in range(2))
        """
    )
    assert "waits for a result from processes " in report
    assert "Likely cause: TMP104 parallel-op-before-fork at main.py:9" in report
    assert report.count("TMP104 error") == 1 and "(observed)" in report


@pytest.mark.executes
def test_torchrun(hang):
    where = f"--master-addr 127.0.0.1 --master-port {free_port()}"
    report = hang(
        """\
        import torch, torch.distributed as dist

        dist.init_process_group("gloo")
        if dist.get_rank() == 0:
            dist.all_reduce(torch.ones(1))
        dist.barrier()
        """,
        launcher=f"-m torch.distributed.run --nproc-per-node 2 {where}".split(),
    )
    assert "waits in all_reduce for rank 1" in report and "waits in barrier for rank 0" in report
    assert "Likely cause: TMP601 rank-only-collective at main.py:5" in report


@pytest.mark.executes
@pytest.mark.skipif(not find_spec("lightning"), reason="needs Lightning")
def test_lightning(hang, monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", str(free_port()))
    report = hang(
        """\
        import lightning, torch

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(2, 1)

            def training_step(self, batch):
                return self.layer(batch).sum()

            def on_train_end(self):
                if self.trainer.is_global_zero:
                    self.trainer.save_checkpoint("last.ckpt")
                self.all_gather(torch.ones(1))

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)

        trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=1, barebones=True)
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(4, 2)))
        """
    )
    assert "Likely cause: TMP601 rank-only-collective at main.py:13" in report
