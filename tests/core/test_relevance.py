"""A finding that no run of the project comes to is a near miss."""

import pytest

import torchmp_lint

FEED = """
from torch.utils.data import DataLoader

{decorator}
def feed():
    return DataLoader([1], num_workers=2, collate_fn=lambda rows: rows)
"""
SCRIPT = "if __name__ == '__main__':\n    print()\n"
DRAWS = """
import multiprocessing, numpy

def draw(_):
    return {use}

def test_draws():
    print(multiprocessing.Pool(2).map({task}, range(9)))
"""


def split(made):
    report = torchmp_lint.check(made.folder, isolated=True)
    return [each.code for each in report.findings], [each.message for each in report.near_misses]


def test_a_function_that_an_application_never_names_gives_a_near_miss(program):
    findings, (message,) = split(program(SCRIPT, data=FEED.format(decorator="")))
    assert not findings and message.endswith("cannot be pickled (nothing uses `feed`)")


def test_an_error_stands_in_a_function_that_nothing_names(program):
    text = FEED.format(decorator="").replace("[1],", "[1], multiprocessing_context='spawn',")
    assert split(program(SCRIPT, data=text)) == (["TMP202"], [])


@pytest.mark.parametrize(
    ("script", "decorator", "files"),
    [
        ("", "", {}),
        (SCRIPT, "def register(function):\n    return function\n@register", {}),
        (SCRIPT, "__all__ = ['feed']", {}),
        (f"from data import feed as make\n{SCRIPT}", "", {}),
        (SCRIPT, "", {"__init__.py": "from .data import feed"}),
        (f"import data\ndef feed(): ...\nmake = data.feed\n{SCRIPT}", "", {}),
        (f"from data import feed\nimport fire\nrun = lambda: fire.Fire()\n{SCRIPT}", "", {}),
        (f"from data import feed\nmake = eval(input())\n{SCRIPT}", "", {}),
        (
            f"import sys\nfrom data import feed\ngetattr(sys.modules[__name__], input())\n{SCRIPT}",
            "",
            {},
        ),
        (f"import zoo\ngetattr(zoo, input())\n{SCRIPT}", "", {"zoo.py": "from data import feed"}),
        (SCRIPT, "", {"hubconf.py": "from data import feed"}),
        (f"def feed(module):\n    return module.feed\n{SCRIPT}", "", {}),
        (f"import data\nprint(getattr(data, input()))\n{SCRIPT}", "", {}),
        (SCRIPT, "import fire\nrun = lambda: fire.Fire()", {}),
        (SCRIPT, "", {"run.yaml": "loader: data.feed"}),
        (SCRIPT, "", {"README.md": "Call `feed()`."}),
    ],
    ids=[
        "a library",
        "registered",
        "exported",
        "renamed",
        "passed on by a package",
        "beside a namesake",
        "imported as a command",
        "imported for eval",
        "imported and looked up",
        "looked up in its importer",
        "imported for the hub",
        "an attribute beside a namesake",
        "looked up",
        "a command",
        "configured",
        "documented",
    ],
)
def test_any_sign_of_use_keeps_the_finding(program, script, decorator, files):
    made = program(script, data=FEED.format(decorator=decorator))
    for name, content in files.items():
        (made.folder / name).write_text(content)
    assert split(made) == (["TMP202"], [])


def test_a_test_fails_by_a_fault_but_not_by_repeated_random_numbers(program):
    made = program(SCRIPT, test_a=DRAWS.format(use="numpy.random.rand()", task="draw"))
    findings, (message,) = split(made)
    assert not findings and message.endswith("(only tests come to it)")
    (made.folder / "test_a.py").write_text(DRAWS.format(use="1", task="lambda n: n"))
    assert split(made) == (["TMP202"], [])


@pytest.mark.parametrize(("use", "codes"), [("time.sleep", []), ("abs", ["TMP503"])])
def test_the_length_of_a_pause_may_be_the_same_in_each_worker(program, use, codes):
    text = DRAWS.format(use=f"{use}(int(numpy.random.rand() * 5))", task="draw")
    assert split(program(f"{text}if __name__ == '__main__':\n    test_draws()\n")) == (codes, [])


@pytest.mark.parametrize("text", ["# feed()", "from data import feed", "def feed(): ...\nfeed()"])
def test_a_comment_a_bare_import_or_a_namesake_is_no_use(program, text):
    made = program(f"{text}\n{SCRIPT}", data=FEED.format(decorator=""))
    assert not split(made)[0]


@pytest.mark.parametrize(("source", "codes"), [("twin", []), ("elsewhere", ["TMP202"])])
def test_a_namesake_may_be_imported(program, source, codes):
    script = f"from {source} import feed\nprint(feed)\n{SCRIPT}"
    made = program(script, data=FEED.format(decorator=""), twin="def feed(): ...")
    assert split(made)[0] == codes


@pytest.mark.parametrize(
    ("script", "codes"),
    [
        ("", []),
        ("import data\n", ["TMP202"]),
        ("name = 'parts.data'\n", ["TMP202"]),
        ("__import__(input())\n", ["TMP202"]),
    ],
)
def test_a_file_that_only_uses_itself_gives_a_near_miss(program, script, codes):
    made = program(script + SCRIPT, data=FEED.format(decorator="") + "feeds = [feed]\n")
    findings, messages = split(made)
    assert findings == codes
    assert [each.endswith("(nothing uses `data.py`)") for each in messages] == [True] * (not codes)


@pytest.mark.parametrize(("stage", "codes"), [("fit", []), ("test", ["TMP202"])])
def test_a_hook_counts_only_if_its_stage_is_started(program, stage, codes):
    made = program(f"""
        import lightning as L

        class Data(L.LightningDataModule):
            def test_dataloader(self):
                return DataLoader([1], num_workers=2, collate_fn=lambda rows: rows)

        if __name__ == "__main__":
            L.Trainer().{stage}(torch.load("model.pt"), datamodule=Data())
    """)
    assert split(made)[0] == codes


@pytest.mark.parametrize(
    ("use", "codes"), [("Net()", []), ("nn.Parameter(torch.randn(3))", ["TMP503"])]
)
def test_the_first_values_of_a_models_parameter_may_be_the_same_in_each_task(program, use, codes):
    net = "class Net(nn.Module):\n    def __init__(self):\n"
    net += "        self.scale = nn.Parameter(torch.randn(3) * 0.1)\n"
    text = net + DRAWS.format(use=use, task="draw")
    assert split(program(f"{text}if __name__ == '__main__':\n    test_draws()\n")) == (codes, [])


@pytest.mark.parametrize(
    ("first", "sample", "codes"),
    [
        ("", "{}", []),
        ("", "self.rows.pop()", ["TMP502"]),
        ("yield from self.rows", "0", ["TMP502"]),
    ],
)
def test_an_endless_constant_has_nothing_to_shard(program, first, sample, codes):
    made = program(f"""
        class Steps(torch.utils.data.IterableDataset):
            rows = [1, 2]

            def __iter__(self):
                {first}
                while True:
                    yield {sample}

        if __name__ == "__main__":
            next(iter(DataLoader(Steps(), num_workers=2)))
    """)
    assert split(made) == (codes, [])


@pytest.mark.parametrize(
    ("draw", "items", "codes"),
    [
        ("numpy.random.choice(numpy.load(item), 5)", "glob.glob('*.npy')", []),
        ("numpy.random.permutation(numpy.load(item))", "[f'{n}.npy' for n in range(9)]", []),
        ("numpy.random.choice(DATA, 5)", "glob.glob('*.npy')", ["TMP503"]),
        ("numpy.random.choice(item, 5)", "[DATA] * 9", ["TMP503"]),
        ("numpy.random.choice(item[0], 5)", "[(DATA, n) for n in range(9)]", ["TMP503"]),
        ("numpy.random.choice(item, 5)", "[DATA for _ in range(9)]", ["TMP503"]),
        (
            "numpy.random.choice(numpy.load(item))",
            "[each for each in glob.glob('*.npy') for _ in range(9)]",
            ["TMP503"],
        ),
        (
            "numpy.random.choice(numpy.load(item[0]))",
            "itertools.product(glob.glob('*.npy'), range(9))",
            ["TMP503"],
        ),
        ("numpy.random.randint(len(numpy.load(item)))", "glob.glob('*.npy')", []),
        ("numpy.random.choice(numpy.load(item))", "list(folders.find().glob('*'))", []),
        ("numpy.random.randint(len(DATA))", "glob.glob('*.npy')", ["TMP503"]),
        ("numpy.random.randint(0, 9, len(numpy.load(item)))", "glob.glob('*.npy')", ["TMP503"]),
        ("numpy.random.randint(item)", "range(9)", ["TMP503"]),
        ("numpy.random.sample(len(numpy.load(item)))", "glob.glob('*.npy')", ["TMP503"]),
        ("numpy.random.normal(numpy.load(item))", "glob.glob('*.npy')", ["TMP503"]),
        (
            "numpy.random.choice(numpy.load(item)) + numpy.random.rand()",
            "glob.glob('*.npy')",
            ["TMP503"],
        ),
    ],
)
def test_tasks_may_pick_alike_from_data_of_their_own(program, draw, items, codes):
    made = program(f"""
        import folders, glob, itertools, multiprocessing, numpy

        DATA = numpy.load("all.npy")

        def task(item):
            return {draw}

        if __name__ == "__main__":
            print(multiprocessing.Pool(2).map(task, {items}))
    """)
    findings, near_misses = split(made)
    assert (findings, len(near_misses)) == (codes, int(not codes))


@pytest.mark.parametrize(
    ("loops", "codes"),
    [
        ("for name in glob.glob('*.npy')", []),
        ("for name in glob.glob('*.npy') for _ in range(9)", ["TMP503"]),
        ("for _ in range(9) for name in glob.glob('*.npy')", ["TMP503"]),
        ("for name in ['all.npy'] * 9", ["TMP503"]),
    ],
)
def test_tasks_that_are_submitted_one_by_one_may_pick_alike_too(program, loops, codes):
    made = program(f"""
        import glob, multiprocessing, numpy

        def task(name):
            return numpy.random.choice(numpy.load(name), 5)

        if __name__ == "__main__":
            pool = multiprocessing.Pool(2)
            print([pool.apply_async(task, (name,)) {loops}])
    """)
    findings, near_misses = split(made)
    assert (findings, len(near_misses)) == (codes, int(not codes))


def test_a_new_pool_for_each_epoch_repeats_its_picks_from_the_same_data(program):
    program("""
        import glob, multiprocessing, numpy

        def task(name):
            return numpy.random.choice(numpy.load(name), 5)  # expect: TMP503

        if __name__ == "__main__":
            for epoch in range(9):
                print(multiprocessing.Pool(2).map(task, glob.glob("*.npy")))
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("on_import", "use", "codes"),
    [
        ("log = logging.getLogger()", "log.info(n)", []),
        ("log = logging", "log.info(n)", []),
        ("log = None", "log.info(n)", ["TMP203"]),
        ("", "log.info(n)", ["TMP203"]),
        ("log = logging.getLogger()", "return log.name", ["TMP203"]),
        ("log = types.SimpleNamespace(debug=False)", "return log.debug", ["TMP203"]),
        ("log = types.SimpleNamespace(error=print)", "log.error(n)", ["TMP203"]),
    ],
)
def test_a_worker_that_only_logs_to_another_logger_works(program, on_import, use, codes):
    made = program(f"""
        import logging, types

        {on_import}

        def task(n):
            {use}

        if __name__ == "__main__":
            log = logging.getLogger(input())
            mp.Pool(2).map(task, range(9))
    """)
    assert split(made)[0] == codes


@pytest.mark.parametrize(
    ("name", "end", "codes"),
    [
        ("test_rows", "", []),
        ("test_rows", "test_batch()", ["TMP201"]),
        ("test_rows", "pytest.main()", ["TMP201"]),
        ("test_rows", "if __name__ == '__main__': print()", ["TMP201"]),
        ("rows", "", ["TMP201"]),
    ],
)
def test_a_test_module_is_no_main_script(program, name, end, codes):
    text = f"""
import pytest
from torch.utils.data import DataLoader

BATCH = next(iter(DataLoader([1], num_workers=1)))

def test_batch():
    assert BATCH
{end}
"""
    assert split(program("", **{name: text}))[0] == codes


@pytest.mark.parametrize(("name", "codes"), [("test", ["TMP201"]), ("tests_dir_test_rows", [])])
def test_a_script_that_tests_a_model_is_no_test_module(program, name, codes):
    text = "import torch\ndef test_image(): ...\ntorch.multiprocessing.spawn(print)\n"
    assert split(program("", **{name: text}))[0] == codes


def test_a_class_does_not_use_itself_by_calling_super(program):
    data = """
from torch.utils.data import DataLoader

class Feed:
    def __init__(self):
        super(Feed, self).__init__()

    def loader(self):
        return DataLoader([1], num_workers=2, collate_fn=lambda rows: rows)
"""
    findings, near_misses = split(program(f"import data\n{SCRIPT}", data=data))
    assert (findings, ["nothing uses `Feed`" in each for each in near_misses]) == ([], [True])


@pytest.mark.parametrize(
    ("draw", "codes"),
    [
        ("numpy.random.randint(2)", []),
        ("numpy.random.binomial(1, 0.2)", []),
        ("numpy.random.rand() < 0.2", []),
        ("numpy.random.rand(512) < 0.2", ["TMP503"]),
        ("numpy.random.binomial(1, 0.2, 512)", ["TMP503"]),
        ("numpy.random.randint(2**31)", ["TMP503"]),
        ("(numpy.random.rand() < 0.2) * numpy.random.randn(9)", ["TMP503"]),
    ],
)
def test_one_pass_over_rows_may_flip_the_same_coins_in_each_shard(program, draw, codes):
    made = program(f"""
        import datasets, numpy

        def label(row):
            return dict(label={draw})

        if __name__ == "__main__":
            datasets.load_dataset("rows", split="train").map(label, num_proc=8)
    """)
    findings, near_misses = split(made)
    assert (findings, len(near_misses)) == (codes, int(not codes))


@pytest.mark.parametrize(
    ("mark", "codes"), [("# %%", []), ("#%% Load", []), ("# %%time", ["TMP201"])]
)
def test_a_file_of_cells_needs_no_main_guard(program, mark, codes):
    findings, near_misses = split(program(f"{mark}\nrows = [1]\n{mark}\nmp.Pool(2).map(abs, rows)"))
    assert (findings, len(near_misses)) == (codes, int(not codes))


@pytest.mark.parametrize(("method", "codes"), [("seed", []), ("shuffle", ["TMP503"])])
def test_an_environment_may_draw_its_first_seed(program, method, codes):
    made = program(f"""
        import gymnasium, numpy

        class Maze:
            def __init__(self):
                self.{method}()

            def {method}(self, seed=None):
                self.rng = numpy.random.default_rng(seed or numpy.random.randint(2**16))

        if __name__ == "__main__":
            gymnasium.vector.AsyncVectorEnv([Maze] * 4)
    """)
    findings, near_misses = split(made)
    assert (findings, len(near_misses)) == (codes, int(not codes))


MODULE = """
import lightning

class Net(lightning.LightningModule):
    def {method}(self):
        return DataLoader([1], num_workers=2, collate_fn=lambda rows: rows)

if __name__ == "__main__":
    lightning.Trainer().fit(Net())
"""
TESTS = "def score(trainer):\n    trainer.test()"


@pytest.mark.parametrize(
    ("method", "other", "is_used"),
    [
        ("test_dataloader", TESTS, False),
        ("test_dataloader", f"import main\n{TESTS}", True),
        ("train_dataloader_multi", "def train_dataloader_multi(): ...", False),
        ("train_dataloader_multi", "def load(net):\n    net.train_dataloader_multi()", True),
        ("train_dataloader_multi", "import fire, main\nrun = lambda: fire.Fire(main.Net)", True),
        ("on_save_checkpoint", "", True),
    ],
)
def test_a_method_of_a_class_in_use_may_itself_be_unused(program, method, other, is_used):
    findings, near_misses = split(program(MODULE.format(method=method), other=other))
    assert findings == ["TMP202"] * is_used
    assert is_used or near_misses[0].endswith(f"(nothing uses `{method}`)")


@pytest.mark.parametrize(("count", "is_near_miss"), [("2", False), ("count", True)])
def test_an_unused_loader_may_never_get_workers(program, count, is_near_miss):
    made = program(f"""
        def never_called(count):
            list(DataLoader([1], num_workers={count}, collate_fn=lambda _: torch.ones(1).cuda()))

        if __name__ == "__main__":
            print()
    """)
    found = made.findings(strict=True, select=["TMP501"])
    assert [each.near_miss for each in found] == [is_near_miss]
