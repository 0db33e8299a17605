"""Exit statuses, modes, standard input, and what the summary explains."""

import json
import os
import subprocess
import sys

import pytest

from torchmp_lint import __version__

COMMAND = ("-m", "torchmp_lint")
RACE = [("TMP301", "worker.py", 9)]


def test_findings_exit_1_and_a_fixed_project_exits_0(race):
    assert (race.lint().status, race.lint("--exit-zero").status) == (1, 0)
    fixing = race.lint("--fix")
    assert fixing.status == 0
    assert "1 finding fixed in 1 file, 0 left." in fixing.out
    assert fixing.out.count("now imports torchmp_runtime") == 1
    assert race.lint("--fix").out == "Checked 2 files and found 1 process launch: no findings.\n"


def test_either_file_alone_shows_the_finding(race):
    race.write("other.py", "import torch\n")
    assert race.found("worker.py") == race.found("main.py") == RACE
    assert race.found("other.py") == []


def test_a_fix_stays_within_the_paths_given(race):
    before = race.read("worker.py")
    assert race.found("--fix", "main.py") == RACE
    assert race.read("worker.py") == before


def test_a_diff_writes_nothing_and_is_the_fix(project):
    project.add_race("my code")
    project.replace("my code/worker.py", "\n", "\r\n")
    project.replace("my code/worker.py", "step()\r\n", "step()")
    before = project.read("my code/worker.py")
    diff = project.lint("--diff")
    assert (diff.status, project.read("my code/worker.py")) == (1, before)
    assert "1 finding would be fixed" in diff.err
    project.lint("--fix")
    assert project.read("my code/worker.py") != before
    assert project.run("git", "apply", "-p0", "--reverse", stdin=diff.out.encode()).status == 0
    assert project.read("my code/worker.py") == before


def test_silence_is_explained(project):
    assert project.lint().out == "No Python files or notebooks found.\n"
    project.write("a.py", "import torch\n")
    assert "Checked 1 file and found no process launch" in project.lint().out
    assert project.lint("--quiet").out == ""


def test_near_misses_are_counted_until_strict_reports_them(project):
    project.add_warm_up()
    project.replace("main.py", "target=train", "target=idle")
    project.replace("main.py", "if __name__", "def idle(model): pass\nif __name__")
    result = project.lint()
    assert result.status == 0
    assert "1 near miss " in result.out
    assert project.found("--strict") == [("TMP101", "main.py", 11)]


def test_show_processes_tells_each_ones_story(race):
    out = race.lint("--show-processes", "--hogwild").out
    story = ["process 0", "main.py:8", "process 1, started by process 0", "optimizer.step()"]
    assert [out.index(part) for part in story] == sorted(out.index(part) for part in story)
    beside_json = race.lint("--show-processes", "--output-format", "json")
    assert len(json.loads(beside_json.out)) == 1
    assert "process 0" in beside_json.err


def test_statistics_count_by_rule(project):
    project.add_race("a")
    project.add_race("b")
    assert project.lint("--statistics", "-q").out == "2  TMP301  [*]  unguarded-shared-step\n"
    assert json.loads(project.lint("--statistics", "--output-format", "json").out) == [
        {"code": "TMP301", "name": "unguarded-shared-step", "count": 2, "fixable_count": 2}
    ]


def test_standard_input_stands_in_for_the_saved_file(race):
    saved = race.read("worker.py")
    piped = (*COMMAND, "--stdin-filename", "worker.py", "-")
    checked = race.python(*piped, stdin=f"# unsaved\n{saved}".encode())
    assert checked.out.startswith("worker.py:10:9: TMP301")
    fixed = race.python(*piped, "--fix", stdin=saved.encode())
    assert (fixed.status, race.read("worker.py")) == (0, saved)
    race.lint("--fix")
    assert fixed.out == race.read("worker.py")


def test_standard_input_needs_no_name(race):
    program = race.read("main.py").replace("from worker import train", race.read("worker.py"))
    assert race.python(*COMMAND, "-", stdin=program.encode()).out.startswith("-:12:9: TMP301")


def test_a_named_script_needs_no_extension(race):
    os.rename("main.py", "launch")
    assert race.found("launch") == RACE


def test_notebook_findings_name_their_cell(race, notebook):
    program = race.read("main.py").replace("from worker import train", "!nvidia-smi")
    race.write("a.ipynb", notebook("## Title", f"%%time\n{race.read('worker.py')}", program))
    assert race.lint("a.ipynb").out.startswith("a.ipynb:cell 2:10:9: TMP301")
    assert race.lint("--fix", "a.ipynb").status == 0
    cells = json.loads(race.read("a.ipynb"))["cells"]
    assert cells[1]["source"][0] == "%%time\n"
    assert "!nvidia-smi\n" in cells[2]["source"]


def test_unreadable_files_are_reported_and_the_rest_is_checked(race):
    launch = b"import torch.multiprocessing as mp\nmp.Process(target=f).start()\n"
    race.write("old.py", launch + b"print 'hi'\n")
    race.write("latin.py", launch + b"'\xe9'\n")
    race.write("cut.ipynb", b'{"cells": [{"source": "' + launch)
    os.symlink("nowhere", "dangling.py")
    broken = [("TMP001", name) for name in ("cut.ipynb", "dangling.py", "latin.py", "old.py")]
    assert [found[:2] for found in race.found()] == [*broken, ("TMP301", "worker.py")]
    assert race.lint().out.count("TMP001") == len(broken)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read and write anything")
def test_missing_permissions_are_reported(race):
    race.write("closed/a.py").parent.chmod(0)
    (race.root / "worker.py").chmod(0o444)
    result = race.lint("--fix")
    (race.root / "closed").chmod(0o700)
    assert "closed:1:1: TMP001" in result.out
    assert "worker.py or its folder is read-only" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.py", "missing.py: no such file or folder"),
        ("-- --fix", "--fix: no such file or folder"),
        ("--stict", "unknown option --stict; did you mean --strict?"),
        ("--output-format xml", "invalid choice"),
        ("--select TMP9", "unknown rule 'TMP9'"),
        ("--explain TMP110", "did you mean TMP101?"),
        ("--per-file-ignores a.py", "expected PATTERN:RULE"),
        ("--add-noqa --fix", "cannot be combined"),
        ("--statistics --output-format sarif", "no sarif form"),
        (". -", "standard input cannot be checked together"),
        ("--exit-zero missing.py", "no such file"),
    ],
)
def test_usage_errors_exit_2(project, arguments, message):
    result = project.lint(*arguments.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_version(project):
    assert project.python(*COMMAND, "--version").out == f"torchmp-lint {__version__}\n"


def test_a_closed_pipe_ends_quietly(project):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, *COMMAND], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_internal_error_names_the_file_and_exits_2(race):
    # A damaged installation is a real fault that no input can bring about.
    race.write("../damaged/libcst.py", "raise RuntimeError('damaged')")
    result = race.python(*COMMAND, "--exit-zero", PYTHONPATH=str(race.root.parent / "damaged"))
    assert (result.status, result.out) == (2, "")
    assert "internal error while checking main.py" in result.err
    assert "Please report it" in result.err


def test_a_project_that_starts_no_process_loads_nothing_heavy(project):
    project.write("a.py", "import torch\nprint(torch.ones(1))\n")
    imports = project.python("-X", "importtime", *COMMAND).err.splitlines()
    loaded = {line.split("|")[-1].strip() for line in imports}
    assert "torchmp_lint.cli" in loaded
    assert loaded.isdisjoint({"libcst", "rich", "pathspec", "torch", "tomllib", "json"})
