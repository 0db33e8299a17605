"""A project's own launchers, as rows in pyproject.toml."""

import re
import shutil

import pytest

from torchmp_lint.settings.launcher_rows import KEYS

HEAD = "[[tool.torchmp-lint.launchers]]\n"
BILLIARD = """
call = "billiard.Process"
form = "process"
signature = "group, target, name, args, kwargs"
target = "target"
args = "args"
start = "platform"
"""
WARM = """\
import torch
import farm

def gradient(*_):
    torch.ones(1, requires_grad=True).sum().backward()

if __name__ == "__main__":
    gradient()
    {}
"""
USES = {
    "process": (
        'signature = "fn, args"\ntarget = "fn"\nargs = "args"',
        "farm.Run(gradient, (1,)).start()",
    ),
    "call": (
        'signature = "fn, n=2"\ntarget = "fn"\nworkers = "n"\nrank = true',
        "farm.Run(n=4, fn=gradient)",
    ),
    "map": ('signature = "fn, *rows"\ntarget = "fn"\nitems = "rows"', "farm.Run(gradient, [1, 2])"),
    "pool": ('signature = "size"\nworkers = "size"', "farm.Run(2).map(gradient, [1, 2])"),
    "executor": ("workers = 2", "farm.Run().submit(gradient)"),
}
MAP = 'call = "farm.Run"\nform = "map"\nsignature = "fn, rows"\ntarget = "fn"\nitems = "rows"\n'
WRONG = {
    MAP + 'worker = "fn"': "unknown key 'worker'; did you mean workers?",
    MAP + 'workers = "jobs"': "workers: `signature` has no parameter 'jobs'",
    MAP + "workers = 0": "workers: expected the name of a parameter or a count above 0, not 0",
    MAP + 'start = "frok"': "start: expected one of fork, spawn",
    MAP + 'pickler = "json"': "pickler: expected one of",
    MAP + "daemon = 1": "daemon: expected true or false, not 1",
    MAP + "rank = true": "the form 'map' takes no `rank`",
    MAP + 'help = "spawn"': "help: expected texts by code",
    MAP + HEAD + MAP: "row 2 (farm.Run): an earlier row has the same `call`",
    MAP.replace('items = "rows"', ""): "row 1 (farm.Run): `items` is missing",
    MAP.replace("farm.Run", "Run"): "call: expected a name such as mypackage.run, not 'Run'",
    MAP.replace("fn, rows", "fn, rows=len(x)"): "signature: expected parameters with literal",
    'form = "pool"': "row 1: `call` is missing",
}


def test_a_row_in_the_settings_does_what_the_built_in_one_does(project, checkout):
    fixture = checkout / "fixtures/parallel-op-before-fork/billiard-process/bad"
    shutil.copy(fixture / "main.py", project.root)
    assert project.found() == [("TMP104", "main.py", 14)]

    project.replace("main.py", "import billiard", "import snooker as billiard")
    assert project.found() == []
    project.write("pyproject.toml", HEAD + BILLIARD.replace("billiard", "snooker"))
    assert project.found() == [("TMP104", "main.py", 14)]


@pytest.mark.parametrize("form", USES)
def test_each_form_starts_its_target_as_the_row_says(project, form):
    keys, use = USES[form]
    row = f'{HEAD}call = "farm.Run"\nform = "{form}"\n{keys}\n'
    project.write("main.py", WARM.format(use))
    project.write("pyproject.toml", row)
    assert project.found() == [("TMP101", "main.py", 9)]
    project.write("pyproject.toml", row + 'start = "spawn"')
    assert project.found() == []


def test_a_row_stands_in_for_the_projects_own_function(project):
    project.write(
        "farm.py", "import _native\n\ndef Run(fn, rows):\n    _native.fan_out(fn, rows)\n"
    )
    project.write("main.py", WARM.format("farm.Run(gradient, [1])"))
    assert project.found() == []
    project.write("pyproject.toml", HEAD + MAP + 'help = { TMP1 = "pass spawn=True." }')
    assert project.found() == [("TMP101", "main.py", 9)]
    assert "pass spawn=True." in project.lint().out


@pytest.mark.parametrize("row", WRONG, ids=WRONG.values())
def test_a_wrong_row_is_refused_with_the_reason(project, row):
    project.write("main.py")
    project.write("pyproject.toml", HEAD + row)
    result = project.lint()
    assert result.status == 2
    assert "pyproject.toml" in result.err and WRONG[row] in result.err


def test_the_page_has_every_key_and_its_example_is_a_valid_row(project, checkout):
    page = (checkout / "docs/launchers.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in page] == []
    project.write("pyproject.toml", re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    project.write("main.py", WARM.format("farm.fan_out(gradient, [1], jobs=2)"))
    assert project.found() == [("TMP101", "main.py", 9)]
