"""A finding behind an unrelated bug is a near miss. Each script is run, to see what it raises."""

import subprocess
import sys

import pytest

import torchmp_lint

SCRIPT = """
import contextlib, multiprocessing, sys
import tools

{before}
multiprocessing.get_context("fork").Pool(1).map(lambda n: n, [1])
"""
TOOLS = """
def scale(value, factor): ...
def setup(): scale(1)
def unless(skip):
    if skip:
        if skip > 0:
            return
    scale(1)
def configured(cls): return lambda value: cls(value, 2)
class Model:
    def __init__(self, width, depth): ...
"""


def outcome(program, before):
    made = program(SCRIPT.format(before=before), raw=True, tools=TOOLS)
    run = subprocess.run(
        [sys.executable, "main.py"], cwd=made.folder, capture_output=True, text=True, check=False
    )
    return torchmp_lint.check(made.folder, isolated=True), run.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("before", "error", "reason"),
    [
        ("from tools import length", "ImportError", "tools.py has no `length`"),
        ("tools.scale(1, 2, 3)", "TypeError", "takes 2 positional arguments and is given 3"),
        ("tools.scale(1, 2, by=3)", "TypeError", "has no parameter `by`"),
        ("tools.setup()", "TypeError", "tools.py:2 raises first"),
        ("tools.Model(1)", "TypeError", "is not given its parameter `depth`"),
    ],
)
def test_a_bug_that_always_comes_first_is_named(program, before, error, reason):
    report, raised = outcome(program, before)
    assert raised.startswith(error)
    assert not report.findings
    assert [reason in each.message for each in report.near_misses] == [True]


@pytest.mark.parametrize(
    "before",
    [
        "if sys.argv[1:]:\n    tools.setup()",
        "sys.argv[1:] and tools.setup()",
        "for _ in sys.argv[1:]:\n    tools.setup()",
        "tools.unless(len(sys.argv))",
        "try:\n    from tools import length\nexcept ImportError:\n    pass",
        "tools.length = 1\nfrom tools import length",
        "setattr(tools, 'LENGTH'.swapcase(), 1)\nfrom tools import length",
        "tools.scale(*sys.argv, 2)",
        "tools.scale.__defaults__ = (2,)\ntools.scale(1)",
        "async def later(): tools.setup()\nlater().close()",
        "class Mixed(dict, tools.Model): ...\nMixed(a=1)",
        "class Made(tools.Model):\n    def __new__(cls, width): ...\nMade(1)",
        "def floor(): ...\nfrom math import *\nfloor(1)",
        "@contextlib.contextmanager\ndef quiet():\n    try: yield\n    except TypeError: pass\n"
        "@quiet()\ndef start(): tools.setup()\nstart()",
        "[tools.scale, print][len(sys.argv)](1)",
        "@tools.configured\nclass Small(tools.Model): ...\nSmall(1)",
    ],
)
def test_a_run_that_gets_there_keeps_the_finding(program, before):
    report, raised = outcome(program, before)
    assert "pickle" in raised
    assert [each.code for each in report.findings] == ["TMP202"]


def test_a_module_that_is_missing_may_be_built(program):
    made = program(SCRIPT.format(before="import parts.kernels"), raw=True, parts_dir___init__="")
    assert [each.code for each in made.findings()] == ["TMP202"]
