"""Runs a generated program before and after `--fix`."""

import contextlib
import os
import select
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import torchmp_lint

# Unbuffered, so that a fork repeats no output.
PYTHON = (sys.executable, "-u")
GIVE_UP_AFTER = 300


@dataclass
class Outcome:
    status: int | str
    stdout: str
    stderr: str = field(compare=False)


def write(program, folder):
    """Return the path of its script. The files for its standard streams lie beside its project."""
    project = folder / "project"
    (project / ".git").mkdir(parents=True)
    for name, text in program.files.items():
        (project / name).write_text(text)
    for name, text in {"stdin": "typed\n", "stdout": "", "stderr": ""}.items():
        (folder / name).write_text(text)
    return project / "main.py"


def fix(script):
    """Whether the safe fixes change it."""
    return bool(torchmp_lint.fix(script.parent, isolated=True).changes)


class Runner:
    """Two servers: one that has imported torch, and one for the programs that do without."""

    def __init__(self, stack):
        server = Path(__file__).with_name("server.py")
        self._servers = {
            uses_torch: stack.enter_context(
                subprocess.Popen(
                    [*PYTHON, server, *["torch._dynamo"] * uses_torch],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=0,
                )
            )
            for uses_torch in (False, True)
        }

    def run(self, script):
        server = self._servers["import torch" in script.read_text()]
        server.stdin.write(f"{script}\n".encode())
        group = int(server.stdout.readline())
        has_ended = select.select([server.stdout], [], [], GIVE_UP_AFTER)[0]
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
        status = int(server.stdout.readline())
        out, err = ((script.parents[1] / name).read_text() for name in ("stdout", "stderr"))
        return Outcome(status if has_ended else "hung", out, err)
