"""Runs each scenario as a program of its own: forks, start methods and exits leave traces."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
HUNG_AFTER = 300


def run_python(*args, cwd=None, env=None):
    """Return what the program printed; fail unless it exits with 0 and without a traceback."""
    # A file, since a pipe would make us wait for every process that inherits it.
    with tempfile.TemporaryFile("w+") as output:
        program = subprocess.Popen(
            [sys.executable, *map(str, args)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            status = program.wait(HUNG_AFTER)
        except subprocess.TimeoutExpired:
            status = "hung"
        finally:
            if program.returncode != 0:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(program.pid, signal.SIGKILL)
                program.wait()
        output.seek(0)
        text = output.read()
    assert status == 0 and "Traceback" not in text, f"exit status: {status}\n{text}"
    return text


@pytest.fixture
def python(tmp_path):
    """Run the interpreter in an empty folder."""
    return lambda *args, **env: run_python(*args, cwd=tmp_path, env=env)


@pytest.fixture
def scenario(python):
    """Run `programs/<module>.py::<function>(*args)`, given as "module.function"."""

    def run(name, *args, **env):
        module, function = name.split(".")
        text = python(PROGRAMS / f"{module}.py", function, *args, **env)
        assert f"finished {function}" in text, text
        return text

    return run
