"""A DataLoader whose number of workers is not a plain constant."""

import textwrap

import pytest

import torchmp_lint

PROGRAM = """
import argparse, os
import elsewhere
from torch.utils.data import IterableDataset

class Stream(IterableDataset):
    def __iter__(self):
        yield from range(4)

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--required", type=int)
    parser.add_argument("--off", type=int, default=0)
    parser.add_argument("--four", type=int, default=4)
    args = parser.parse_args()
    sum(DataLoader(Stream(), {arguments}))
"""
UNKNOWN = "each of this loader's workers yields the whole dataset, when num_workers is above 0"


def messages(program, arguments, **options):
    made = program(PROGRAM.format(arguments=arguments))
    return [each.message for each in made.findings(**options)]


@pytest.mark.parametrize(
    "arguments",
    [
        "num_workers=args.required",
        "num_workers=elsewhere.WORKERS",
        "num_workers=elsewhere.settings()['workers']",
        "num_workers=os.cpu_count()",
        "num_workers=os.cpu_count() - 8",
        "num_workers=min(8, os.cpu_count())",
        "num_workers=min([os.cpu_count(), 8])",
        "num_workers=min([os.cpu_count(), args.four if args.four > 1 else 0, 8])",
        "num_workers=4 * torch.cuda.device_count()",
        "num_workers=len(os.sched_getaffinity(0))",
        "num_workers=int(os.environ['WORKERS'])",
        "num_workers=int(os.environ.get('SLURM_CPUS_PER_TASK', 1))",
        "num_workers=args.off, persistent_workers=True",
    ],
)
def test_an_unknown_count_may_have_workers_and_is_not_stated(program, arguments):
    assert messages(program, arguments) == [UNKNOWN]


@pytest.mark.parametrize("count", ["4", "args.four", "min(args.four, 8)", "max([2, args.four])"])
def test_a_known_count_is_stated(program, count):
    expected = "each of this loader's 4 workers yields the whole dataset"
    assert messages(program, f"num_workers={count}") == [expected]


@pytest.mark.parametrize(
    "arguments",
    ["", "num_workers=0", "num_workers=1", "num_workers=min(1, os.cpu_count())", "**elsewhere.A"],
)
def test_too_few_workers_are_not_even_a_near_miss(program, arguments):
    assert messages(program, arguments, strict=True) == []


@pytest.mark.parametrize(
    "count",
    [
        "args.off",
        "min(args.off, os.cpu_count())",
        "min(args.required, args.off)",
        "args.off // args.required",
        "torch.cuda.device_count() * args.off",
    ],
)
def test_a_flag_that_defaults_to_0_is_a_near_miss(program, count):
    (finding,) = program(PROGRAM.format(arguments=f"num_workers={count}")).findings(strict=True)
    assert finding.near_miss
    assert finding.message == f"{UNKNOWN} (it defaults to 0)"


def test_persistent_workers_show_that_unknown_options_hold_a_count(program):
    made = program("list(DataLoader([1], persistent_workers=True, **torch.load('options')))")
    (finding,) = made.findings()
    assert finding.code == "TMP201"
    assert finding.message.endswith("when num_workers is above 0")


def test_a_fault_between_workers_asks_for_more_than_one(program):
    made = program("""
        import os

        class Rows(Dataset):
            def __init__(self):
                self.file = open("rows")

            def __getitem__(self, index):
                return self.file.readline()

        if __name__ == "__main__":
            list(DataLoader(Rows(), num_workers=os.cpu_count()))
    """)
    (finding,) = made.findings()
    assert finding.code == "TMP504"
    assert finding.message.endswith("when num_workers is above 1")


def test_a_test_of_the_count_rules_out_workers(program):
    made = program("""
        import os

        if __name__ == "__main__":
            workers = int(os.environ["WORKERS"])
            collate = None if workers > 0 else lambda rows: rows
            list(DataLoader([1], num_workers=workers, collate_fn=collate))
    """)
    assert made.findings(strict=True) == ()


def test_workers_that_are_off_do_not_fix_the_start_method(program):
    made = program("""
        import os

        if __name__ == "__main__":
            list(DataLoader([1], num_workers=int(os.getenv("WORKERS", "0"))))
            mp.set_start_method("spawn")
    """)
    assert made.findings() == ()


@pytest.mark.parametrize(
    ("default", "ending", "near_miss"),
    [
        (2, "may not have children", False),
        (None, "when num_workers is above 0", False),
        (0, "when num_workers is above 0 (it defaults to 0)", True),
    ],
)
def test_a_loader_in_a_daemon_is_judged_by_its_count(program, default, ending, near_miss):
    made = program(f"""
        import argparse

        def count(workers):
            return len(list(DataLoader([1], num_workers=workers)))

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("--workers", type=int, default={default})
            mp.Pool(2).apply(count, (parser.parse_args().workers,))
    """)
    (finding,) = made.findings(strict=True)
    assert (finding.code, finding.near_miss) == ("TMP207", near_miss)
    assert finding.message.endswith(ending)


def test_options_that_an_unknown_caller_passes_on_may_turn_workers_on(program):
    made = program("""
        def feed(**options):
            return DataLoader([1], collate_fn=lambda rows: rows, **options)
    """)
    report = torchmp_lint.check(made.folder, isolated=True)
    assert not report.findings and not report.unfollowed
    assert [each.message.endswith("(it defaults to 0)") for each in report.near_misses] == [True]


def test_an_outer_count_is_named_only_if_the_fault_needs_those_workers(program):
    made = program("""
        from joblib import Parallel, delayed

        def work():
            sum(DataLoader([1], num_workers=2, collate_fn=lambda rows: rows))

        if __name__ == "__main__":
            Parallel(int(input()), backend="multiprocessing")([delayed(work)(), delayed(work)()])
    """)
    provisos = {each.code: "when n_jobs is above 1" in each.message for each in made.findings()}
    assert provisos == {"TMP202": False, "TMP207": True}


CURRICULUM = """
import yaml

class Rows(Dataset):
    level = 0

    def __getitem__(self, index):
        return self.level

if __name__ == "__main__":
    settings = yaml.safe_load(open("run.yaml"))
    rows, count, persists = Rows(), settings["count"], settings["persists"]
    loader = DataLoader(rows, num_workers=count, persistent_workers={})
    for epoch in range(3):
        rows.level = epoch
        list(loader)
"""


@pytest.mark.parametrize("persists", [True, False])
@pytest.mark.parametrize(
    "text", ["persists and count > 0", "count > 0 and persists", "persists if count else False"]
)
def test_workers_persist_as_they_are_configured_to(program, text, persists):
    made = program(CURRICULUM.format(text))
    (made.folder / "run.yaml").write_text(f"count: 2\npersists: {persists}")
    assert [each.code for each in made.findings()] == ["TMP505"] * persists


def test_a_setting_that_chooses_the_count_too_is_not_held_to_its_value(program):
    made = program(
        CURRICULUM.replace("=count", "=4 if persists else 0").format("True if persists else False")
    )
    (made.folder / "run.yaml").write_text("count: 2\npersists: false")
    assert [each.code for each in made.findings()] == ["TMP505"]


@pytest.mark.parametrize("test", ["count", "count > 0", "count != 0"])
@pytest.mark.parametrize(("method", "found"), [("fork", []), ("spawn", ["TMP202"])])
def test_a_context_that_goes_with_workers_is_the_one_they_get(program, test, method, found):
    made = program(f"""
        import os, sys

        if __name__ == "__main__":
            count = 0 if sys.platform != "linux" else int(os.getenv("WORKERS", 2))
            context = {method!r} if {test} else None
            options = dict(num_workers=count, multiprocessing_context=context)
            list(DataLoader([1], collate_fn=lambda rows: rows, **options))
    """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(
    ("count", "launches"),
    [("4", 1), ("4, data_files='*.csv'", 1), ("4, data_files='a.csv'", 0), ("1", 0), ("None", 0)],
)
def test_the_workers_that_read_a_datasets_files_are_a_launch(program, count, launches):
    made = program(f"import datasets\ndatasets.load_dataset('rows', num_proc={count})")
    report = torchmp_lint.check(made.folder, isolated=True)
    assert (report.launches, report.unfollowed, report.findings) == (launches, (), ())


@pytest.mark.parametrize(
    ("source", "is_whole"),
    [
        ("load_dataset('rows')['train'].shuffle().map(str)", True),
        ("Dataset.from_dict(dict(a=[1]))", True),
        (
            "concatenate_datasets([datasets.load_from_disk('a'), datasets.load_from_disk('b')])",
            True,
        ),
        ("load_dataset('rows', streaming=True)", False),
        ("load_dataset('rows', streaming=bool(input()))", False),
        ("load_dataset('rows', **torch.load('options'))", False),
        ("load_dataset('rows').to_iterable_dataset(num_shards=2)", False),
        ("interleave_datasets([datasets.load_from_disk('a'), torch.load('b')])", False),
    ],
)
def test_only_a_stream_of_hugging_faces_divides_itself_among_workers(program, source, is_whole):
    made = program(f"""
        import datasets

        class Packed(torch.utils.data.IterableDataset):
            def __init__(self, rows):
                self.rows = rows

            def __iter__(self):
                for row in self.rows:
                    yield row

        if __name__ == "__main__":
            list(DataLoader(Packed(datasets.{source}), num_workers=2))
    """)
    assert [each.code for each in made.findings()] == ["TMP502"] * is_whole


@pytest.mark.parametrize(
    "body",
    [
        "for row in ROWS['train']:\n    yield from datasets.load_dataset(row, streaming=True)",
        "for name in ROWS:\n    ROWS[name] = ROWS[name].to_iterable_dataset(2)\n"
        "yield from ROWS['train']",
    ],
)
def test_a_stream_that_is_made_from_an_indexed_dataset_divides_itself(program, body):
    made = program(
        "import datasets\nROWS = datasets.load_dataset('rows')\n"
        "class Packed(torch.utils.data.IterableDataset):\n    def __iter__(self):\n"
        f"{textwrap.indent(body, ' ' * 8)}\n"
        "if __name__ == '__main__':\n    list(DataLoader(Packed(), num_workers=2))"
    )
    assert made.findings() == ()


@pytest.mark.parametrize(
    ("options", "codes", "unfollowed"),
    [("{num_proc: 4}", ["TMP102"], 0), ("{batched: true}", [], 0), ("[broken", [], 1)],
)
def test_only_a_configuration_file_spells_num_proc(program, options, codes, unfollowed):
    made = program(
        """
        import datasets, torch, yaml

        settings = yaml.safe_load(open("settings.yaml"))
        scale = torch.ones(1).cuda()
        datasets.load_dataset("rows").map(lambda row: {"n": scale.cpu()}, **settings["map"])
        """,
        raw=True,
    )
    (made.folder / "settings.yaml").write_text(f"map: {options}\n")
    report = torchmp_lint.check(made.folder, isolated=True)
    assert ([each.code for each in report.findings], len(report.unfollowed)) == (codes, unfollowed)


@pytest.mark.parametrize(
    ("option", "default", "readme", "is_near_miss"),
    [
        ("-num_data_proc", 0, "", True),
        ("--workers", 0, "", True),
        ("--workers", 2, "", False),
        ("--num-processes", 0, "python main.py --num-processes 4", False),
        ("--resume", 0, "", False),
    ],
)
def test_a_launch_that_a_count_of_0_skips(program, option, default, readme, is_near_miss):
    made = program(f"""
        import argparse

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("{option}", dest="count", type=int, default={default})
            count = parser.parse_args().count
            if count != 0:
                mp.Pool(2).map(lambda n: n, [1])
    """)
    (made.folder / "README.md").write_text(readme)
    assert [each.near_miss for each in made.findings(strict=True)] == [is_near_miss]


OVERLAID = """
import sys, yaml
from torch.utils.data import IterableDataset

class Stream(IterableDataset):
    def __iter__(self):
        yield from range(4)

class Defaults:
    workers = {count}

def merge(old, new):
    for key, value in new.items():
        if isinstance(value, dict):
            merge(old[key], value)
        else:
            old[key] = value

if __name__ == "__main__":
    given, plain, held = yaml.safe_load(open(sys.argv[1])), dict(workers={count}), Defaults()
    {overlay}
    sum(DataLoader(Stream(), num_workers={read}))
"""
OVERLAYS = [
    ("plain.update(given)", "plain['workers']"),
    ("both = {**plain, **given}", "both['workers']"),
    ("[setattr(held, key, value) for key, value in given.items()]", "held.workers"),
    ("held.__dict__.update(given)", "held.workers"),
]


@pytest.mark.parametrize(("overlay", "read"), OVERLAYS)
@pytest.mark.parametrize(("count", "more"), [(0, " (it defaults to 0)"), (4, "")])
def test_a_count_under_a_file_that_is_not_known_is_a_default(program, overlay, read, count, more):
    made = program(OVERLAID.format(count=count, overlay=overlay, read=read))
    found = [(each.message, each.near_miss) for each in made.findings(strict=True)]
    assert found == [(UNKNOWN + more, not count)]


def test_so_is_one_that_a_recursive_merge_may_replace(program):
    overlay = "merge(dict(data=plain), given)"
    made = program(OVERLAID.format(count=0, overlay=overlay, read="plain['workers']"))
    assert [(each.code, each.near_miss) for each in made.findings(strict=True)] == [
        ("TMP502", True)
    ]
