"""A fix loses nothing, however its writing ends."""

import os
import signal
import stat
import textwrap

import pytest

from torchmp_lint import Change, WriteError
from torchmp_lint.source.writing import write_all

# An audit hook runs at a chosen system call of the real writer, and replaces none of it.
WRITER = """\
import os, resource, signal, sys
from pathlib import Path
from torchmp_lint import Change
from torchmp_lint.source.writing import write_all

def at_second_rename(action):
    def hook(event, arguments):
        if event == "os.rename" and str(arguments[1]).endswith("b.py"):
            action(*arguments[:2])
    sys.addaudithook(hook)

{trouble}
write_all([Change(Path("a.py"), b"a", b"A"), Change(Path("b.py"), b"b", b"B" * 100)])
"""


def files(project):
    return {path.name: path.read_bytes() for path in project.root.iterdir() if path.is_file()}


@pytest.fixture
def write_despite(project):
    project.write("a.py", "a")
    project.write("b.py", "b")
    return lambda trouble: project.python("-Bc", WRITER.format(trouble=textwrap.dedent(trouble)))


def test_the_mode_is_kept_and_links_are_written_through(project):
    real = project.write("real.py", "old")
    real.chmod(0o751)
    link = project.root / "link.py"
    link.symlink_to("real.py")
    write_all([Change(link, b"old", b"new"), Change(real, b"old", b"new")])
    assert link.is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o751
    assert files(project) == {"real.py": b"new", "link.py": b"new"}


def test_nothing_is_written_if_a_file_changed_since_it_was_read(project):
    a, b = project.write("a.py", "a"), project.write("b.py", "saved meanwhile")
    with pytest.raises(WriteError, match=r"b\.py: it changed after it was read"):
        write_all([Change(a, b"a", b"A"), Change(b, b"b", b"B")])
    assert files(project) == {"a.py": b"a", "b.py": b"saved meanwhile"}


def test_two_names_of_one_file_cannot_get_different_edits(project):
    a = project.write("a.py", "a")
    os.symlink("a.py", "b.py")
    with pytest.raises(WriteError, match="are one file"):
        write_all([Change(a, b"a", b"1"), Change(project.root / "b.py", b"a", b"2")])
    assert a.read_bytes() == b"a"


def test_running_out_of_space_changes_nothing(project, write_despite):
    result = write_despite("resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))")
    assert "b.py: File too large; no file was changed" in result.err
    assert files(project) == {"a.py": b"a", "b.py": b"b"}


def test_a_failure_half_way_is_undone(project, write_despite):
    result = write_despite("at_second_rename(lambda new, path: os.unlink(new))")
    assert "no file was changed" in result.err
    assert files(project) == {"a.py": b"a", "b.py": b"b"}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_half_way_waits_for_the_last_file(project, write_despite, ending):
    result = write_despite(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        at_second_rename(lambda *_: os.kill(os.getpid(), {ending.value}))
    """)
    assert result.status == -ending
    assert files(project) == {"a.py": b"A", "b.py": b"B" * 100}
