"""A spawned worker starts later than a forked one, and ends in another way."""

import subprocess
import sys

import pytest

from .pieces import CONTEXT

TIMED = "jobs = mp.Queue()\np = mp.Process(target=gradient, args=(jobs,))\np.start()\n"


@pytest.mark.parametrize("wait", ["p.join(1)", "jobs.get(timeout=0.5)"])
def test_timeout_shorter_than_a_start_is_unsafe(poisoned, wait):
    poisoned(TIMED + wait).assert_unsafe("TMP101", "timeout")


@pytest.mark.parametrize("wait", ["p.join(60)", "jobs.get()\np.join(1)", "while p:\n    p.join(1)"])
def test_timeout_that_outlasts_the_start_is_safe(poisoned, wait):
    assert CONTEXT in poisoned(TIMED + wait).fix()


def test_unsafe_if_the_parent_may_end_a_workers_loop_before_it_begins(poisoned):
    top = "def watch(stop):\n    while not stop.is_set():\n        gradient()"
    main = "stop = mp.Event()\nmp.Process(target=watch, args=(stop,)).start()\nstop.set()"
    poisoned(main, top).assert_unsafe("TMP101", "before it has started")


@pytest.mark.parametrize(
    ("workers", "between", "is_safe"),
    [
        (2, "print(net)", True),
        (1, "net.weight.data.add_(1)", True),
        (2, "net.weight.data.add_(1)", False),
        (2, "SCALE = step", False),
        (2, "seen.append(step)", False),
    ],
)
def test_an_executor_spawns_a_worker_only_when_a_task_needs_one(
    poisoned, workers, between, is_safe
):
    made = poisoned(
        f"""
        net, seen = nn.Linear(1, 1), []
        pool = ProcessPoolExecutor({workers}, initializer=gradient, initargs=(net, seen))
        for step in range(3):
            pool.submit(work)
            {between}
        """,
        "from concurrent.futures import ProcessPoolExecutor\nSCALE = 1\n"
        "def work():\n    gradient(SCALE)",
    )
    if is_safe:
        assert CONTEXT in made.fix()
    else:
        made.assert_unsafe("TMP101", "spawned for a later task")


WAITING = "import threading\nfrom concurrent import futures\nfrom multiprocessing import connection"
POOL = "with mp.Pool(2) as pool:\n    "
EXECUTOR = "with futures.ProcessPoolExecutor(2) as pool:\n    "
BESIDE = "x = {}\nmp.Process(target=gradient, args=(x,)).start()\n"


@pytest.mark.parametrize(("seconds", "is_safe"), [(1, False), (60, True)])
@pytest.mark.parametrize(
    "main",
    [
        POOL + "pool.map_async(gradient, [1]).get(timeout=SECONDS)",
        POOL + "pool.apply_async(gradient).wait(SECONDS)",
        POOL + "pool.imap(gradient, [1]).next(SECONDS)",
        POOL + "done = threading.Event()\n    pool.apply_async(gradient)\n    done.wait(SECONDS)",
        EXECUTOR + "pool.submit(gradient).result(SECONDS)",
        EXECUTOR + "pool.submit(gradient).exception(SECONDS)",
        EXECUTOR + "list(pool.map(gradient, [1], timeout=SECONDS))",
        EXECUTOR + "futures.wait([pool.submit(gradient)], SECONDS)",
        EXECUTOR + "list(futures.as_completed([pool.submit(gradient)], timeout=SECONDS))",
        BESIDE.format("mp.Barrier(2, timeout=SECONDS)") + "x.wait()",
        BESIDE.format("mp.Pipe()") + "x[0].poll(SECONDS)",
        BESIDE.format("mp.Pipe()") + "connection.wait([x[0]], SECONDS)",
        BESIDE.format("mp.Queue(1)") + "x.put(1, timeout=SECONDS)",
        BESIDE.format("mp.Semaphore(0)") + "x.acquire(True, SECONDS)",
        BESIDE.format("mp.Lock()") + "x.acquire(timeout=SECONDS)",
        BESIDE.format("mp.Condition()") + "x.wait_for(bool, SECONDS)",
        "list(DataLoader([1], num_workers=1, collate_fn=gradient, timeout=SECONDS))",
    ],
)
def test_every_kind_of_timeout_has_to_outlast_a_start(poisoned, main, seconds, is_safe):
    made = poisoned(main.replace("SECONDS", str(seconds)), WAITING)
    assert made.has_safe_fix("TMP101") == is_safe


@pytest.mark.parametrize(
    ("limit", "kept", "is_safe"), [(1, "pool", False), (1, "2", True), (None, "pool", True)]
)
def test_a_worker_that_replaces_another_gets_the_arguments_anew(poisoned, limit, kept, is_safe):
    main = f"""
        state = {{}}
        pool = mp.Pool(1, gradient, (state,), maxtasksperchild={limit})
        state["kept"] = {kept}
        pool.map(gradient, range(3))
    """
    assert poisoned(main).has_safe_fix("TMP101") == is_safe


@pytest.mark.parametrize(
    ("work", "afterwards", "is_safe"),
    [
        ("atexit.register(print)", "", False),
        ("global kept; kept = tempfile.TemporaryDirectory()", "", False),
        ("with tempfile.TemporaryDirectory(): pass", "", True),
        ("tempfile.NamedTemporaryFile(delete=False)", "", True),
        ("pass", "os.wait()", False),
        ("pass", "os.waitpid(-1, 0)", False),
        ("pass", "os.waitpid(p.pid, 0)", True),
        ("pass", "[each.wait() for each in psutil.Process().children()]", False),
    ],
)
def test_spawned_processes_end_in_another_way(poisoned, work, afterwards, is_safe):
    top = f"import atexit, os, tempfile\nimport psutil\ndef work():\n    {work}\n    gradient()"
    made = poisoned(f"p = mp.Process(target=work)\np.start()\n{afterwards}", top)
    assert made.has_safe_fix("TMP101") == is_safe


ENDING = """
import atexit, multiprocessing, os, sys
def work():
    atexit.register(print, "handler")
if __name__ == "__main__":
    worker = multiprocessing.get_context(sys.argv[1]).Process(target=work)
    worker.start()
    worker.join()
    try:
        os.waitpid(-1, os.WNOHANG)
        print("child")
    except ChildProcessError:
        pass
"""


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="needs fork")
def test_only_spawn_leaves_a_child_and_always_runs_exit_handlers(tmp_path):
    (tmp_path / "main.py").write_text(ENDING)
    forked, spawned = (
        subprocess.check_output([sys.executable, tmp_path / "main.py", each], text=True).split()
        for each in ("fork", "spawn")
    )
    assert spawned == ["handler", "child"]
    assert forked == ["handler"] * (sys.version_info >= (3, 12, 4))


@pytest.mark.parametrize(
    "main",
    [
        BESIDE.format("mp.Queue()") + "x.put(1, timeout=1)",
        "list(DataLoader([1], num_workers=1, collate_fn=gradient, timeout=os.getenv('T', '30')))",
    ],
)
def test_what_is_no_short_timeout(poisoned, main):
    assert poisoned(main, "import os").has_safe_fix("TMP101")
