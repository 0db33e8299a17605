"""Several processes give the report that one gives."""

import multiprocessing
import os
import signal

import pytest

import torchmp_lint
from torchmp_lint.driver import scheduling, workers
from torchmp_lint.driver.analyser import Analyser

LIBRARY = """\
import multiprocessing as mp

def inner{n}(work):
    mp.get_context("spawn").Process(target=work).start()

def outer{n}():
    inner{n}(lambda: 0)
"""
forks = pytest.mark.skipif(workers.START_METHOD != "fork", reason="workers must inherit a patch")


@pytest.fixture
def started(monkeypatch):
    """A mark for each worker that has been started."""
    marks, start = [], workers.Workers._start
    monkeypatch.setattr(workers.Workers, "_start", lambda *given: marks.append(start(*given)))
    monkeypatch.setenv("TORCHMP_LINT_NO_CACHE", "1")
    return marks


@pytest.fixture
def many(project, monkeypatch):
    """Scripts, and library functions of which some are covered by others."""
    monkeypatch.setattr(scheduling, "ALONE_SECONDS", 0)
    project.add_warm_up()
    for n in range(4):
        project.add_race(f"race{n}")
        project.write(f"lib{n}.py", LIBRARY.format(n=n))
    project.replace("race3/main.py", "import torch\n", "import torch, broken\n")
    project.write("race3/broken.py", "def (:\n")
    return project


def on_analysis(monkeypatch, act):
    run = Analyser._analysed
    monkeypatch.setattr(
        Analyser, "_analysed", lambda self, program, **kw: act(program) or run(self, program, **kw)
    )


@pytest.mark.parametrize("method", sorted({workers.START_METHOD, "spawn"}))
def test_the_output_is_the_same(many, started, monkeypatch, method):
    monkeypatch.setattr(workers, "START_METHOD", method)
    alone = many.lint("--jobs", "1", "--show-processes")
    assert not started
    assert all(code in alone.out for code in ("TMP001", "TMP101", "TMP202", "TMP301", "[*]"))
    assert many.lint("--jobs", "3", "--show-processes") == alone
    assert len(started) == 2
    assert not multiprocessing.active_children()


def test_fixes_and_the_cache_are_the_same(many, started, tmp_path):
    alone = torchmp_lint.fix(".", write=False)
    assert alone.changes
    for _ in ("cold", "warm"):
        assert torchmp_lint.fix(".", write=False, jobs=2, cache=tmp_path / "cache") == alone
    assert started


def test_a_small_project_starts_no_worker(project, started):
    for n in range(3):
        project.write(f"lib{n}.py", LIBRARY.format(n=n))
    assert len(project.found("--jobs", "8")) == 3
    assert not started


def test_a_daemonic_process_starts_no_worker(many, started, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert many.found("--jobs", "2") == many.found("--jobs", "1")
    assert not started


@forks
def test_a_worker_that_dies_is_an_error(many, started, monkeypatch):
    def die_in_a_worker(program):
        if multiprocessing.parent_process() is not parent:
            os.kill(os.getpid(), signal.SIGKILL)

    parent = multiprocessing.parent_process()
    on_analysis(monkeypatch, die_in_a_worker)
    result = many.lint("--jobs", "2", "--exit-zero")
    assert (result.status, result.out) == (2, "")
    assert result.err.startswith("torchmp-lint: error: a worker was killed by signal 9 while")


@forks
@pytest.mark.parametrize(("function", "status"), [("outer2", 2), ("inner2", 1)])
def test_a_fault_counts_only_in_a_program_that_one_process_would_run(
    many, started, monkeypatch, function, status
):
    on_analysis(monkeypatch, lambda program: program.function == function and 1 / 0)
    alone, together = many.lint("--jobs", "1"), many.lint("--jobs", "3")
    assert (alone.status, together.status, together.out) == (status, status, alone.out)
    assert together.err.splitlines()[-1:] == alone.err.splitlines()[-1:]


@pytest.mark.parametrize("count", ["0", "-1", "many"])
def test_a_bad_count(race, count):
    result = race.lint(f"--jobs={count}")
    assert result.status == 2
    assert "a whole number of 1 or more" in result.err
