"""`--diagram` and `--output-file`."""

import json
import re
import sys

import pytest

STATEMENT = re.compile(
    r"sequenceDiagram|  rect rgba\(.*\)|  end"
    r"| +(participant p\w* as|Note over p\w+:|p\w+->>p\w+:) ([\w .,()/=']|#\d+;|<br/>)*"
)


def read(project, name="run.mmd"):
    """The diagram as it is shown. No statement may hold a character that Mermaid would act on."""
    lines = project.read(name).splitlines()
    assert [line for line in lines if not STATEMENT.fullmatch(line)] == []
    text = "\n".join(lines).replace("<br/>", " ")
    return re.sub(r"#(\d+);", lambda code: chr(int(code[1])), text)


def test_processes_launches_and_findings_are_drawn(project):
    project.add_warm_up()
    assert project.lint("--diagram", "run.mmd").status == 1
    lines = [line.strip() for line in read(project).splitlines()]
    wanted = [
        "participant p0_0 as main.py process 0 main process",
        "Note over p0_0: runs autograd worker.py:8 ",
        "participant p0_1 as process 1 Process running train",
        "p0_0->>p0_1: starts process 1 main.py:",
        "Note over p0_1: runs autograd worker.py:8 ",
        "Note over p0_0: waits for workers to end",
    ]
    remaining = iter(lines)
    assert [want for want in wanted if not any(x.startswith(want) for x in remaining)] == []
    [mark] = [number for number, line in enumerate(lines) if line.startswith("rect")]
    assert lines[mark + 1].startswith("Note over p0_0: TMP101 at main.py:10 ")


def test_text_stays_text(project):
    project.add_race("a;\n%%{init}%% <b>")
    code = '("<img>;#1; $$x$$ `")'
    project.replace("a;\n%%{init}%% <b>/worker.py", "step()", f"step{code}")
    project.lint("--diagram", "run.mmd")
    shown = read(project)
    assert r"a;\n%%{init}%% <b>/main.py" in shown and code in shown


def test_a_diagram_is_no_longer_than_mermaid_takes(project):
    for number in range(40):
        project.add_race(f"{'long_' * 30}{number}")
    project.lint("--diagram", "run.mmd")
    assert len(project.read("run.mmd")) < 50_000
    assert re.search(r"Cut short, with \d+ programs left to draw$", read(project))


def test_markdown_gets_a_fence_and_no_launch_gets_a_diagram(project):
    project.lint("--diagram", "run.md")
    assert project.read("run.md") == (
        "```mermaid\nsequenceDiagram\n  participant p as no process launch found\n```\n"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="--run needs Linux")
def test_a_watched_run_is_drawn(project):
    project.write("main.py", "import os\nos._exit(0) if os.fork() == 0 else os.wait()\n")
    assert (
        project.lint("--diagram", "run.mmd", "--run", "--", sys.executable, "main.py").status == 0
    )
    assert "p0_0->>p0_1: forks process 1 main.py:2 " in read(project)


def test_the_report_goes_to_the_file(race, monkeypatch):
    shown = race.lint().out
    monkeypatch.setenv("FORCE_COLOR", "1")
    done = race.lint("--output-file", "report")
    assert (done.status, done.out, race.read("report")) == (1, "", shown)
    race.lint("--output-file", "report", "--output-format", "json")
    assert [(f["code"], f["evidence"]) for f in json.loads(race.read("report"))] == [
        ("TMP301", "static")
    ]
