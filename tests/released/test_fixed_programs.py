"""What the first release (commit 0809b08) wrote into users' projects still works.

`fixtures/` holds its output, byte for byte: every fix, and every form of call to the runtime. Never
edit those files. Of the runtime that it vendored, only the marker and `__init__.py` are kept.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import torchmp_lint
from torchmp_lint.frontends.command import main

FIXTURES = Path(__file__).parent / "fixtures"
NAMES = sorted(each.name for each in FIXTURES.iterdir())


@pytest.fixture
def enter(tmp_path, monkeypatch):
    def copy(name):
        monkeypatch.chdir(shutil.copytree(FIXTURES / name, tmp_path / name))
        os.mkdir(".git")

    return copy


@pytest.mark.parametrize("name", NAMES)
def test_it_is_clean(enter, name):
    enter(name)
    report = torchmp_lint.check(".")
    assert report.launches
    assert not report.findings


@pytest.mark.executes
@pytest.mark.parametrize("name", NAMES)
def test_it_runs_on_todays_runtime(enter, name):
    enter(name)
    if name == "vendored":
        assert main(["--vendor-runtime", "support/mp"]) == 0
    done = subprocess.run([sys.executable, "main.py"], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def test_its_vendored_runtime_is_not_linted_and_serves_new_locks(enter):
    enter("vendored")
    Path("support/mp/broken.py").write_text("def")
    script = Path("main.py")
    locked = script.read_text()
    script.write_text(locked.replace("with torchmp_runtime.writing(optimizer)", "if True"))
    assert [each.code for each in torchmp_lint.check(".").findings] == ["TMP301"]
    assert main(["--fix", "--require-runtime"]) == 0
    assert "torchmp_runtime.writing(optimizer)" in script.read_text()
