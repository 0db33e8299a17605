"""Correct code beside a rule's bug. Each pair differs in the lines that make it right."""

import textwrap

import pytest

RESULT = """
import numpy as np

def plain(d):
{body}

def work(results):
    results.put(plain({{"loss": nn.Linear(2, 2)(torch.ones(2)).sum(), "step": 1}}))

if __name__ == "__main__":
    results = mp.Queue()
    worker = mp.Process(target=work, args=(results,))
    worker.start()
    worker.join()
    print(results.get())
"""
DRAWS = """
import numpy as np
from torch.utils.data import Subset, get_worker_info

class Rows(Dataset):
    rng = None
    def __getitem__(self, index):
        return self.rng.random()

def set_up(number):
    rows = get_worker_info().dataset
{body}

if __name__ == "__main__":
    rows = Rows()
    rows.rng = np.random.default_rng(0)
    list(DataLoader(Subset(Subset(rows, [0]), [0]), num_workers=2, worker_init_fn=set_up))
"""
RESEED = "rows.rng = np.random.default_rng(number)"
INNER = "rows = rows.dataset.dataset\n"


def codes(program, template, body, **options):
    made = program(template.format(body=textwrap.indent(body, "    ")))
    return [each.code for each in made.findings(**options)]


def cases(code, wrong, right):
    pairs = [*((each, [code]) for each in wrong), *((each, []) for each in right)]
    return pytest.mark.parametrize(("body", "found"), pairs)


@cases(
    "TMP402",
    ["return d", "return {k: v for k, v in d.items() if k != 'step'}"],
    [
        "return {k: v.item() if isinstance(v, torch.Tensor) else v for k, v in d.items()}",
        "return [v.item() if torch.is_tensor(v) else v for v in d.values()]",
        "return {k: v for k, v in d.items() if k != 'loss'}",
        "for k, v in d.items(): d[k] = float(v)\nreturn d",
        "d.update({k: float(v) for k, v in d.items()})\nreturn d",
        "x = d['loss']\nreturn x.item() if x.requires_grad else x",
        "x = d['loss']\nreturn x if x.grad_fn is None else x.item()",
        "x = d['loss']\nreturn x.item() if hasattr(x, 'item') else x",
        "x = d['loss']\nreturn x if isinstance(x, (float, np.ndarray)) else x.item()",
        "x = d['loss']\nreturn x.item() if isinstance(x, torch.Tensor | nn.Parameter) else x",
        "match x := d['loss']:\n    case torch.Tensor(): return x.item()\nreturn x",
    ],
)
def test_results_are_made_plain(program, body, found):
    assert codes(program, RESULT, body, select=["TMP402"] if found else ["TMP"]) == found


@cases(
    "TMP503",
    [
        RESEED,
        f"{INNER}rows.rng = np.random.default_rng(rows.rng.integers(9))",
        f"{INNER}rows.rng = np.random.default_rng(rows.rng.integers(9) * 2)",
    ],
    [
        f"while isinstance(rows, Subset): rows = rows.dataset\n{RESEED}",
        f"while hasattr(rows, 'dataset'): rows = rows.dataset\n{RESEED}",
        f"{INNER}rows.rng = np.random.default_rng(rows.rng.integers(9) + number)",
        f"{INNER}n = int(rows.rng.integers(9))\nrows.rng = np.random.default_rng([n, number])",
        f"{INNER}rows.rng.bit_generator.advance(number * 2**64)",
    ],
)
def test_workers_are_seeded_apart(program, body, found):
    assert codes(program, DRAWS, body) == found


@cases(
    "TMP505",
    ["rows.size = epoch", "if not flags.curriculum: rows.size = epoch"],
    ["if flags.curriculum: rows.size = epoch", "rows.size, loader._iterator = epoch, None"],
)
def test_persistent_workers_do_not_meet_the_change(program, body, found):
    template = """
import argparse

class Rows(Dataset):
    def __getitem__(self, index):
        return self.size

def train(epoch):
{body}
    list(loader)

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--curriculum", action="store_true")
    flags, rows = parser.parse_args(), Rows()
    loader = DataLoader(rows, num_workers=2, persistent_workers=not flags.curriculum)
    for epoch in range(2):
        train(epoch)
"""
    assert codes(program, template, body) == found


@cases("TMP506", ["kept[step] = batch"], ["kept[step % 4] = batch"])
def test_a_ring_keeps_few_batches(program, body, found):
    template = """
def keep(step, batch):
{body}

if __name__ == "__main__":
    kept = {{}}
    for step, batch in enumerate(DataLoader(torch.rand(5000, 2), num_workers=2)):
        keep(step, batch)
"""
    assert codes(program, template, body) == found


IN_POOL = """
import os
from concurrent.futures import ThreadPoolExecutor

THREADS = {{}}

def task(item):
{body}

if __name__ == "__main__":
    task(0)
    mp.Pool(2).map(task, [1, 2])
"""
LOAD = "list(DataLoader([1], num_workers={}))"
SUBMIT = """\
if key not in THREADS: THREADS[key] = ThreadPoolExecutor(1)
THREADS[key].submit(abs, 1).result()"""


@cases(
    "TMP207",
    [LOAD.format("2 if item else 0")],
    [
        LOAD.format("2 if mp.parent_process() is None else 0"),
        LOAD.format("0 if mp.current_process()._identity else 2"),
    ],
)
def test_a_task_asks_whether_it_is_in_a_worker(program, body, found):
    assert codes(program, IN_POOL, body) == found


@cases("TMP105", [f"key, own = 0, 1 + os.getpid()\n{SUBMIT}"], [f"key = os.getpid()\n{SUBMIT}"])
def test_each_process_has_threads_of_its_own(program, body, found):
    assert codes(program, IN_POOL, body, select=["TMP105"]) == found


@cases("TMP404", ["pass"], ["results.cancel_join_thread()"])
def test_a_worker_does_not_wait_for_its_queue(program, body, found):
    template = RESULT.replace("def plain(d):\n{body}", "").replace(
        "    results.put(", "{body}\n    for _ in range(99): results.put("
    )
    assert codes(program, template, body, select=["TMP404"]) == found


@pytest.mark.parametrize(("decorator", "found"), [("", ["TMP204"]), ("@functools.cache", [])])
def test_a_cache_sets_the_start_method_once(program, decorator, found):
    made = program(f"""
        import functools

        {decorator}
        def set_up():
            mp.set_start_method("spawn")

        if __name__ == "__main__":
            set_up()
            set_up()
    """)
    assert [each.code for each in made.findings()] == found


@cases(
    "TMP202",
    ["return 'win' in sys.platform", "return platform.system().lower() != 'windows'"],
    [
        "return 'linux' in sys.platform",
        "return platform.system().lower() == 'linux'",
        "return platform.system().lower().startswith('lin')",
        "return platform.uname().system == 'Linux'",
        "return not sys.platform.startswith(('win', 'darwin'))",
    ],
)
def test_workers_are_used_only_on_linux(program, body, found):
    template = """
import platform, sys

def has_workers():
{body}

if __name__ == "__main__":
    list(DataLoader([1], num_workers=2 if has_workers() else 0, collate_fn=lambda rows: rows))
"""
    assert codes(program, template, body, target_version="py311") == found


@pytest.mark.parametrize("test", ["isinstance(loss, float)", "not loss.requires_grad"])
def test_the_arm_in_which_a_sum_has_no_graph_is_run_too(program, test):
    program(f"""
        def work(batches):
            loss = 0.0
            for batch in batches:
                loss += nn.Linear(1, 1)(batch).sum()
            if {test}:
                print(NOTE)  # expect: TMP203

        if __name__ == "__main__":
            NOTE = "no batch"
            mp.Process(target=work, args=(input().split(),)).start()
    """).assert_as_marked()


@cases(
    "TMP202",
    ["self.file = open(__file__)"],
    [
        "if torch.utils.data.get_worker_info() is not None: self.file = open(__file__)",
        "self.cache[index] = self.cache.get(index) or index",
    ],
)
def test_a_loader_without_workers_shares_a_dataset_with_persistent_ones(program, body, found):
    template = """
def fetch(self, index):
{body}

class Rows(Dataset):
    def __init__(self):
        self.cache = {{}}
    def __getitem__(self, index):
        return fetch(self, index)

if __name__ == "__main__":
    rows = Rows()
    loader = DataLoader(rows, num_workers=1, persistent_workers=True)
    for epoch in range(2):
        list(DataLoader(rows))
        list(loader)
"""
    assert codes(program, template, body) == found
