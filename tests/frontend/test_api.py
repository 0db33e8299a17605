"""torchmp_lint.check and torchmp_lint.fix."""

import subprocess
import sys
from pathlib import Path

import pytest

import torchmp_lint


def test_check_takes_one_path_or_several(race):
    (finding,) = report = torchmp_lint.check("worker.py")
    assert (finding.code, finding.location.path) == ("TMP301", race.root / "worker.py")
    assert (report.files, report.launches) == (1, 1)
    assert [found.location for found in torchmp_lint.check([Path()])] == [finding.location]
    assert not torchmp_lint.check([])


def test_options_override_the_settings(race):
    race.configure("hogwild = true")
    assert not torchmp_lint.check(".")
    assert torchmp_lint.check(".", hogwild=False)
    assert torchmp_lint.check(".", isolated=True, select=["unguarded-shared-step"])


def test_fix_writes_unless_told_not_to(race):
    (change,) = torchmp_lint.fix(".", write=False).changes
    assert change.path.read_bytes() == change.before
    report = torchmp_lint.fix(".")
    assert ([finding.code for finding in report.fixed], report.findings) == (["TMP301"], ())
    assert change.path.read_bytes() == change.after


def test_mistakes_raise_usage_error(project):
    with pytest.raises(torchmp_lint.UsageError, match="no such file"):
        torchmp_lint.check("missing.py")
    with pytest.raises(torchmp_lint.UsageError, match="did you mean fast_start"):
        torchmp_lint.check(".", faststart=True)


def test_a_process_that_checks_again_and_again_does_not_grow(race):
    code = """
import sys, torchmp_lint
sizes = []
for _ in range(12):
    torchmp_lint.check(".")
    sizes.append(sys.getallocatedblocks())
print(max(sizes[6:]) / max(sizes[:6]))
"""
    Path("large.py").write_text(
        "import multiprocessing\n" + "multiprocessing.Pool([[1], [2]])\n" * 600
    )
    assert float(subprocess.check_output([sys.executable, "-c", code])) < 1.3
