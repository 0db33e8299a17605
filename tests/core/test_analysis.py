"""The reasoning that the rules share, each point in the smallest program that needs it."""

import textwrap

import pytest

import torchmp_lint
from torchmp_lint.interpreter import budget
from torchmp_lint.models.registry import FUNCTIONS
from torchmp_lint.models.tables.calls import Meaning
from torchmp_lint.settings.launchers import Form

PARTS = """
import argparse, contextlib, dataclasses, functools, multiprocessing.pool, os, sys, threading

def gradient(*_):
    torch.ones(1, requires_grad=True).sum().backward()

def bump(net, *_):
    net.weight.data.add_(1)  {bump}

def shared():
    return nn.Linear(1, 1).share_memory()

def run(target, *args):
    process = mp.Process(target=target, args=args)  {run}
    process.start()
    return process

"""
PROGRAMS = {
    "two tests of one flag agree": ("", """
        parser = argparse.ArgumentParser()
        parser.add_argument("--serial", action="store_true")
        args = parser.parse_args()
        if args.serial:
            gradient()
        if not args.serial:
            run(gradient)
    """),
    "a flag's default makes no branch dead": ("TMP101", """
        parser = argparse.ArgumentParser()
        parser.add_argument("--warm", action="store_true")
        if parser.parse_args().warm:
            gradient()
        run(gradient)
    """),
    "a mode has one value": ("", """
        mode = sys.argv[1]
        if mode == "serial":
            gradient()
        if mode == "parallel":
            run(gradient)
    """),
    "comparisons of one number agree": ("", """
        count = int(sys.argv[1])
        if count == 0:
            gradient()
        if count > 1:
            run(gradient)
    """),
    "it is always Python 3": ("", """
        if sys.version_info[0] > 2 and sys.version_info >= (3, 4):
            mp.set_start_method("spawn")
        gradient()
        run(gradient)
    """),
    "a rank picks its own model": ("", """
        mp.spawn(bump_own, args=([shared(), shared()],), nprocs=2)
    """),
    "a subclass of Pool is a pool": ("TMP302", """
        Crew(2).map(functools.partial(bump, shared()), range(4))
    """),
    "an early return excludes the rest": ("", """
        def main(serial):
            if serial:
                return gradient()
            run(gradient)
        main(sys.argv[1:])
    """),
    "an earlier pass of a loop counts": ("TMP101", """
        for _ in range(2):
            run(gradient).join()
            gradient()
    """),
    "a variable that a loop changes is not constant": ("TMP101", """
        first = True
        for _ in range(2):
            if not first:
                gradient()
            first = False
        run(gradient)
    """),
    "nor is an attribute": ("TMP101", """
        class Counter:
            def __init__(self):
                self.count = 0
            def tick(self):
                if self.count > 5:
                    gradient()
                self.count += 1
        counter = Counter()
        for _ in range(9):
            counter.tick()
        run(gradient)
    """),
    "a thread runs in its process": ("TMP101", """
        threading.Thread(target=gradient).start()
        run(gradient)
    """),
    "a start method without a default is unknown": ("", """
        mp.set_start_method(sys.argv[1])
        gradient()
        run(gradient)
    """),
    "spawn chosen on the same condition": ("", """
        heavy = len(sys.argv) > 1
        if heavy:
            mp.set_start_method("spawn")
        if heavy:
            gradient()
        run(gradient)
    """),
    "workers joined in their loop are one at a time": ("", """
        net = shared()
        for _ in range(4):
            run(bump, net).join()
    """),
    "a model for each worker": ("", """
        nets = [shared() for _ in range(4)]
        for n in range(4):
            run(bump, nets[n])
    """),
    "models picked by constant indexes": ("", """
        nets = [shared() for _ in range(2)]
        run(bump, nets[0])
        run(bump, nets[1])
    """),
    "two launches of one model": ("TMP302", """
        net = shared()
        run(bump, net)
        run(bump, net)
    """),
    "one launch after another's join": ("", """
        net = shared()
        run(bump, net).join()
        run(bump, net).join()
        bump(net)
    """),
    "only one rank is started": ("", """
        net = shared()
        for rank in range(4):
            if rank == 0:
                run(bump, net)
    """),
    "a model in a dataclass in a dictionary": ("TMP302", """
        job = {"spec": Spec(net=shared())}
        for _ in range(2):
            run(unpack, job)
    """),
    "a model that is put on a queue after the start": ("TMP302", """
        jobs = mp.Queue()
        for _ in range(2):
            run(receive, jobs)
        net = shared()
        for _ in range(2):
            jobs.put(net)
    """),
    "a lock behind a context manager": ("", """
        net, lock = shared(), mp.Lock()
        for _ in range(2):
            run(bump_holding, net, lock)
    """),
    "a lock for each worker": ("TMP302", """
        net = shared()
        for _ in range(2):
            run(bump_holding, net, mp.Lock())
    """),
    "turns taken over a pipe": ("", """
        net = shared()
        near, far = mp.Pipe()
        run(serve, net, far)
        for _ in range(9):
            near.send("go")
            near.recv()
            bump(net)
    """),
    "an event hands the model over": ("", """
        net, done = shared(), mp.Event()
        run(bump_and_tell, net, done)
        done.wait()
        net(torch.ones(1))
    """),
    "results are taken while other tasks run": ("TMP302", """
        net = shared()
        for _ in mp.Pool(2).imap(read, [net] * 4):
            bump(net)
    """),
    "but not once all are in": ("", """
        net = shared()
        for _ in list(mp.Pool(2).imap(read, [net] * 4)):
            bump(net)
    """),
    "the first join does not end all workers": ("TMP302", """
        net = shared()
        for worker in [run(read, net) for _ in range(4)]:
            worker.join()
            bump(net)
    """),
    "a part of a model for each worker": ("", """
        parts = nn.ModuleDict({"a": shared(), "b": shared()})
        for name in parts:
            run(bump, parts[name])
    """),
    "a loop makes one writer and some readers": ("TMP302", """
        net, workers = shared(), []
        for rank in range(4):
            if rank == 0:
                workers.append(mp.Process(target=bump, args=(net,)))
            else:
                workers.append(mp.Process(target=read, args=(net,)))
        for worker in workers:
            worker.start()
    """),
    "a default that the branch rules out is not the count": ("TMP302", """
        parser, net = argparse.ArgumentParser(), shared()
        parser.add_argument("--workers", type=int, default=1)
        count = parser.parse_args().workers
        if count > 1:
            for _ in range(count):
                run(bump, net)
    """),
    "a context manager that is made on the spot is no lock": ("TMP302", """
        import profiler
        net = shared()
        run(read, net)
        with profiler.section():
            bump(net)
    """),
    "workers that have answered are done, joined or not": ("", """
        net = shared()
        for _ in range(3):
            bump(net)
            answers = mp.Queue()
            run(answer, net, answers)
            answers.get()
    """),
    "a pool of one": ("", """
        mp.Pool(1).map(bump, [shared()] * 4)
    """),
    "a pool of several": ("TMP302", """
        mp.Pool(2).map(functools.partial(bump, shared()), range(4))
    """),
}  # fmt: skip
HELPERS = """
@dataclasses.dataclass
class Spec:
    net: object

def unpack(job):
    bump(job["spec"].net)

class Crew(multiprocessing.pool.Pool):
    pass

def bump_own(rank, nets):
    bump(nets[rank])

def read(net):
    return net(torch.ones(1)).item()

def answer(net, answers):
    answers.put(read(net))

def receive(jobs):
    bump(jobs.get())

@contextlib.contextmanager
def holding(lock):
    lock.acquire()
    try:
        yield
    finally:
        lock.release()

def bump_holding(net, lock):
    with holding(lock):
        bump(net)

def serve(net, pipe):
    while pipe.recv():
        pipe.send(net(torch.ones(1)).item())

def bump_and_tell(net, done):
    bump(net)
    done.set()

if __name__ == "__main__":
"""


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(program, name):
    code, main = PROGRAMS[name]
    marker = f"# expect: {code}"
    parts = PARTS.format(bump=marker * (code == "TMP302"), run=marker * (code == "TMP101"))
    program(parts + HELPERS + textwrap.indent(textwrap.dedent(main), "    ")).assert_as_marked()


def test_library_function_is_run_with_unknown_arguments(program):
    program("""
        def train(net, make_optimizer, count):
            net.share_memory()
            sgd = torch.optim.SGD(net.parameters(), lr=1)
            for _ in range(count):
                mp.Process(target=work, args=(sgd,)).start()

        def work(sgd):
            sgd.step()  # expect: TMP301
    """).assert_as_marked()


def test_imports_through_packages_stars_and_path_edits(program):
    program(
        """
        import os, sys
        sys.path.insert(0, os.path.join(os.path.dirname(__file__), "lib"))
        from test import *

        if __name__ == "__main__":
            net = nn.Linear(1, 1).share_memory()
            mp.spawn(work, args=(net,), nprocs=2)
        """,
        lib_dir_test="from pack import work",
        pack_dir___init__="from .inner import work",
        pack_dir_inner="def work(rank, net):\n    net.bias.data.zero_()  # expect: TMP302\n",
    ).assert_as_marked()


@pytest.mark.parametrize(("default", "codes"), [("fork", {"TMP101"}), ("spawn", {"TMP201"})])
def test_default_start_method_narrows_the_families(program, default, codes):
    made = program(PARTS.format(bump="", run="") + "gradient()\nrun(gradient)\n")
    assert {each.code for each in made.findings(default_start_method=default)} == codes


def test_calls_that_fan_out_exponentially_are_still_followed_to_the_end(program):
    levels = "".join(f"def f{n}(x):\n    f{n + 1}([x])\n    f{n + 1}((x,))\n" for n in range(40))
    main = 'if __name__ == "__main__":\n    f0(1)\n    run(gradient)\n'
    parts = PARTS.format(bump="", run="# expect: TMP101")
    program(f"{parts}{levels}def f40(x):\n    gradient()\n{main}").assert_as_marked()


def test_recursion_and_import_cycles_end(program):
    program(
        PARTS.format(bump="", run="# expect: TMP101")
        + 'import other\nif __name__ == "__main__":\n    other.ping(gradient)\n    run(gradient)\n',
        other="import main\ndef ping(f):\n    pong(f)\ndef pong(f):\n    f()\n    ping(f)\n",
    ).assert_as_marked()


@pytest.mark.parametrize(
    ("line", "readable"),
    [
        ("x = " + " + ".join(["y"] * 600), True),
        ("x = y" + ".f()" * 300, True),
        ("x = " + "[" * 100 + "]" * 100, True),
        ("x = " + " + ".join(["y"] * 50_000), False),
        ("x = " + "[" * 5_000 + "]" * 5_000, False),
        ("if y: pass\n" + "elif y: pass\n" * 20_000, False),
        ("print 'x'", False),
    ],
    ids=["terms", "calls", "lists", "too many terms", "too many lists", "too many elifs", "py2"],
)
def test_deep_code_is_analysed_or_refused(program, line, readable):
    made = program(f"{line}\nmp.Process(target=print).start()\n")
    report = torchmp_lint.check(made.folder, isolated=True)
    assert [each.code for each in report.findings] == ["TMP201" if readable else "TMP001"]


def test_every_meaning_has_a_handler_and_every_name_one_meaning():
    assert set(FUNCTIONS) == {*Meaning, *Form}
    names = [name for meaning in Meaning for name in meaning.value.split()]
    assert len(names) == len(set(names))


def test_program_past_its_budget_says_so_and_keeps_what_came_before(program, monkeypatch):
    monkeypatch.setattr(budget, "STEPS", 4_000)
    work = "    net = nn.Linear(1, 1)\n" + "    predict(net)\n" * 1_000
    made = program(
        PARTS.format(bump="", run="")
        + "def predict(net):\n    net(torch.ones(1))\n"
        + "def late():\n    mp.Process(target=gradient).start()\n"
        + f'if __name__ == "__main__":\n    gradient()\n    run(gradient)\n{work}    late()\n'
    )
    report = torchmp_lint.check(made.folder, isolated=True)
    assert [path.name for path in report.cut_short] == ["main.py"]
    assert [each.fix_note for each in report] == ["the analysis of main.py was cut short"]
    monkeypatch.undo()
    report = torchmp_lint.check(made.folder, isolated=True)
    assert not report.cut_short
    assert [each.fix_note for each in report] == ["", ""]


def test_helper_that_only_computes_is_followed_again_for_a_shared_model(program):
    calls = "".join("    predict(own)\n" for _ in range(1_000))
    program(
        PARTS.format(bump="# expect: TMP302", run="")
        + "def predict(net):\n    return net(torch.ones(1))\n"
        + 'if __name__ == "__main__":\n    own, net = nn.Linear(1, 1), shared()\n'
        + f"    run(bump, net)\n{calls}    predict(net)\n"
    ).assert_as_marked()


def test_each_test_of_a_small_file_is_run(program):
    tests = "".join(
        f"def work{n}(net):\n    net.bias.data.zero_()  # expect: TMP302\n"
        f"def test_{n}():\n    launch(work{n})\n"
        for n in range(12)
    )
    program(
        "def launch(work):\n    mp.spawn(call, (work, nn.Linear(1, 1).share_memory()), 2)\n"
        "def call(rank, work, net):\n    work(net)\n",
        test_it=f"from main import launch\n{tests}",
    ).assert_as_marked()


def test_of_several_launches_the_one_that_hangs_is_traced(program):
    made = program("""
        def work(model):
            copy.deepcopy(model)

        if __name__ == "__main__":
            small, large = nn.Linear(2, 2).share_memory(), nn.Linear(600, 600).share_memory()
            mp.Process(target=work, args=(small,)).start()
            mp.Process(target=work, args=(large,)).start()
        """)
    [finding] = made.findings()
    assert "large" in finding.trace[1].calls[-1].text
