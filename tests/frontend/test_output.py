"""The output formats, and that a user's text stays text in each."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from pydantic_sarif.model import StaticAnalysisResultsFormatSarifVersion210JsonSchema

from torchmp_lint import Excerpt, Finding, Location, Position, TraceStep
from torchmp_lint.frontends.output.concise import concise
from torchmp_lint.frontends.output.full import full
from torchmp_lint.frontends.output.github import github
from torchmp_lint.frontends.output.printer import FORMATS
from torchmp_lint.frontends.output.progress import progress_bar
from torchmp_lint.frontends.output.terminal import Terminal

COLOUR = re.compile(r"\x1b\[[\d;]*m")


def at(name, row, start, end):
    return Location(Path.cwd() / name, None, Position(row, start), Position(row, end))


@pytest.fixture
def finding(project):
    launch = Excerpt(at("train.py", 31, 7, 17), "mp.Process(target=work)")
    backward = Excerpt(at("loop.py", 12, 5, 20), "loss.backward()")
    warm_up = Excerpt(at("train.py", 24, 1, 15), "warm_up(model)")
    trace = (
        TraceStep(0, "parent", (warm_up, backward), "starts threads"),
        TraceStep(0, "fork", (launch,), ""),
        TraceStep(1, "child", (backward,), "raises"),
    )
    return Finding(
        "TMP101", "name", "forked, 100%", launch.location, trace, "Linux", "spawn", None, "a flag"
    )


def plain(lines, capture):
    Terminal(sys.stdout).lines(lines)
    return capture.readouterr().out.decode()


def test_full_shows_the_line_the_trace_and_the_advice(finding, capfdbinary):
    shown = plain(full([finding], False, lambda _: "\t名前 = mp.Process(target=work)"), capfdbinary)
    assert shown.splitlines() == [
        "train.py:31:7: TMP101 error: forked, 100%",
        "  31 |     名前 = mp.Process(target=work)",
        "     |            ^^^^^^^^^^",
        "  1. parent  train.py:24  warm_up(model)",
        "             loop.py:12   loss.backward()          starts threads",
        "  2. fork    train.py:31  mp.Process(target=work)",
        "  3. child   loop.py:12   loss.backward()          raises",
        "  bites: Linux",
        "  help: spawn",
        "  no fix: a flag",
        "",
    ]


def test_one_line_names_the_other_line(finding, capfdbinary):
    shown = plain(concise([finding], False), capfdbinary)
    assert (
        shown == "train.py:31:7: TMP101 error: forked, 100% "
        "(parent at train.py:24, child at loop.py:12)\n"
    )


def test_github_gets_one_escaped_command(finding):
    assert github([finding], Path.cwd().parent).startswith(
        "::error title=torchmp-lint (TMP101),file=project/train.py,line=31,endLine=31,col=7,"
        "endColumn=17::train.py:31:7: TMP101 forked, 100%25%0A1. parent  loop.py:12  "
    )


def test_json_has_ruffs_fields_and_the_trace(race):
    (found,) = json.loads(race.lint("--output-format", "json").out)
    assert {key: found[key] for key in ("code", "name", "filename", "cell", "location")} == {
        "code": "TMP301",
        "name": "unguarded-shared-step",
        "filename": str(race.root / "worker.py"),
        "cell": None,
        "location": {"row": 9, "column": 9},
    }
    assert found["end_location"] == {"row": 9, "column": 25}
    assert found["fix"]["applicability"] == "safe"
    assert any("writing(" in edit["content"] for edit in found["fix"]["edits"])
    assert {Path(step["filename"]).name for step in found["trace"]} == {"main.py", "worker.py"}


def test_sarif_has_what_github_needs(project, monkeypatch):
    project.add_race("my code")
    monkeypatch.chdir("my code")
    document = json.loads(project.lint("--output-format", "sarif").out)
    ((run,), (result,)) = document["runs"], document["runs"][0]["results"]
    assert (document["version"], run["columnKind"]) == ("2.1.0", "unicodeCodePoints")
    rules = run["tool"]["driver"]["rules"]
    for rule in rules:
        assert rule["shortDescription"]["text"] and rule["help"]["text"]
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024
    assert rules[result["ruleIndex"]]["id"] == result["ruleId"] == "TMP301"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20code/worker.py"},
        "region": {"startLine": 9, "startColumn": 9, "endLine": 9, "endColumn": 25},
    }
    parent, child, *_ = (
        {step["location"]["physicalLocation"]["artifactLocation"]["uri"] for step in f["locations"]}
        for f in result["codeFlows"][0]["threadFlows"]
    )
    assert (parent, child) == ({"my%20code/main.py"}, {"my%20code/worker.py"})


@pytest.mark.parametrize("flags", [*(("--output-format", name) for name in FORMATS), ("--diff",)])
def test_a_users_text_stays_text(project, monkeypatch, flags):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    folder = "::warning::\x1b[2J\n::warning::,##[error]\udcff"
    project.add_race(folder)
    trap = "step('\x1b[2J\x9b\u202e##[error]%0A', '''\n::warning::x''')"
    project.replace(f"{folder}/worker.py", "step()", trap)
    result = project.lint("--show-processes", *flags)
    shown = result.out + result.err
    assert result.status == 1
    assert "worker.py" in result.out
    assert shown.replace("\n", "").isprintable()
    assert "##[" not in shown
    commands = re.findall(r"(?m)^\s*::(\w*)", shown)
    assert commands == (["error"] if "github" in flags else [])


@pytest.mark.parametrize(
    ("environment", "coloured"),
    [({}, False), ({"FORCE_COLOR": "1"}, True), ({"FORCE_COLOR": "1", "NO_COLOR": "1"}, False)],
)
def test_a_pipe_gets_colour_only_on_request(race, monkeypatch, environment, coloured):
    piped = race.lint().out
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    out = race.lint().out
    assert (bool(COLOUR.search(out)), COLOUR.sub("", out)) == (coloured, piped)


@pytest.mark.parametrize(("flags", "text"), [((), "^^^^"), (("--explain", "TMP301"), "TMP301")])
def test_a_terminal_gets_colour(race, flags, text):
    screen, device = pty.openpty()
    shown = b""
    with subprocess.Popen([sys.executable, "-m", "torchmp_lint", *flags], stdout=device):
        os.close(device)
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert COLOUR.search(shown.decode())
    assert text in shown.decode()


def test_a_narrow_encoding_is_no_crash(project):
    project.write("名.py", "x = 1  # noqa: TMP301\n")
    result = project.python("-m", "torchmp_lint", PYTHONIOENCODING="ascii")
    assert result.out.startswith("\\u540d.py:1:8: TMP002")


def test_the_progress_bar_waits_and_needs_a_terminal(project):
    with progress_bar(Terminal(sys.stderr), delay=0) as update:
        assert update is None
    screen, device = pty.openpty()
    with open(device, "w") as stream:
        with progress_bar(Terminal(stream), delay=3600) as update:
            update(1, 4)
        print("end", file=stream, flush=True, end="")
        assert os.read(screen, 4096) == b"end"
        shown = b""
        with progress_bar(Terminal(stream), delay=0) as update:
            update(1, 4)
            while b"25%" not in shown:
                shown += os.read(screen, 4096)
        assert b"Checking" in shown
    os.close(screen)


def test_sarif_fits_its_schema_and_doubles_braces(race):
    race.replace("worker.py", "step()", "step(**{})")
    text = race.lint("--output-format", "sarif").out
    StaticAnalysisResultsFormatSarifVersion210JsonSchema.model_validate_json(text)
    assert "step(**{{}})" in text
    strings = re.findall(r'"(?:text|markdown)": (".*")', text)
    assert not [each for each in strings if re.search("[{}]", re.sub("{{|}}", "", each))]


def test_one_line_names_the_line_that_forks_and_not_its_caller(project):
    project.add_warm_up()
    project.replace("main.py", 'if __name__ == "__main__":', "def main():")
    project.write("main.py", project.read("main.py") + '\nif __name__ == "__main__":\n    main()\n')
    line = project.lint("--output-format", "concise").out.splitlines()[0]
    assert line.startswith("main.py:10:") and "child at worker.py:8" in line
    assert "fork at" not in line


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("flags", ["", "--diff", "--help", "--output-format json"])
@pytest.mark.parametrize(
    ("redirection", "reason"), [(">&-", "it is closed"), (">/dev/full", "no space left on device")]
)
def test_output_that_cannot_be_written_is_no_bug(race, flags, redirection, reason):
    result = race.run("sh", "-c", f'"$0" -m torchmp_lint {flags} {redirection}', sys.executable)
    assert result.status == 2
    assert result.err == f"torchmp-lint: error: cannot write standard output: {reason}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_an_error_that_cannot_be_written_keeps_its_status(race, redirection):
    result = race.run("sh", "-c", f'"$0" -m torchmp_lint nowhere {redirection}', sys.executable)
    assert (result.status, result.out) == (2, "")
