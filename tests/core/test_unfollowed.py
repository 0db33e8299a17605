"""A launch that is met and not followed is counted, and listed with its reason."""

import pytest

import torchmp_lint
from torchmp_lint.cli import main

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
        ("list(Loader([1], **elsewhere.pick()))", COUNT),
        ("elsewhere.use(mp.Process(target=work))", IDLE),
        ("elsewhere.use(Loader([1], num_workers=2))", IDLE),
        ("elsewhere.use(ProcessPoolExecutor())", IDLE),
        ("later = lambda: Loader([1], num_workers=2)", UNREACHED),
        ("later = lambda: mp.get_context('spawn').Pool(2)", UNREACHED),
        ("elsewhere.Loader([1], num_workers=4)", NO_MODEL),
        ("subprocess.Popen([sys.executable, 'other.py'])", NO_MODEL),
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
