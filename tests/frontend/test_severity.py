"""Errors and warnings, and the settings that say where a program runs."""

import json

import pytest

import torchmp_lint

THREE_FAULTS = """\
import torch
import torch.multiprocessing as mp

def work():
    torch.ones(1).cuda()

mp.Process(target=print).start()

if __name__ == "__main__":
    torch.cuda.init()
    mp.Process(target=work).start()
    mp.Queue().put(torch.ones(1).cuda())
"""
LAMBDA = """\
import multiprocessing as mp
import os
import sys

if __name__ == "__main__":
    {before}
    if {test}:
        mp.Process(target=lambda: 0).start()
"""


def severities(project, text, **options):
    project.write("main.py", text)
    return {each.code: each.severity.value for each in torchmp_lint.check(project.root, **options)}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("error", "warning", "warning")),
        ({"platforms": ["linux"]}, ("error", "warning", None)),
        ({"platforms": ["linux"], "target_version": "py313"}, ("error", None, None)),
        ({"platforms": ["linux"], "target_version": "3.14"}, (None, "error", None)),
        ({"target_version": "py39"}, ("error", "warning", "warning")),
        ({"target_version": "py314"}, (None, "error", "warning")),
        ({"platforms": ["linux", "windows"]}, ("error", "error", "error")),
        ({"platforms": ["Darwin"]}, (None, "error", None)),
        ({"platforms": ["wsl"]}, ("error", "warning", "error")),
        ({"default_start_method": "spawn"}, (None, "error", "warning")),
        ({"default_start_method": "fork"}, ("error", None, "warning")),
        ({"default_start_method": "fork", "target_version": "py314"}, ("error", None, "warning")),
    ],
    ids=str,
)
def test_the_settings_drop_and_grade_findings(project, options, expected):
    found = severities(project, THREE_FAULTS, **options)
    assert tuple(map(found.get, ("TMP102", "TMP201", "TMP401"))) == expected


@pytest.mark.parametrize(
    ("before", "test", "platforms", "expected"),
    [
        ("mp.set_start_method('spawn')", "True", None, "error"),
        ("mp.set_start_method('spawn')", "sys.platform == 'darwin'", None, "warning"),
        ("mp.set_start_method('spawn')", "sys.platform == 'darwin'", ["linux"], None),
        ("if os.name == 'nt': mp.set_start_method('spawn')", "True", None, "warning"),
        ("pass", "os.name != 'nt'", ["windows"], None),
        ("pass", "os.name != 'nt'", ["macos"], "error"),
        ("if sys.platform != 'win32': mp.set_start_method('fork')", "True", ["macos"], None),
        ("if sys.platform != 'win32': mp.set_start_method('fork')", "True", ["windows"], "error"),
    ],
)
def test_the_programs_own_choices_count(project, before, test, platforms, expected):
    options = {"platforms": platforms} if platforms else {}
    found = severities(project, LAMBDA.format(before=before, test=test), **options)
    assert found.get("TMP202") == expected


def test_every_format_has_the_severity(project):
    project.write("main.py", THREE_FAULTS)
    expected = ["warning", "error", "warning"]

    def output(name, *flags):
        return project.lint("--output-format", name, *flags).out

    assert [each["severity"] for each in json.loads(output("json"))] == expected
    results = json.loads(output("sarif"))["runs"][0]["results"]
    assert [each["level"] for each in results] == expected
    assert [line.split()[0][2:] for line in output("github").splitlines()] == expected
    for name in ("full", "concise"):
        headings = [line for line in output(name).splitlines() if line.startswith("main.py:")]
        assert [line.split(":")[3].split()[-1] for line in headings] == expected
        assert "\n1 error, 2 warnings." in output(name)


def test_the_settings_are_read_from_the_file_and_from_flags(project):
    project.write("main.py", THREE_FAULTS)
    project.write("pyproject.toml", '[tool.torchmp-lint]\nplatforms = ["linux"]\n')
    assert "1 error, 1 warning." in project.lint().out
    assert "\n1 error.\n" in project.lint("--target-version", "py311").out
    assert "\n3 errors.\n" in project.lint("--platforms", "linux,windows").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"platforms": ["linus"]}, "did you mean linux"),
        ({"platforms": []}, "at least one"),
        ({"platforms": "linux"}, "a list"),
        ({"target_version": 3.1}, "in quotes"),
        ({"target_version": "py27"}, "py313"),
    ],
)
def test_a_wrong_value_is_refused(project, options, message):
    with pytest.raises(torchmp_lint.UsageError, match=message):
        torchmp_lint.check(project.root, **options)
