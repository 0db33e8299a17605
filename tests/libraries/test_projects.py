"""Small projects in the shapes that each library's users write. They are checked, and not run.

In `projects/`, a line `=== name: CODES` starts a project, and `--- path` one of its files.
"""

import re
from pathlib import Path

import pytest

import torchmp_lint


def sections(marker, text):
    return [each.split("\n", 1) for each in re.split(f"(?m)^{marker} ", text)[1:]]


PROJECTS = [
    pytest.param(heading.partition(": ")[2], files, id=heading.partition(":")[0])
    for path in sorted(Path(__file__).parent.glob("projects/*.txt"))
    for heading, files in sections("===", path.read_text("utf-8"))
]


@pytest.mark.parametrize(("expected", "files"), PROJECTS)
def test_a_project_draws_the_codes_in_its_heading(tmp_path, expected, files):
    (tmp_path / ".git").mkdir()
    for name, text in sections("---", files):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    codes = sorted({finding.code for finding in torchmp_lint.check(tmp_path, isolated=True)})
    assert (" ".join(codes) or "silent") == expected
