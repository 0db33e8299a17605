"""A launch that is met and not followed is counted, and listed with its reason."""

import textwrap

import pytest

import torchmp_lint
from torchmp_lint.cli import main
from torchmp_lint.models.tables.names import LOADER_SUBCLASSES

PRELUDE = """
import elsewhere, subprocess, sys
from concurrent.futures import ProcessPoolExecutor
from torch.utils.data import DataLoader as Loader

def work(item=None):
    pass

"""
TARGET, METHOD = "what its workers run is not known", "its start method is not known"
COUNT, UNREACHED = "whether it has workers is not known", "no program is seen to reach it"
IDLE = "no code is seen to start it, or to iterate over it"
MAKER = "def make(rows):\n    return torch.utils.data.DataLoader(rows, num_workers=2)"
NO_MODEL = "the linter has no model of this call"


def report_of(made):
    return torchmp_lint.check(made.folder, isolated=True)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("mp.Process(target=elsewhere.TASKS[0]).start()", TARGET),
        ("mp.Pool(2).map(elsewhere.pick(), [1])", TARGET),
        ("elsewhere.use(mp.Pool(2))", TARGET),
        ("list(Loader(elsewhere.pick().data, num_workers=2))", TARGET),
        ("mp.get_context(elsewhere.pick()).Process(target=work).start()", METHOD),
        ("elsewhere.pick().Process(target=work).start()", METHOD),
        ("(lambda **options: list(Loader([1], **options)))(**elsewhere.pick())", COUNT),
        ("elsewhere.use(mp.Process(target=work))", IDLE),
        ("print(len(Loader([1], num_workers=2)))", IDLE),
        ("elsewhere.use(ProcessPoolExecutor())", IDLE),
        ("later = lambda: Loader([1], num_workers=2)", UNREACHED),
        ("later = lambda: mp.get_context('spawn').Pool(2)", UNREACHED),
        ("elsewhere.Loader([1], num_workers=4)", NO_MODEL),
        ("subprocess.Popen([sys.executable, elsewhere.pick()])", NO_MODEL),
        ("import vllm; vllm.LLM('small')", NO_MODEL),
        ("import sklearn.model_selection as s; s.GridSearchCV(None, {}, n_jobs=-1)", NO_MODEL),
        ("elsewhere.pick().start_multi_process_pool()", NO_MODEL),
        ("import hydra; list(hydra.utils.instantiate(elsewhere.pick().train_loader))", COUNT),
    ],
)
def test_a_launch_is_listed_with_its_reason(program, code, reason):
    made = program(f"{PRELUDE}if __name__ == '__main__':\n    {code}\n")
    report = report_of(made)
    (listed,) = report.unfollowed
    assert (report.launches, listed.reason) == (1, reason)
    assert listed.location.start.row == made.text().count("\n")


@pytest.mark.parametrize(
    ("code", "launches"),
    [
        ("mp.get_context('spawn').Process(target=work).start()", 1),
        ("ProcessPoolExecutor().submit(work)", 1),
        ("list(Loader([1], num_workers=elsewhere.pick()))", 1),
        ("list(Loader([1], **elsewhere.pick()))", 1),
        ("elsewhere.use({'train': Loader([1], num_workers=2)})", 1),
        ("import torchvision.datasets as d; list(Loader(getattr(d, input())(), num_workers=2))", 1),
        ("mp.Pool(2).map(elsewhere.score, [1])", 1),
        ("subprocess.run([sys.executable, '-m', 'pip', 'list'])", 0),
        ("subprocess.Popen([sys.executable, '-u', 'tools/other.py'])", 0),
        ("subprocess.run([sys.executable, str(elsewhere.ROOT / 'other.py')])", 0),
        ("import os; subprocess.run([sys.executable, os.path.join(input(), 'other.py')])", 0),
        ("import monai; monai.data.CacheDataset([1], num_workers=2)", 0),
        (
            "import monai; monai.data.ThreadDataLoader([], num_workers=2, use_thread_workers=True)",
            0,
        ),
        ("import dask; dask.compute([], scheduler='threads', num_workers=2)", 0),
        ("later = lambda: elsewhere.ScalingConfig(num_workers=2)", 0),
        ("later = lambda: elsewhere.config.set(num_workers=2)", 0),
        ("import joblib; later = lambda: joblib.Parallel(2, backend='threading')", 0),
        ("import sklearn.model_selection as s; s.GridSearchCV(None, {}, n_jobs=1)", 0),
        ("import sklearn.ensemble as s; s.RandomForestClassifier(n_jobs=4)", 0),
        ("import hydra; hydra.utils.instantiate(elsewhere.pick().model_loader)", 0),
        ("count = 0; list(Loader([1], num_workers=count))", 0),
        ("later = lambda: (Loader([1]), Loader([1], num_workers=0))", 0),
        ("later = lambda: elsewhere.Process(1)", 0),
        ("elsewhere.use(dict(num_workers=4), num_proc=None)", 0),
        ("subprocess.run(['git', 'status'])  # mp.Pool(2)", 0),
    ],
)
def test_what_is_followed_or_is_no_launch_is_not_listed(program, code, launches):
    report = report_of(program(f"{PRELUDE}if __name__ == '__main__':\n    {code}\n"))
    assert (report.launches, report.unfollowed) == (launches, ())


def test_one_program_that_follows_a_launch_is_enough(program):
    made = program(
        "import fan\nfan.out(print)",
        other="import elsewhere, fan\nfan.out(elsewhere.pick())",
        fan="import multiprocessing\ndef out(task):\n    multiprocessing.Pool().map(task, [1])",
    )
    report = report_of(made)
    assert (report.launches, report.unfollowed) == (1, ())


def test_a_library_with_no_model_is_not_called_no_launch(program, capsys, monkeypatch):
    made = program("from mpire import WorkerPool\n\nWorkerPool(4).map(print, [1])\n", raw=True)
    monkeypatch.chdir(made.folder)
    assert main(["--show-processes"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Launches that could not be followed",
        f"  main.py:3  WorkerPool(4)  {NO_MODEL}",
        "",
        "Checked 1 file and found 1 process launch: no findings.",
        "1 launch could not be followed, so faults can be missed: "
        "--show-processes says where and why.",
        "To watch a real run instead: torchmp-lint --run -- COMMAND (see docs/hangs.md).",
    ]


@pytest.mark.parametrize("name", LOADER_SUBCLASSES)
def test_a_librarys_subclass_of_the_loader_is_followed(program, name):
    dataset = "class Rows:\n    def __getitem__(self, index): return index\n"
    use = f"list({name}(Rows(), num_workers=2))"
    made = program(f"import {name.rpartition('.')[0]}\n{dataset}{use}\n", raw=True)
    assert [each.code for each in made.findings()] == ["TMP201"]


def test_a_loader_that_timm_makes_is_listed(program):
    made = program("import timm.data\n\nlist(timm.data.create_loader([1], 8, 2))\n", raw=True)
    assert [each.reason for each in report_of(made).unfollowed] == [NO_MODEL]


def test_a_loader_is_followed_through_a_librarys_progress_bar(program):
    loop = "for _ in elsewhere.progress(Loader(torch.ones(4), num_workers=2), width=9): pass"
    report = report_of(program(f"{PRELUDE}if __name__ == '__main__':\n    {loop}\n"))
    assert (report.launches, report.unfollowed) == (1, ())


def test_a_loader_class_that_nothing_uses_is_listed_at_its_own_line(program):
    made = program("""
        class Feed(DataLoader):
            def __init__(self, rows, workers):
                super().__init__(rows, num_workers=workers)

            def split(self):
                return DataLoader(self.dataset, num_workers=2)
        """)
    assert "class Feed(DataLoader)" in [each.text for each in report_of(made).unfollowed]


FAULTY = """
class Rows(Dataset):
    def __init__(self, scale=1):
        self.scaled = lambda row: row * scale

    def __getitem__(self, index):
        return self.scaled(index)
"""


def codes_and_unfollowed(made):
    report = report_of(made)
    return [each.code for each in report.findings], [each.reason for each in report.unfollowed]


@pytest.mark.parametrize(
    "use",
    [
        "runner = elsewhere.Runner(loader)",
        "class Runner(elsewhere.Runner): ...\nrunner = Runner(loader)",
    ],
)
def test_a_library_iterates_over_the_loader_that_it_is_handed_perhaps_later(program, use):
    start = "if __name__ == '__main__':\n    runner.run()"
    made = program(f"{PRELUDE}{FAULTY}loader = Loader(Rows(), num_workers=2)\n{use}\n{start}\n")
    assert codes_and_unfollowed(made) == (["TMP202"], [])


def test_no_safe_fix_switches_workers_that_start_at_an_unknown_time(program):
    program("""
        import elsewhere

        def main():
            elsewhere.fit(DataLoader([1], num_workers=2, collate_fn=Local()))

        def Local():
            class Collate:
                def __call__(self, rows):
                    return rows
            return Collate()

        if __name__ == "__main__":
            main()
        """).assert_unsafe("TMP202", "start is not known")


@pytest.mark.parametrize(("rest", "listed"), [("pass", []), ("return lambda: spare", [IDLE])])
def test_a_loader_that_no_code_can_get_at_is_no_launch(program, rest, listed):
    made = program(f"def main():\n    spare = DataLoader([1], num_workers=2)\n    {rest}\nmain()\n")
    assert codes_and_unfollowed(made) == ([], listed)


def test_a_launch_that_the_only_caller_turns_off_is_followed_by_itself(program):
    made = program(f"""{PRELUDE}{FAULTY}
def feed(in_parallel):
    if in_parallel:
        return Loader(Rows(), num_workers=2)

if __name__ == "__main__":
    feed(False)
""")
    assert codes_and_unfollowed(made) == (["TMP202"], [])


def test_a_function_with_a_followed_launch_keeps_its_callers_start_method(program):
    made = program("""
        def work():
            torch.ones(1).cuda()

        def start(with_viewer):
            torch.ones(1).cuda()
            mp.Process(target=work).start()
            if with_viewer:
                mp.Process(target=work).start()

        if __name__ == "__main__":
            mp.set_start_method("spawn")
            start(False)
        """)
    assert codes_and_unfollowed(made) == ([], [UNREACHED])


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ("return sum(loader)", "loader = Loader(Rows(), num_workers=2); late()"),
        ("return KINDS[input()]()", "list(Loader(late(), num_workers=2))"),
        ("return make", "list(late()(Rows()))"),
    ],
)
def test_late_in_a_program_a_function_that_names_data_is_followed(
    program, monkeypatch, inside, outside
):
    monkeypatch.setattr("torchmp_lint.interpreter.budget.SUMMARISE_AFTER", 0)
    padding = "".join(f"    total = 1000 + {n}\n" for n in range(30))
    made = program(f"""{PRELUDE}{FAULTY}
KINDS = {{"rows": Rows}}

{MAKER if "make" in inside else ""}
def late():
{padding}    {inside}

if __name__ == "__main__":
    {outside}
""")
    assert codes_and_unfollowed(made) == (["TMP202"], [])


@pytest.mark.parametrize(("others", "guessed"), [("", 0), ("class Cutter: ...", 1)])
def test_a_name_chooses_from_a_module_of_datasets(program, others, guessed):
    made = program(
        """
        import sys, corpora
        if __name__ == "__main__":
            list(DataLoader(getattr(corpora, sys.argv[1])(), num_workers=2))
        """,
        corpora=f"from torch.utils.data import Dataset\n{FAULTY}\n{others}\n",
    )
    assert codes_and_unfollowed(made) == (["TMP202"], [])
    assert len(report_of(made).guessed) == guessed


@pytest.mark.parametrize("pattern", ["data/", "_*", "rows.py"])
def test_a_package_that_git_ignores_is_read_when_it_is_imported(program, pattern):
    made = program(
        """
        from data import Rows
        if __name__ == "__main__":
            list(DataLoader(Rows(), num_workers=2))
        """,
        data_dir___init__="from .rows import Rows",
        data_dir_rows=f"from torch.utils.data import Dataset\n{FAULTY}",
    )
    (made.folder / ".gitignore").write_text(pattern)
    assert codes_and_unfollowed(made) == (["TMP202"], [])
    assert report_of(made).files < 3


@pytest.mark.parametrize("build", ["Loader.__init__(self, ", "super().__init__("])
@pytest.mark.parametrize(
    ("also", "use", "expected"),
    [
        ("pass", "list(Batches())", (["TMP202"], [])),
        ("mp.Process(target=work).start()", "print(Batches)", (["TMP202"], [])),
        ("pass", "pass", ([], [UNREACHED])),
    ],
)
def test_a_class_of_loaders_is_followed_or_listed(program, build, also, use, expected):
    made = program(f"""{PRELUDE}{FAULTY}
class Batches(Loader):
    def __init__(self):
        {build}dataset=Rows(), num_workers=2)
        {also}

if __name__ == "__main__":
    {use}
""")
    assert codes_and_unfollowed(made) == expected


@pytest.mark.parametrize("package", ["__package__", "package='data'"])
def test_a_dataset_is_followed_into_a_module_of_the_same_package(program, package):
    made = program("""
        import argparse
        from data.choice import dataset_named

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("--data", default="rows")
            list(DataLoader(dataset_named(parser.parse_args().data), num_workers=2))
        """)
    (made.folder / "data").mkdir()
    (made.folder / "data/rows.py").write_text(f"from torch.utils.data import Dataset\n{FAULTY}")
    (made.folder / "data/choice.py").write_text(
        "from importlib import import_module\n"
        "def dataset_named(name):\n"
        f"    return getattr(import_module('.' + name, {package}), name.title())()\n"
    )
    assert codes_and_unfollowed(made) == (["TMP202"], [])


@pytest.mark.parametrize(
    "chosen",
    [
        "getattr(import_module('.'.join(name.split('.')[:-1])), name.split('.')[-1])",
        "import_module('data.{}'.format(name.split('.')[1])).Rows",
        "eval(name)",
    ],
)
def test_a_dataset_is_followed_by_a_name_that_is_taken_apart(program, chosen):
    made = program(
        f"""
        import os, data.rows
        from importlib import import_module

        if __name__ == "__main__":
            name = os.getenv("DATASET", "data.rows.Rows")
            list(DataLoader({chosen}(), num_workers=2))
        """,
        data_dir_rows=f"from torch.utils.data import Dataset\n{FAULTY}",
    )
    assert codes_and_unfollowed(made) == (["TMP202"], [])
    assert not report_of(made).guessed


@pytest.mark.parametrize(
    "code",
    [
        """
        class Endless:
            def __init__(self, loader):
                self.batches = self.cycle(loader)
            def cycle(self, loader):
                yield from loader
            def __next__(self):
                return next(self.batches)
        if __name__ == "__main__":
            next(Endless(Loader(Rows(), num_workers=2)))
        """,
        """
        from dataclasses import dataclass
        @dataclass
        class Feed:
            loader: object
        def build():
            return Feed(Loader(Rows(), num_workers=2))
        """,
        """
        class Settings:
            def __init__(self):
                self.size = None
            def resize(self, size):
                self.size = size
            def loader(self):
                if self.size is not None:
                    return Loader(Rows(), self.size, num_workers=2)
        """,
        """
        class Settings:
            debug = None
        if __name__ == "__main__":
            settings = Settings()
            settings.__setattr__("debug", True)
            if settings.__getattribute__("debug"):
                list(Loader(Rows(), num_workers=2))
        """,
        """
        def loaders(with_test):
            list(Loader([1], num_workers=2))
            if with_test:
                list(Loader(Rows(), num_workers=2))
        if __name__ == "__main__":
            loaders(False)
        """,
    ],
    ids=["iterator", "record", "placeholder", "special methods", "second loader"],
)
def test_a_loader_is_reached(program, code):
    made = program(PRELUDE + FAULTY + textwrap.dedent(code))
    assert codes_and_unfollowed(made) == (["TMP202"], [])


def test_a_launch_in_a_broken_file_says_so(program):
    made = program("print 'old'\nmp.Pool(2)\n")
    assert codes_and_unfollowed(made) == (["TMP001"], ["its file is not checked"])


@pytest.mark.parametrize(("count", "reasons"), [(2, [NO_MODEL]), (0, [])])
def test_any_librarys_trainer_is_listed_if_its_arguments_ask_for_workers(program, count, reasons):
    made = program(f"""
        import trl

        settings = trl.GRPOConfig(dataloader_num_workers={count})
        trl.GRPOTrainer(args=settings).train()
        """)
    assert [each.reason for each in report_of(made).unfollowed] == reasons


def test_a_server_of_an_unknown_framework_is_listed(program):
    made = program("import falcon\napp = falcon.App()")
    (made.folder / "Procfile").write_text("web: gunicorn --preload -w 2 main:app")
    assert [each.reason for each in report_of(made).unfollowed] == [TARGET]


def test_a_launch_in_parentheses_is_one_launch(program):
    made = program("loader = (\n    DataLoader([1], num_workers=2)  # (\n)\nlist(loader)\n")
    report = torchmp_lint.check(made.folder, isolated=True)
    assert (report.launches, report.unfollowed) == (1, ())


def test_the_loaders_that_a_data_module_sets_up_are_started(program):
    made = program("""
        import lightning

        class Data(lightning.LightningDataModule):
            def setup(self, stage):
                self.train = DataLoader([1], num_workers=2)

            def train_dataloader(self):
                return self.train
    """)
    report = torchmp_lint.check(made.folder, isolated=True)
    assert (report.launches, report.unfollowed) == (1, ())


def test_a_method_of_pandarallel_is_listed_where_its_set_up_is_not_seen(program):
    made = program("def label(table):\n    return table.parallel_apply(lambda row: row)")
    (launch,) = torchmp_lint.check(made.folder, isolated=True).unfollowed
    assert "no model" in launch.reason
