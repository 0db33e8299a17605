"""A program that works prints the same after `--fix`. `make generated` tries many more."""

import abc
import contextlib
import multiprocessing
import os
import pkgutil

import pytest
from hypothesis import HealthCheck, assume, given, note, settings

from torchmp_lint.models import carrying

from . import pieces, programs, running

pytestmark = [
    pytest.mark.executes,
    pytest.mark.skipif(
        multiprocessing.get_all_start_methods()[0] != "fork", reason="the programs rely on fork"
    ),
]

SCALE = int(os.environ.get("TORCHMP_GENERATED_SCALE", "1"))
# Each with the number of fixed programs to run. A worker of the runtime takes seconds to start.
FAMILIES = {
    "without torch": (programs.launchers(uses_torch=False), 25),
    "with torch": (programs.launchers(uses_torch=True), 8),
    "training": (programs.trainers(), 8),
}


@pytest.fixture(scope="module")
def runner():
    with contextlib.ExitStack() as stack:
        yield running.Runner(stack)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_safe_fix_changes_no_behaviour(family, runner, tmp_path_factory):
    strategy, count = FAMILIES[family]

    @settings(
        max_examples=count * SCALE,
        derandomize=SCALE == 1,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def compare(program):
        original, fixed = (running.write(program, tmp_path_factory.mktemp("p")) for _ in range(2))
        assume(running.fix(fixed))
        note(fixed.read_text())
        before = runner.run(original)
        assert before.status == 0, f"the generator made a program that fails: {before.stderr}"
        after = runner.run(fixed)
        assert after == before, after.stderr

    compare()


CLASS_ATTRIBUTE = """\
import torch
import torch.multiprocessing as mp
{0.top}
def work():
    print({0.seen})
if __name__ == "__main__":
    {0.before}
    mp.Process(target=lambda: work()).start()
"""


@pytest.mark.parametrize(
    ("name", "is_safe"),
    [
        ("nested class", True),
        ("class in a class with a metaclass", True),
        ("inherited metaclass", False),
        ("library's metaclass", False),
    ],
)
def test_a_fix_is_safe_if_the_runtime_carries_the_class_attribute(name, is_safe, runner, tmp_path):
    program = programs.Program((name,), CLASS_ATTRIBUTE.format(pieces.GLOBALS[name]))
    script = running.write(program, tmp_path)
    assert running.fix(script) == is_safe
    assert runner.run(script).stdout == "1\n"


@pytest.mark.parametrize("name", carrying._PLAIN_BASES)
def test_a_plain_base_brings_no_metaclass(name):
    assert type(pkgutil.resolve_name(name)) in (type, abc.ABCMeta)
