"""What the context fix writes."""

import textwrap

import pytest

from .pieces import CONTEXT, GRADIENT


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


def test_loader_whose_count_is_in_a_dictionary(poisoned):
    text = poisoned("""
        options = {"batch_size": 2}
        if torch.cuda.is_available():
            options.update({"num_workers": 1})
        list(DataLoader([1], collate_fn=gradient, **options))
    """).fix()
    assert f'multiprocessing_context={CONTEXT} if options.get("num_workers") else None)' in text


def test_what_stops_the_fix_is_named(poisoned):
    made = poisoned("log = open('log')\nmp.Process(target=gradient, args=(log,)).start()")
    made.assert_withheld("TMP101", "is handed `log` (main.py:")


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


@pytest.mark.parametrize("comma", [",", ""])
def test_a_comment_stays_with_the_last_argument(program, comma):
    program(f"""
        def load(scale):
            return DataLoader(
                range(4),
                num_workers=1,
                collate_fn=lambda rows: rows * scale{comma}  # type: ignore
            )

        if __name__ == "__main__":
            list(load(2))
    """).assert_fixed_to(f"""
        collate_fn=lambda rows: rows * scale,  # type: ignore
        multiprocessing_context={CONTEXT},
    """)


def test_a_with_that_has_its_body_on_its_line_is_not_broken(poisoned):
    body = "as pool: print(pool.map(gradient, range(2)), sep='')"
    poisoned(f"with mp.Pool(1) {body}").assert_fixed_to(f"with {CONTEXT}.Pool(1) {body}")
