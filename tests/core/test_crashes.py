"""A finding behind an unrelated bug is a near miss. Each script is run, to see what it raises."""

import subprocess
import sys

import pytest

import torchmp_lint

SCRIPT = """
import argparse, multiprocessing, sys
import tools

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", default=1)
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
def extend(parser): parser.add_argument(*"--size".split())
def configured(cls): return lambda value: cls(value, 2)
class Model:
    def __init__(self, width, depth): ...
"""
PARSE = "args = parser.parse_args()\n"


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
        (f"{PARSE}print(args.batchsize)", "AttributeError", "has no option `batchsize`"),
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
        "tools.scale(*sys.argv, 2)",
        "[tools.scale, print][len(sys.argv)](1)",
        "@tools.configured\nclass Small(tools.Model): ...\nSmall(1)",
        f"{PARSE}print(args.batch_size, getattr(args, 'size', 1))",
        f"tools.extend(parser)\n{PARSE}print(args.size)",
        f"{PARSE}vars(args).update(dict.fromkeys('size'.split()))\nprint(args.size)",
        f"{PARSE}args.__dict__ = dict(size=1)\nprint(args.size)",
        f"{PARSE}setattr(args, 'SIZE'.swapcase(), 1)\nprint(args.size)",
    ],
)
def test_a_run_that_gets_there_keeps_the_finding(program, before):
    report, raised = outcome(program, before)
    assert "pickle" in raised
    assert [each.code for each in report.findings] == ["TMP202"]


def test_a_module_that_is_missing_may_be_built(program):
    made = program(SCRIPT.format(before="import parts.kernels"), raw=True, parts_dir___init__="")
    assert [each.code for each in made.findings()] == ["TMP202"]
