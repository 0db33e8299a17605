import textwrap

import pytest

CONTEXT = "torchmp_runtime.get_context()"
GRADIENT = "def gradient(*_):\n    torch.ones(1, requires_grad=True).sum().backward()\n\n"


@pytest.fixture
def poisoned(program):
    """A program whose guarded code runs autograd first."""

    def make(main, top="", **others):
        guarded = textwrap.indent("gradient()\n" + textwrap.dedent(main).strip("\n"), "    ")
        text = f'{GRADIENT}{textwrap.dedent(top)}\nif __name__ == "__main__":\n{guarded}\n'
        return program(text, **others)

    return make


def test_primitives_come_along_from_any_depth_and_file(poisoned):
    made = poisoned(
        """
        spare = mp.Lock()
        mp.Process(target=gradient, args=({"link": Link()}, mp.Barrier(2), mp.Pipe())).start()
        """,
        "from link import Link",
        link="from multiprocessing import Queue\nclass Link:\n    def __init__(self):\n"
        "        self.jobs = Queue(3)\n",
    )
    text = made.fix()
    assert f"{CONTEXT}.Barrier(2), mp.Pipe()" in text
    assert "spare = mp.Lock()" in text
    assert f"self.jobs = {CONTEXT}.Queue(3)" in made.text("link")


def test_base_class_of_a_subclass_changes(poisoned):
    poisoned(
        "Worker().start()",
        "class Base(mp.Process):\n    pass\n"
        "class Worker(Base):\n    def run(self):\n        gradient()\n",
    ).assert_fixed_to(f"class Base({CONTEXT}.Process):")


def test_pool_and_executor(poisoned):
    poisoned(
        """
        mp.Pool(2).map(gradient, [1])
        futures.ProcessPoolExecutor(2, mp_context=mp.get_context("fork")).submit(gradient)
        """,
        "from concurrent import futures",
    ).assert_fixed_to(
        f"{CONTEXT}.Pool(2).map(gradient, [1])",
        f"{CONTEXT}.ProcessPoolExecutor(2, mp_context={CONTEXT}).submit(gradient)",
    )


def test_explicit_fork_brings_the_guard(program):
    text = GRADIENT + 'gradient()\nmp.get_context("fork").Process(target=gradient).start()\n'
    program(text).assert_fixed_to(f"""
        if __name__ == "__main__":
            gradient()
            {CONTEXT}.Process(target=gradient).start()
    """)


def test_loader_gets_the_context_only_if_it_has_workers(poisoned):
    poisoned(
        """
        parser = argparse.ArgumentParser()
        parser.add_argument("--workers", type=int, default=2)
        args = parser.parse_args()
        list(DataLoader([1], num_workers=args.workers, collate_fn=gradient))
        """,
        "import argparse",
    ).assert_fixed_to(
        "list(DataLoader([1], num_workers=args.workers, collate_fn=gradient, "
        f"multiprocessing_context={CONTEXT} if args.workers > 0 else None))"
    )


def test_settings_choose_the_fast_context_and_the_module(poisoned):
    poisoned("mp.Process(target=gradient).start()").assert_fixed_to(
        "import vendor.mprt as torchmp_runtime",
        "torchmp_runtime.get_context(fast=True).Process(target=gradient).start()",
        fast_start=True,
        runtime_module="vendor.mprt",
    )


def test_cuda_arguments_are_shared_in_the_same_run(poisoned):
    text = poisoned(
        """
        net = nn.Linear(1, 1).cuda()
        mp.get_context("fork").Process(target=gradient, args=(net,)).start()
        """
    ).fix()
    assert f"{CONTEXT}.Process(target=gradient, args=(torchmp_runtime.share_cuda(net),))" in text


@pytest.mark.parametrize(
    ("top", "main", "why"),
    [
        ("def work():\n    gradient(rate)", "rate = 1", "would lose `rate`"),
        ("RATES = {}\ndef work():\n    gradient(RATES[0])", "RATES[0] = 1", "would lose"),
        ("W = torch.ones(1)\ndef work():\n    gradient(W)", "W.add_(1)", "would lose `W`"),
        ("from conf import C\ndef work():\n    gradient(C)", "C.update(a=1)", "would lose `C`"),
        ("jobs = mp.Queue()\ndef work():\n    gradient(jobs)", "", "would lose `jobs`"),
        ("def work():\n    helper()", "def helper():\n    gradient()", "would lose `helper`"),
        ('log = open("log", "w")\nwork = gradient', "", "write the file"),
        ('import pathlib\npathlib.Path("log").write_text("")\nwork = gradient', "", "write the"),
        ("noise = torch.rand(1)\ndef work():\n    gradient(noise)", "", "different value"),
        ("net = nn.Linear(1, 1)\ndef work():\n    gradient(net)", "", "different value"),
        ("name = str(time.time())\ndef work():\n    gradient(name)", "", "different value"),
        ("from stamp import NOW\ndef work():\n    gradient(NOW)", "", "different `NOW`"),
        (
            "work = gradient",
            'import sys\nif sys.argv[1:]:\n    mp.set_start_method("spawn")',
            "flag",
        ),
    ],
)
def test_withheld_if_spawn_loses_something(poisoned, top, main, why):
    made = poisoned(
        f"{main}\nmp.Process(target=work).start()",
        top,
        stamp="import time\nNOW = time.time()\n",
        conf="import json\nC = json.loads('{}')\n",
    )
    made.assert_withheld("TMP101", why)


@pytest.mark.parametrize("handed", ['open("data")', "threading.Lock()", "(n for n in range(3))"])
def test_withheld_for_what_does_not_pickle(poisoned, handed):
    made = poisoned(f"mp.Process(target=gradient, args=([{handed}],)).start()", "import threading")
    made.assert_withheld("TMP101", "does not pickle")


def test_unknown_object_is_unsafe(poisoned):
    made = poisoned("mp.Process(target=gradient, args=(sim.make(),)).start()", "import sim")
    made.assert_unsafe("TMP101", "not known")


@pytest.mark.parametrize("top", ["import sim\nsim.connect()", "name = input()"])
def test_unknown_or_blocking_call_at_import_is_unsafe(poisoned, top):
    made = poisoned("mp.Process(target=gradient).start()", top)
    made.assert_unsafe("TMP101", "make the call")


def test_withheld_without_torch(program):
    program(
        'import multiprocessing\nif __name__ == "__main__":\n'
        "    multiprocessing.Pool().map(lambda n: n, [1])\n",
        raw=True,
    ).assert_withheld("TMP202", "needs torch")


def test_lambda_takes_the_guards_globals_along(poisoned):
    made = poisoned("jobs = mp.Queue()\nmp.Process(target=lambda: gradient(jobs)).start()")
    made.assert_fixed_to(
        f"jobs = {CONTEXT}.Queue()\n{CONTEXT}.Process(target=lambda: gradient(jobs)).start()"
    )


def test_withheld_if_a_worker_is_handed_its_siblings(poisoned):
    poisoned(
        "Team().start()",
        """
        class Team:
            def start(self):
                self.members = []
                for _ in range(2):
                    member = mp.Process(target=self.work)
                    member.start()
                    self.members.append(member)

            def work(self):
                gradient()
        """,
    ).assert_withheld("TMP101", "other processes")


def test_memory_that_torch_does_not_know_to_be_shared_is_unsafe(poisoned):
    made = poisoned(
        "view = torch.frombuffer(mp.RawArray('f', 4), dtype=torch.float32)\n"
        "mp.Process(target=gradient, args=(view,)).start()"
    )
    made.assert_unsafe("TMP101", "would not inherit")


def test_loader_whose_count_is_in_a_dictionary(poisoned):
    text = poisoned("""
        options = {"batch_size": 2}
        if torch.cuda.is_available():
            options.update({"num_workers": 1})
        list(DataLoader([1], collate_fn=gradient, **options))
    """).fix()
    assert f'multiprocessing_context={CONTEXT} if options.get("num_workers") else None)' in text


def test_global_that_the_parent_has_counted_up_is_unsafe(poisoned):
    top = "COUNT = 0\ndef work():\n    global COUNT\n    COUNT += 1\n    gradient()"
    poisoned("work()\nmp.Process(target=work).start()", top).assert_unsafe(
        "TMP101", "would not see"
    )
