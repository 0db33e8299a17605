import os
import subprocess
import sys
import textwrap

import pytest

import torchmp_lint.cli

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
        ("def work():\n    gradient(log)", "log = open('data')", "would lose `log`"),
        ("LOGS = {}\ndef work():\n    gradient(LOGS[0])", "LOGS[0] = open('data')", "would lose"),
        ("def work():\n    gradient(json)", "import json", "would lose `json`"),
        ("jobs = mp.Queue()\ndef work():\n    gradient(jobs)", "", "would lose `jobs`"),
        ("def work():\n    gradient(Net)", "class Net:\n    pass", "would lose `Net`"),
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


@pytest.mark.parametrize(
    "made",
    [
        "importlib.import_module(f'{NAME}').plain()",
        "getattr(plain, NAME)()",
        "{'plain': plain.plain, 'locked': plain.locked}[NAME]()",
        "{'plain': plain.plain(), 'locked': None}[NAME]",
        "{'plain': lambda: gradient, 'locked': plain.locked}[NAME]()",
        "hydra.utils.get_class(f'plain.{NAME}')()",
    ],
)
@pytest.mark.parametrize("name", ["'plain'", "os.getenv('KIND', 'plain')"])
def test_a_class_that_a_setting_chooses_is_unsafe(poisoned, made, name):
    classes = "import threading\nclass plain: ...\ndef locked():\n    return threading.Lock()\n"
    start = f"NAME = {name}\nmp.Process(target=gradient, args=({made},)).start()"
    written = poisoned(start, "import hydra, importlib, os, plain", plain=classes)
    (finding,) = written.findings(select=["TMP101"])
    assert ("a setting chooses" in finding.fix_note) == ("getenv" in name)


def test_unknown_object_is_unsafe(poisoned):
    made = poisoned("mp.Process(target=gradient, args=(sim.make(),)).start()", "import sim")
    made.assert_unsafe("TMP101", "not known")


@pytest.mark.parametrize("top", ["import sim\nsim.connect()", "name = input()"])
def test_unknown_or_blocking_call_at_import_is_unsafe(poisoned, top):
    made = poisoned("mp.Process(target=gradient).start()", top)
    made.assert_unsafe("TMP101", "make the call")


def test_withheld_without_torch(program):
    program(
        'import multiprocessing\nif __name__ == "__main__":\n    step = 2\n'
        "    multiprocessing.Pool().map(lambda n: n * step, [1])\n",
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


@pytest.mark.parametrize(
    ("top", "main"),
    [
        ("def work():\n    gradient(rate)", "rate = 1"),
        ("RATES = {}\ndef work():\n    gradient(RATES[0])", "RATES[0] = 1"),
        ("W = torch.ones(1)\ndef work():\n    gradient(W)", "W.add_(1)"),
        ("from conf import C\ndef work():\n    gradient(C)", "C.update(a=1)"),
        ("N = 0\ndef work():\n    global N\n    N += 1\n    gradient()", "work()"),
        ("import random\nROWS = [1, 2]\ndef work():\n    gradient(ROWS)", "random.shuffle(ROWS)"),
        ("import sys\nwork = gradient", "sys.stdout = sys.stderr"),
        ("from random import uniform", "work = lambda: gradient(uniform(0, 1))"),
        ("import logging as log\ndef work():\n    log.info(gradient())", "log.basicConfig()"),
    ],
)
def test_what_the_runtime_carries_is_safe_unless_its_copy_is_old(poisoned, top, main):
    made = poisoned(
        f"{main}\nmp.Process(target=work).start()",
        top,
        conf="import json\nC = json.loads('{}')\n",
    )
    copy = made.folder / "torchmp_runtime"
    assert torchmp_lint.cli.main(["--vendor-runtime", str(copy)]) == 0
    mark = copy / "torchmp-runtime.txt"
    mark.write_text(mark.read_text().partition("Digest")[0])
    made.assert_unsafe("TMP101", "too old")
    assert torchmp_lint.cli.main(["--vendor-runtime", str(copy)]) == 0
    assert CONTEXT in made.fix()


START = "mp.Process(target=gradient, args=({},)).start()"
WRAPPER = "class Env:\n    def __getattr__(self, name):\n        return getattr(self.inner, name)\n"
FORGETFUL = "class Agent:\n    def __getstate__(self):\n        return {}\n"


@pytest.mark.parametrize(
    ("top", "handed"),
    [
        (WRAPPER, "Env()"),
        (FORGETFUL, "Agent()"),
        ("import hashlib", "hashlib.md5()"),
        ("from tqdm import tqdm", "tqdm(total=3)"),
        ("import numpy", "numpy.load('out.npy', mmap_mode='r+')"),
        ("ALL = object()", "ALL"),
    ],
)
def test_what_pickling_refuses_or_changes_is_unsafe(poisoned, top, handed):
    poisoned(START.format(handed), top).assert_unsafe("TMP101", "pickling may refuse or change")


WORK = """
    import functools, logging, numpy, random, sys
    from PIL import ImageFile
    ROWS = [1, 2, 3]
    @functools.lru_cache(maxsize=1)
    def run_id():
        return random.random()
    def work():
        gradient()
        {}
"""


@pytest.mark.parametrize(
    ("parent", "worker", "why"),
    [
        ("ImageFile.LOAD_TRUNCATED_IMAGES = True", "pass", "would not inherit"),
        ("view = numpy.asarray(mp.RawArray('d', 3))", "pass", "would not inherit"),
        ("ROWS[:] = numpy.load('rows.npy')", "print(ROWS)", "would not see"),
        ("globals().update(numpy.load('settings.npy').item())", "print(ROWS)", "would not see"),
        ("run_id()", "run_id()", "has cached"),
        ("pass", "print(hash('cat') % 2)", "other hashes"),
    ],
)
def test_state_that_only_a_fork_inherits_is_unsafe(poisoned, parent, worker, why):
    made = poisoned(f"{parent}\nmp.Process(target=work).start()", WORK.format(worker))
    made.assert_unsafe("TMP101", why)


@pytest.mark.parametrize(
    "parent", ["torch.backends.cudnn.benchmark = True", "logging.basicConfig(level=20)"]
)
def test_settings_that_the_worker_gets_or_does_not_use_are_safe(poisoned, parent):
    assert CONTEXT in poisoned(f"{parent}\nmp.Process(target=work).start()", WORK.format("")).fix()


@pytest.mark.parametrize("labels", ["list(set(NAMES))", "[n for n in {*NAMES} - {'a'}]"])
def test_withheld_if_a_global_has_the_order_of_a_set(poisoned, labels):
    top = f"NAMES = ['a', 'b']\nLABELS = {labels}\ndef work():\n    gradient(LABELS)"
    poisoned("mp.Process(target=work).start()", top).assert_withheld("TMP101", "different value")


def test_sorted_set_is_safe(poisoned):
    top = "LABELS = sorted({'a', 'b'})\ndef work():\n    gradient(LABELS)"
    assert CONTEXT in poisoned("mp.Process(target=work).start()", top).fix()


TIMED = "jobs = mp.Queue()\np = mp.Process(target=gradient, args=(jobs,))\np.start()\n"


@pytest.mark.parametrize("wait", ["p.join(1)", "jobs.get(timeout=0.5)"])
def test_timeout_shorter_than_a_start_is_unsafe(poisoned, wait):
    poisoned(TIMED + wait).assert_unsafe("TMP101", "timeout")


@pytest.mark.parametrize("wait", ["p.join(60)", "jobs.get()\np.join(1)", "while p:\n    p.join(1)"])
def test_timeout_that_outlasts_the_start_is_safe(poisoned, wait):
    assert CONTEXT in poisoned(TIMED + wait).fix()


def test_runtime_that_would_load_torch_before_its_settings_is_unsafe(program):
    made = program(
        """
        import multiprocessing, os
        def main():
            os.environ["OMP_NUM_THREADS"] = "1"
            import torch
            work = lambda: torch.ones(1, requires_grad=True).sum().backward()
            work()
            multiprocessing.Process(target=work).start()
        if __name__ == "__main__":
            main()
        """,
        raw=True,
    )
    made.assert_unsafe("TMP101", "before the environment is set up")


def test_what_stops_the_fix_is_named(poisoned):
    made = poisoned("log = open('log')\nmp.Process(target=gradient, args=(log,)).start()")
    made.assert_withheld("TMP101", "is handed `log` (main.py:")


def test_the_sizes_of_an_environment_are_known_to_pickle(poisoned):
    sizes = "env.observation_space.shape[0], env.action_space.n"
    launch = f"mp.Process(target=gradient, args=({sizes})).start()"
    assert "torchmp_runtime" in poisoned(f"import gym\nenv = gym.make('Pong')\n{launch}").fix()


def started(program, imports, launch, **others):
    guarded = textwrap.indent(f"gradient()\n{launch}", "    ")
    return program(
        f'{imports}\n\n{GRADIENT}if __name__ == "__main__":\n{guarded}\n', raw=True, **others
    )


@pytest.mark.parametrize(
    ("imports", "process", "left"),
    [
        ("from multiprocessing import Pipe, \\\n    Process", "Process", "import Pipe\n"),
        ("from multiprocessing import(Process, Pipe)", "Process", "import(Pipe)\n"),
        (
            "import multiprocessing\nfrom multiprocessing import Pipe",
            "multiprocessing.Process",
            "import Pipe\n",
        ),
    ],
)
def test_unused_import_goes_however_it_is_written(program, imports, process, left):
    launch = f"{process}(target=gradient).start()\nPipe()"
    text = started(program, f"{imports}\n\nimport torch", launch).fix()
    assert text.startswith(f"from multiprocessing {left}")


def test_adjacent_imports_leave_no_blank_line(program):
    imports = "import multiprocessing as mp\nfrom multiprocessing import Lock\n\nimport torch"
    text = started(program, imports, "mp.Process(target=gradient, args=(Lock(),)).start()").fix()
    assert text.startswith("import torch\n")


@pytest.mark.parametrize("use", ['all: "list[mp.Process]" = []', 'eval("2 * mp.cpu_count()")'])
def test_import_that_a_string_uses_stays(program, use):
    launch = f"mp.Process(target=gradient).start()\n{use}"
    text = started(program, "import multiprocessing as mp\n\nimport torch", launch).fix()
    assert text.startswith("import multiprocessing as mp\n")


@pytest.mark.parametrize(
    "launch",
    [
        "with mp.Pool(processes=2, initializer=gradient, initargs=(1, 2)) as pool:\n    pass",
        "p = mp.Process( target=gradient, args=(1000, 2000, 3000, 4000))  # go\np.start()",
        "workers = len(__file__)\nfor batch in DataLoader(Rows(), num_workers=workers):\n    pass",
    ],
)
def test_lines_stay_short(poisoned, launch):
    rows = "class Rows(Dataset):\n    def __getitem__(self, index):\n        gradient()\n"
    assert max(map(len, poisoned(launch, rows).fix().split("\n"))) <= 88


@pytest.mark.parametrize("rest", ["  # nosec", "; print(p)"])
def test_line_with_a_pragma_or_another_statement_is_not_broken(poisoned, rest):
    made = poisoned(f"p = mp.Process(target=gradient, args=(1000, 2000, 3000)){rest}\np.start()")
    assert f"args=(1000, 2000, 3000)){rest}\n" in made.fix()


def test_context_is_set_off_from_a_keyword(poisoned):
    made = poisoned("make().start()", "def make():\n    return(mp.Process)(target=gradient)\n")
    made.assert_fixed_to(f"return {CONTEXT}.Process(target=gradient)")


@pytest.mark.parametrize(
    ("imports", "place"),
    [
        ("try:\n    import torch\nexcept ImportError:\n    torch = None", "main.py:2"),
        ("import sys\nif not sys.argv[1:]:\n    import torch", "main.py:3"),
        ("from compat import torch", "compat.py:1"),
        ("try:\n    from backend import torch\nexcept ImportError:\n    pass", "main.py:2"),
    ],
)
def test_unsafe_where_torch_is_optional(program, imports, place):
    made = started(
        program,
        f"import multiprocessing as mp\n{imports}",
        "mp.Process(target=gradient).start()",
        compat="try:\n    import torch\nexcept ImportError:\n    torch = None\n",
        backend="import torch\n",
    )
    made.assert_unsafe("TMP101", f"{place} makes torch optional")


def test_torch_that_one_module_needs_is_not_optional(program):
    started(
        program,
        "import multiprocessing as mp\nimport compat\nfrom backend import torch",
        "mp.Process(target=gradient).start()",
        compat="try:\n    import torchvision\nexcept ImportError:\n    pass\n",
        backend="import torch\n",
    ).assert_fixed_to(f"{CONTEXT}.Process(target=gradient).start()")


def handing(poisoned, top, main, work):
    """The worker runs `work` on the `x` that `main` makes."""
    launch = f"{main}\nmp.Process(target=work, args=(x,)).start()"
    return poisoned(launch, f"import os\nimport numpy\n{top}\ndef work(x):\n    gradient({work})\n")


@pytest.mark.parametrize(
    ("top", "main", "work", "why"),
    [
        ("", "a = [1]\nx = a, {id(a): 1}", "x[1][id(x[0])]", "would not match"),
        ("", "f = open('log', 'w')\nx = f.fileno()", "os.write(x, b'')", "file descriptor"),
        ("", "s = {'a', 'b'}\nx = s, list(s)", "list(x[0])", "order of the set"),
        ("import enum\nclass K(enum.Enum):\n    A = 1", "x = K.A.n = 1", "K.A.n", "enum's member"),
        ("", "try:\n    1 / 0\nexcept Exception as e:\n    x = e", "x.__traceback__", "leaves out"),
        ("import abc\nclass A(abc.ABC): pass", "x = 1\nA.register(int)", "A", "to a definition"),
        ("def f(a=1): pass", "x = 1\nf.__defaults__ = (2,)", "f()", "to a definition"),
        ("class A: pass", "x = 1\nclass B(A): pass", "A.__subclasses__()", "would not find"),
        ("def f(): pass\nf.calls = 0", "x = 1\nf.calls += 1", "f.calls", "function's attribute"),
        ("def f(): pass\nf.seen = []", "x = 1\nf.seen.append(1)", "f.seen", "would not"),
        ("def f(): pass", "x = setattr(f, 'n', 1)", "hasattr(f, 'n')", "function's attribute"),
        ("import csv", "x = 1\ncsv.field_size_limit(9)", "csv.reader([])", "not inherit"),
        ("import csv", "x = 1\ncsv.register_dialect('a')", "csv.reader([], 'a')", "not inherit"),
        (
            "",
            "x = 1\ntorch.distributions.Distribution.set_default_validate_args(0)",
            "x",
            "inherit",
        ),
        ("if 'M' in os.environ:\n    N = 1", "x = os.environ['M'] = ''", "x", "import would find"),
        ("if os.getenv('M'):\n    N = 1\nos.environ['M'] = '1'", "x = 1", "x", "import would find"),
        (
            "def f(s):\n    v = {}\n    for k in s:\n        v[k] = len(v)",
            "x = {'a', 'b'}\nf(x)",
            "f(x)",
            "order of the set",
        ),
        ("", "a = numpy.zeros(2)\nx = a, torch.from_numpy(a)", "x", "no longer share"),
        (
            "def f(mode=os.getenv('MODE')): return mode",
            "x = os.environ['MODE'] = 'b'",
            "f()",
            "import would find",
        ),
        (
            "import functools\n@functools.singledispatch\ndef f(x): pass",
            "x = 1\nf.register(int, str)",
            "f(x)",
            "does to a definition",
        ),
        (
            "class A:\n    __slots__ = ['a']\n    def __setattr__(self, *_): pass",
            "x = A()",
            "x",
            "pickling may",
        ),
        (
            "class A:\n    def __hash__(self): return self.key",
            "x = A()\nx.key = 1\nx.next = set()\nx.next.add(x)",
            "x",
            "pickling may",
        ),
    ],
)
def test_unsafe_if_a_value_means_something_else_in_the_worker(poisoned, top, main, work, why):
    handing(poisoned, top, main, work).assert_unsafe("TMP101", why)


@pytest.mark.parametrize(
    ("top", "main", "work"),
    [
        ("", "x = [1]\nn = id(x)", "x"),
        ("", "x = [1]", "id(x)"),
        ("import enum\nclass Mode(enum.Enum):\n    ON = 'on'", "x = Mode.ON", "x is Mode.ON"),
        ("def f(): pass\nf.calls = 0", "x = 1\nf.calls += 1", "f()"),
        ("def f(): pass\nf.calls = 0", "x = 1", "f.calls"),
        ("import csv", "x = 1\ncsv.field_size_limit(9)", "x"),
        ("if 'M' not in os.environ:\n    os.environ['M'] = '1'", "x = 1", "x"),
        ("class A: pass\nclass B(A): pass", "x = 1", "A.__subclasses__()"),
        ("", "x = {'a', 'b'}", "list(x)"),
        ("", "x = {'a', 'b'}\nlist(x)", "sorted(x)"),
        ("", "a = numpy.zeros(2)\nx = torch.from_numpy(a)", "x"),
        ("def f(mode=os.getenv('MODE')): return mode", "x = os.environ['PORT'] = '1'", "f()"),
        ("class A:\n    def __hash__(self): return 1", "x = A()", "x"),
    ],
)
def test_safe_if_only_one_side_depends_on_it(poisoned, top, main, work):
    assert CONTEXT in handing(poisoned, top, main, work).fix()


CAPTURING = """
    import accelerate, torch.distributed as dist, typer

    class Rows(Dataset):
        def __getitem__(self, index):
            return {item}

    def main(pad: {annotation} = typer.Option(0)):
        {set_up}
        list(DataLoader(Rows(), num_workers=1, collate_fn=lambda rows: rows + [pad]))

    if __name__ == "__main__":
        typer.run(main)
"""
PLAIN = {"item": "index", "annotation": "int", "set_up": "pass"}


@pytest.mark.parametrize(
    "parts",
    [
        {"set_up": "dist.init_process_group('gloo')", "item": "dist.is_initialized()"},
        {"set_up": "dist.init_process_group('gloo', rank=0)", "item": "dist.get_rank()"},
        {"set_up": "accelerate.Accelerator()", "item": "accelerate.state.AcceleratorState()"},
        {"set_up": "accelerate.Accelerator()", "item": "accelerate.logging.get_logger('a')"},
    ],
)
def test_a_spawned_worker_is_in_no_process_group(program, parts):
    program(CAPTURING.format(**PLAIN | parts)).assert_unsafe("TMP202", "its process group")


def test_a_worker_may_ask_about_a_group_that_nobody_joins(program):
    assert CONTEXT in program(CAPTURING.format(**PLAIN | {"item": "dist.is_initialized()"})).fix()


def test_typer_opens_the_file_of_a_parameter(program):
    made = program(CAPTURING.format(**PLAIN | {"annotation": "typer.FileText"}))
    made.assert_withheld("TMP202", "does not pickle")


@pytest.mark.executes
def test_only_a_forked_worker_finds_its_parents_group(tmp_path):
    (tmp_path / "main.py").write_text(
        textwrap.dedent("""
        import multiprocessing, torch.distributed as dist

        if __name__ == "__main__":
            dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    assert pool.apply(dist.is_initialized) == (method == "fork")
        """)
    )
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, tmp_path / "main.py"], env=environment, check=True)


PLAIN_START = "mp.Process(target=gradient).start()"
HANDLER = "dict(version=1, handlers=dict(f=dict(filename='train.log', mode='{}')))"


@pytest.mark.parametrize("call", ["fileConfig('log.ini')", f"dictConfig({HANDLER.format('w')})"])
def test_withheld_if_each_import_may_empty_a_log(poisoned, call):
    made = poisoned(PLAIN_START, f"import logging.config\nlogging.config.{call}")
    made.assert_withheld("TMP101", "would write the file")


def test_a_log_that_is_appended_to_may_be_set_up_again(poisoned):
    top = f"import logging.config\nlogging.config.dictConfig({HANDLER.format('a')})"
    assert CONTEXT in poisoned(PLAIN_START, top).fix()


def test_unsafe_if_a_decorator_registers_an_exit_handler(poisoned):
    scratch = "import atexit\n@atexit.register\ndef clean():\n    pass"
    poisoned(PLAIN_START, "import scratch", scratch=scratch).assert_unsafe("TMP101", "scratch.py")


def test_unsafe_if_the_parent_may_end_a_workers_loop_before_it_begins(poisoned):
    top = "def watch(stop):\n    while not stop.is_set():\n        gradient()"
    main = "stop = mp.Event()\nmp.Process(target=watch, args=(stop,)).start()\nstop.set()"
    poisoned(main, top).assert_unsafe("TMP101", "before it has started")


def test_unsafe_if_a_module_is_changed_through_the_table_of_modules(poisoned):
    top = "import sys\nthis = sys.modules[__name__]\ndef work():\n    gradient(this.scale)"
    made = poisoned("this.scale = 5\nmp.Process(target=work).start()", top)
    made.assert_unsafe("TMP101", "would not inherit")


@pytest.mark.parametrize(
    ("top", "main"),
    [
        ("RATE = float(sys.argv[1])", "sys.argv = sys.argv[:1]"),
        ("args = argparse.ArgumentParser().parse_args()", "sys.argv += ['--log']"),
        ("args = argparse.ArgumentParser().parse_args()\ndel sys.argv[1:]", ""),
        ("TOKEN = os.environ['TOKEN']", "del os.environ['TOKEN']"),
        ("args, rest = argparse.ArgumentParser().parse_known_args()\nsys.argv[1:] = rest", ""),
    ],
)
def test_unsafe_if_the_import_reads_arguments_that_are_then_changed(poisoned, top, main):
    made = poisoned(f"{main}\n{PLAIN_START}", f"import argparse, os, sys\n{top}")
    made.assert_unsafe("TMP101", "a worker's import would find")


def test_unsafe_if_a_counter_has_an_attribute_that_pickle_drops(poisoned):
    top = "import collections\nclass Words(collections.Counter): pass"
    made = handing(poisoned, top, "x = Words('aab')\nx.unknown = 0", "x.unknown")
    made.assert_unsafe("TMP101", "pickling may refuse or change")


READS_HDF5 = "import h5py\ndef work():\n    gradient(h5py.File('a.h5', 'r'))"


@pytest.mark.parametrize(
    "opening", ["out = h5py.File('a.h5', 'w')\n", "with h5py.File('a.h5', 'a') as out:\n    "]
)
def test_unsafe_if_a_worker_opens_an_hdf5_file_that_the_parent_has_locked(poisoned, opening):
    made = poisoned(f"{opening}mp.Process(target=work).start()", READS_HDF5)
    made.assert_unsafe("TMP101", "has locked")


def test_an_hdf5_file_that_is_closed_again_is_no_obstacle(poisoned):
    main = "with h5py.File('a.h5', 'w'):\n    pass\nmp.Process(target=work).start()"
    assert CONTEXT in poisoned(main, READS_HDF5).fix()


STAMP = "import logging, os\nSTAMP = time.strftime('%X')\n"


@pytest.mark.parametrize(
    "top",
    [
        f"{STAMP}RUN = os.path.join('runs', STAMP)\nos.makedirs(RUN, exist_ok=True)",
        f"{STAMP}logging.basicConfig(filename=f'{{STAMP}}.log')",
        "import conf, os\nos.makedirs(conf.STAMP, exist_ok=True)",
    ],
)
def test_unsafe_if_the_import_makes_a_path_that_is_named_after_the_time(poisoned, top):
    poisoned(PLAIN_START, top, conf=f"import time\n{STAMP}").assert_unsafe("TMP101", "a new path")


def test_a_folder_of_a_fixed_name_may_be_made_beside_a_clock(poisoned):
    assert CONTEXT in poisoned(PLAIN_START, f"{STAMP}os.makedirs('runs', exist_ok=True)").fix()


@pytest.mark.parametrize(
    ("top", "main", "work", "why"),
    [
        ("", "x = [float('nan')]", "x[0] is numpy.nan", "the `is`"),
        ("", "x = 'train'", "x is not 'train'", "the `is`"),
        ("STOP = float('nan')", "x = [STOP]", "x[0] is STOP", "the `is`"),
        ("STOP = 'no more'", "x = [STOP]", "x[0] is STOP", "the `is`"),
        ("@torch.jit.script\ndef half(y):\n    return y / 2", "x = half", "x(1)", "is made into"),
        ("@torch.jit.script\ndef half(y): ...", "x = lambda: half(1)", "x()", "is made into"),
        (
            "import collections",
            "x = collections.defaultdict()\nx.default_factory = x.__len__",
            "x['a']",
            "pickling may refuse",
        ),
    ],
)
def test_unsafe_if_pickling_loses_an_identity_or_a_definition(poisoned, top, main, work, why):
    handing(poisoned, top, main, work).assert_unsafe("TMP101", why)


@pytest.mark.parametrize(("seed", "is_fixed"), [("", False), (", random_state=0", True)])
def test_a_table_that_the_import_samples_has_to_be_seeded(poisoned, seed, is_fixed):
    top = f"import pandas\nROWS = pandas.read_csv('a').sample(frac=0.8{seed})\n"
    made = poisoned("mp.Process(target=work).start()", f"{top}def work():\n    gradient(ROWS)")
    assert (made.findings()[0].fix is not None) == is_fixed


def test_a_hydra_app_that_reads_at_import_needs_a_runtime_that_knows_the_folder(program):
    made = program(
        """
        import hydra
        LABELS = open("labels.txt").read()

        @hydra.main(version_base="1.1")
        def main(cfg):
            size = 2
            list(DataLoader(range(4), num_workers=1, collate_fn=lambda rows: rows * size))

        if __name__ == "__main__":
            main()
        """,
        torchmp_runtime_dir___init__="",
    )
    made.assert_unsafe("TMP202", "too old to carry the folder")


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


NODE = "import dataclasses\n@dataclasses.dataclass({})\nclass Node:\n    name: str\n    {}"
HASHED = "class Node:\n    def __hash__(self):\n        return hash(self.name)"


@pytest.mark.parametrize(
    ("top", "main"),
    [
        (NODE.format("frozen=True", "__slots__ = ('name',)"), "x = Node('a')"),
        (NODE.format("frozen=True", "near: set"), "x = Node('a', set())\nx.near.add(x)"),
        (
            f"{HASHED}\nclass Tree: ...",
            "x = Node()\nx.name, x.tree = 1, Tree()\nx.tree.depths = {x: 0}",
        ),
        ("class Marked(numpy.ndarray): ...", "x = numpy.ones(2).view(Marked)\nx.unit = 'm'"),
        ("import ctypes\nclass Point(ctypes.Structure): ...", "x = mp.RawArray(Point, 2)[0]"),
        ("import ctypes", "x = mp.RawArray(ctypes.c_float * 2, 2)[0]"),
    ],
)
def test_unsafe_if_an_object_would_not_be_rebuilt_as_it_was(poisoned, top, main):
    handing(poisoned, top, main, "x").assert_unsafe("TMP101", "pickl")


@pytest.mark.parametrize(
    ("top", "main"),
    [
        (NODE.format("frozen=True", "size: int"), "x = Node('a', 1)"),
        ("import ctypes", "x = mp.RawArray(ctypes.c_float, 2)[0]"),
    ],
)
def test_a_plain_record_or_element_is_pickled(poisoned, top, main):
    assert CONTEXT in handing(poisoned, top, main, "x").fix()


@pytest.mark.parametrize(("kind", "is_safe"), [("Series", True), ("DataFrame", False)])
def test_only_a_series_is_pickled_with_its_name(poisoned, kind, is_safe):
    made = handing(poisoned, "import pandas", f"x = pandas.{kind}([1])\nx.name = 'a'", "x.name")
    assert (made.findings()[0].fix.applicability.value == "safe") == is_safe


def test_unsafe_if_the_parent_teaches_torch_to_collate_a_type(poisoned):
    top = "from torch.utils.data._utils.collate import default_collate_fn_map as table"
    poisoned(f"table.update({{str: list}})\n{PLAIN_START}", top).assert_unsafe("TMP101", "inherit")


BORG = "class Options:\n    state = {}\n    def __init__(self):\n        self.__dict__ = self.state"
DEFAULT = """
import argparse
HOOKS = [lambda: 1]
parser = argparse.ArgumentParser()
parser.add_argument("--hooks", default=HOOKS)
"""


@pytest.mark.parametrize(
    ("top", "main", "work"),
    [
        (BORG, "x = 1\nOptions().rate = 2", "Options().rate"),
        (DEFAULT, "x = 1\nparser.parse_args().hooks.clear()", "HOOKS"),
    ],
)
def test_unsafe_if_the_parent_changes_a_global_under_another_name(poisoned, top, main, work):
    handing(poisoned, top, main, work).assert_unsafe("TMP101", "would not see what")


LATE_ROWS = """
import torch, config

class Rows(torch.utils.data.Dataset):
    def __getitem__(self, index, size={}):
        return size
"""


@pytest.mark.parametrize(
    ("change", "default", "is_safe"),
    [
        ("config.SIZE = 5", "config.SIZE", False),
        ("config.OPTIONS['size'] = 5", "config.OPTIONS['size']", False),
        ("config.SIZE = 5", "config.size()", False),
        ("config.OTHER = 5", "config.SIZE", True),
        ("config.size = 5", "1", True),
    ],
)
def test_unsafe_if_a_late_import_reads_what_the_parent_has_set(program, change, default, is_safe):
    made = program(
        f"""
        import config

        def main(scale):
            {change}
            from rows import Rows
            list(DataLoader(Rows(), num_workers=1, collate_fn=lambda rows: scale))

        if __name__ == "__main__":
            main(2)
        """,
        config="SIZE = 1\nOPTIONS = dict(size=1)\ndef size():\n    return SIZE",
        rows=LATE_ROWS.format(default),
    )
    if is_safe:
        assert CONTEXT in made.fix()
    else:
        made.assert_unsafe("TMP202", "import of")


FEED = """
from torch.utils.data import DataLoader

def feed(scale):
    return DataLoader([1], num_workers=1, collate_fn=lambda rows: scale)
"""
FEEDS = "from feeds.rows import feed\nif __name__ == '__main__':\n    list(feed(2))"


@pytest.mark.parametrize(
    ("line", "is_safe"),
    [
        ("torch.optim.swa_utils.update_bn(rows.feed(1), torch.nn.Flatten())", False),
        ("list(getattr(rows, input())(1))", False),
        ("list(torch.load('rows.pt', weights_only=False).feed(rows))", False),
        ("list(importlib.import_module('feeds.' + input()).make(1))", False),
        ("print(rows.feed)", True),
        ("print(rows.feed, getattr(torch.nn, input())())", True),
    ],
)
def test_unsafe_if_a_script_with_no_guard_may_come_to_the_launch_unseen(program, line, is_safe):
    other = f"import importlib, torch\nfrom feeds import rows\n{line}"
    made = program(FEEDS, raw=True, feeds_dir_rows=FEED, evaluate=other)
    if is_safe:
        made.assert_fixed_to(f"multiprocessing_context={CONTEXT},", name="feeds/rows")
    else:
        made.assert_unsafe("TMP202", "has no main guard")


def test_a_script_that_looks_a_loader_up_in_a_modules_dictionary_gets_its_guard(program):
    other = "from feeds import rows\nlist(rows.__dict__[input()](1))"
    made = program(FEEDS, raw=True, feeds_dir_rows=FEED, evaluate=other)
    assert "TMP201" in [each.code for each in made.findings()]


HYDRA_APP = """
import copy, logging, hydra
from omegaconf import OmegaConf

def work(settings):
    gradient()
    logging.getLogger("app").info("done")

@hydra.main(".", "config", version_base=None)
def main(cfg):
    mp.Process(target=work, args=({sent},)).start()
"""
SIMPLE = "train: {steps: 1}\n"
INDIRECT = "train: {path: '${folder}/a'}\nfolder: ${hydra:runtime.output_dir}\n"
CHOSEN = f"defaults: [paths: local]\n{SIMPLE}"


@pytest.mark.parametrize(
    ("text", "sent", "why"),
    [
        (SIMPLE, "cfg", None),
        (INDIRECT, "cfg.train", "only the parent can resolve"),
        (INDIRECT, "copy.deepcopy(cfg)", "only the parent can resolve"),
        (INDIRECT, "cfg.train.copy()", "only the parent can resolve"),
        (INDIRECT, "OmegaConf.to_container(cfg)", "only the parent can resolve"),
        (INDIRECT, "OmegaConf.to_container(cfg, resolve=True)", None),
        (CHOSEN, "cfg.train", "only the parent can resolve"),
        (CHOSEN, "OmegaConf.merge(cfg, {'a': 1})", "only the parent can resolve"),
        (CHOSEN, "OmegaConf.to_container(cfg, resolve=True)", None),
        (f"defaults: [override hydra/job_logging: stdout]\n{SIMPLE}", "cfg", None),
        (f"defaults: [override hydra/job_logging: colorlog]\n{SIMPLE}", "1", "would not inherit"),
        ("hydra: {job_logging: {root: {level: DEBUG}}}", "1", None),
        ("hydra: {job_logging: {handlers: {file: {class: a.B}}}}", "1", "would not inherit"),
    ],
)
def test_what_hydra_sets_up_in_the_parent_alone(poisoned, text, sent, why):
    made = poisoned("main()", HYDRA_APP.format(sent=sent))
    (made.folder / "config.yaml").write_text(text)
    (made.folder / "paths").mkdir()
    (made.folder / "paths/local.yaml").write_text("out: .")
    if why:
        made.assert_unsafe("TMP101", why)
    else:
        assert CONTEXT in made.fix()


def test_unsafe_if_the_parent_sends_warnings_to_its_log(poisoned):
    start = "logging.captureWarnings(True)\nmp.Process(target=gradient).start()"
    poisoned(start, "import logging").assert_unsafe("TMP101", "would not inherit")


CONVERTERS = """
import argparse, json, pandas
def to_bool(text):
    if text.lower() not in ("yes", "no"):
        raise argparse.ArgumentTypeError(text)
    return text == "yes"
def read(path):
    return pandas.read_csv(path)
def load(path):
    return read(path)
class Split(argparse.Action):
    def __call__(self, parser, namespace, values, option=None):
        setattr(namespace, self.dest, values.split(","))
class Open(argparse.Action):
    def __call__(self, parser, namespace, values, option=None):
        setattr(namespace, self.dest, open(values))
"""


@pytest.mark.parametrize("given", ["target=gradient, args=(args,)", "target=work"])
@pytest.mark.parametrize(
    ("option", "is_safe"),
    [
        ("type=to_bool", True),
        ("type=json.loads", True),
        ("type=lambda text: [int(each) for each in text.split()]", True),
        ("action=Split", True),
        ("action='append'", True),
        ("type=open", False),
        ("type=load", False),
        ("type=pandas.read_csv", False),
        ("action=Open", False),
    ],
)
def test_an_option_may_be_converted_to_anything(poisoned, given, option, is_safe):
    main = f"""
        parser = argparse.ArgumentParser()
        parser.add_argument("--data", default="a", {option})
        args = parser.parse_args()
        mp.Process({given}).start()
    """
    made = poisoned(main, f"{CONVERTERS}def work():\n    gradient(args.data)")
    assert made.has_safe_fix("TMP101") == is_safe


@pytest.mark.parametrize(
    ("top", "main", "work"),
    [
        ("Row = collections.namedtuple('row', 'a')\nROWS = []", "ROWS.append(Row(1))", "ROWS[0]"),
        ("", "clean = re.compile('a').sub", "clean('b', 'a')"),
        ("", "log.handlers = []", "log.info(1)"),
        ("", "log.handlers.append(logging.NullHandler())", "log.info(1)"),
        ("from matplotlib import pyplot", "pyplot.style.use('ggplot')", "Series([1]).plot()"),
        ("", "os.putenv('A', '1')", ""),
    ],
)
def test_unsafe_for_what_the_runtime_does_not_carry(poisoned, top, main, work):
    head = (
        "import collections, logging, os, re\nfrom pandas import Series\nlog = logging.getLogger()"
    )
    text = f"{head}\n{top}\ndef work():\n    gradient({work})"
    poisoned(f"{main}\nmp.Process(target=work).start()", text).assert_unsafe("TMP101", "would not")


@pytest.mark.parametrize(
    "value", ["numpy.load('a.npy', mmap_mode=os.getenv('MODE'))", "{'python': sys.version_info}"]
)
def test_unsafe_if_an_argument_may_not_arrive_as_it_is(poisoned, value):
    made = handing(poisoned, "import sys", f"x = {value}", "x")
    made.assert_unsafe("TMP101", "pickling may refuse or change")


STANDARD = "import argparse, collections, enum, functools, json, types\nimport pandas\n"
DOTTED = "class Dotted(dict):\n    __getattr__ = dict.__getitem__"
RATES = "class Rates:\n    first = 1"
DOUBLE = "def double(x):\n    return 2 * x"


@pytest.mark.parametrize(
    ("top", "main", "work", "is_safe"),
    [
        (RATES, "G = vars(Rates)", "G", False),
        (RATES, "G = dict(Rates.__dict__)", "G", False),
        (RATES, "G = Rates()", "G", True),
        (RATES, "del Rates.first", "hasattr(Rates, 'first')", False),
        (RATES, "delattr(Rates, 'first')", "hasattr(Rates, 'first')", False),
        (DOTTED, "G = json.loads('{}', object_hook=Dotted)", "G", False),
        (DOTTED, "G = json.loads('{}', object_pairs_hook=Dotted)", "G", False),
        ("", "G = json.loads('{}', object_pairs_hook=collections.OrderedDict)", "G", True),
        (DOUBLE, "G = functools.lru_cache(double)", "G(1)", False),
        (DOUBLE, "G = torch.no_grad()(double)", "G(1)", False),
        (DOUBLE, "G = double", "G(1)", True),
        (f"@torch.no_grad()\n{DOUBLE}", "G = double", "G(1)", True),
        ("TABLE = {}\nNAMES = TABLE.keys()", "TABLE['a'] = 1", "list(NAMES)", False),
        ("TABLE = {}\nNAMES = TABLE.items()", "TABLE['a'] = 1", "list(NAMES), TABLE", False),
        ("TABLE = {}\nALL = collections.ChainMap(TABLE)", "TABLE['a'] = 1", "ALL['a']", False),
        ("TABLE = {}\nALL = types.MappingProxyType(TABLE)", "TABLE['a'] = 1", "ALL['a']", False),
        (f"{DOUBLE}\ndouble.table = TABLE = {{}}", "TABLE['a'] = 1", "TABLE", False),
        ("TABLE = {}\nNAMES = list(TABLE)", "TABLE['a'] = 1", "NAMES, TABLE", True),
    ],
)
def test_a_global_that_stands_for_something_else(poisoned, top, main, work, is_safe):
    text = f"{STANDARD}G = None\n{top}\ndef work():\n    gradient({work})"
    made = poisoned(f"{main}\nmp.Process(target=work).start()", text)
    assert made.has_safe_fix("TMP101") == is_safe


@pytest.mark.parametrize(
    ("top", "value", "is_safe"),
    [
        ("class Act(enum.Enum):\n    A = nn.ReLU()", "Act.A", False),
        ("class Act(enum.Enum):\n    A = enum.auto()", "Act.A", True),
        ("class Act(enum.Enum):\n    A = (1, 2)", "Act.A", True),
        ("", "torch.nn.attention.SDPBackend.MATH", False),
        ("class Pair(set):\n    def __init__(self, a, b): pass", "Pair(1, 2)", False),
        ("", "pandas.read_csv('a.csv', **json.loads(os.getenv('READ')))", False),
        ("", "json.loads('{}', object_hook=lambda d: collections.namedtuple('A', d)(**d))", False),
        ("", "json.loads('{}', object_hook=lambda d: types.SimpleNamespace(**d))", True),
    ],
)
def test_an_argument_that_pickle_may_not_make_again(poisoned, top, value, is_safe):
    made = handing(poisoned, STANDARD + top, f"x = {value}", "x")
    assert made.has_safe_fix("TMP101") == is_safe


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


PIPES = """
ours, theirs = zip(*[mp.Pipe() for _ in range(4)])
for end in theirs:
    mp.Process(target=gradient, args=({},)).start()
    end.close()
"""


@pytest.mark.parametrize(
    ("main", "is_safe"),
    [
        (PIPES.format("end"), True),
        (PIPES.format("end, theirs"), False),
        (
            "ends = [mp.Pipe()[1] for _ in range(4)]\n"
            "workers = [mp.Process(target=gradient, args=(end,)) for end in ends]\n"
            "for worker, end in zip(workers, ends):\n    worker.start()\n    end.close()",
            True,
        ),
        (PIPES.format("end, dict(pipes=theirs)"), False),
        (f"jobs = mp.Queue()\njobs.close()\n{START.format('jobs')}", False),
        (f"jobs = mp.Queue()\n{START.format('jobs')}\njobs.close()", True),
    ],
)
def test_a_closed_channel_does_not_pickle(poisoned, main, is_safe):
    assert poisoned(main).has_safe_fix("TMP101") == is_safe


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


LOADING = """
import functools, numpy, tqdm

class Rows(Dataset):
    def __init__(self, scale):
        self.scale, self.file = scale, None
    def __getitem__(self, index):
        {item}

def load(rows, **options):
    return DataLoader(rows, num_workers=2, **options)

def main(factor):
    rows = Rows(lambda row: factor * row)
    {before}
    loader = load(rows)
    list(loader)
    {after}

if __name__ == "__main__":
    main(2)
"""
LOCAL_ROWS = """class Local(Dataset):
        {}
        def __getitem__(self, index): return {}
    rows = Local()"""


@pytest.mark.parametrize(
    ("parts", "is_safe"),
    [
        ({}, True),
        ({"item": "if self.file is None: self.file = open('a')"}, False),
        ({"item": "with open('a') as file: return file.read()"}, True),
        ({"before": "rows.file = numpy.load('a.npy', mmap_mode='r')"}, False),
        ({"before": "rows.file = numpy.load('a.npy')"}, True),
        ({"before": "rows.bar = tqdm.tqdm(range(2))"}, False),
        ({"before": "bar = tqdm.trange(2); rows.scale = lambda row: bar.write(row)"}, False),
        ({"before": "bar = tqdm.tqdm(rows)"}, True),
        ({"before": LOCAL_ROWS.format("", "factor")}, True),
        ({"before": "file = open('a')\n    " + LOCAL_ROWS.format("", "file")}, False),
        ({"before": LOCAL_ROWS.format("size = functools.cached_property(lambda _: 1)", 1)}, False),
        ({"after": "list(load([1], multiprocessing_context='fork'))"}, False),
        ({"after": "list(load([1], batch_size=2))"}, True),
        (
            {"after": "DataLoader(rows, multiprocessing_context=loader.multiprocessing_context)"},
            False,
        ),
    ],
)
def test_what_a_loaders_workers_may_be_handed(program, parts, is_safe):
    text = LOADING.format(**{"item": "return 1", "before": "", "after": ""} | parts)
    fixes = [each.fix for each in program(text).findings() if each.code == "TMP202"]
    assert fixes
    assert all(each and each.applicability.value == "safe" for each in fixes) == is_safe


@pytest.mark.parametrize(("back", "is_safe"), [("from train import RATE", False), ("", True)])
def test_a_worker_may_enter_a_cycle_of_imports_at_its_other_end(program, back, is_safe):
    launch = f"def launch():\n    gradient()\n    {PLAIN_START}"
    work = f"import torch, torch.multiprocessing as mp\n{back}\n{GRADIENT}{launch}"
    main = "if __name__ == '__main__':\n    from train import launch\n    launch()"
    made = program(main, train="RATE = 1\nfrom work import launch", work=work)
    assert made.has_safe_fix("TMP101") == is_safe


@pytest.mark.parametrize(("top", "is_safe"), [("", False), ("import torch", True)])
def test_the_runtime_may_load_torch_before_an_importers_settings(program, top, is_safe):
    main = f"""
        import os
        {top}
        from work import launch
        if __name__ == "__main__":
            os.environ["OMP_NUM_THREADS"] = "1"
            launch()
    """
    work = f"""
        import multiprocessing as mp
        def gradient():
            import torch
            torch.ones(1, requires_grad=True).backward()
        def launch():
            gradient()
            {PLAIN_START}
    """
    assert program(main, raw=True, work=work).has_safe_fix("TMP101") == is_safe


@pytest.mark.parametrize(
    "main",
    [
        BESIDE.format("mp.Queue()") + "x.put(1, timeout=1)",
        "list(DataLoader([1], num_workers=1, collate_fn=gradient, timeout=os.getenv('T', '30')))",
    ],
)
def test_what_is_no_short_timeout(poisoned, main):
    assert poisoned(main, "import os").has_safe_fix("TMP101")
