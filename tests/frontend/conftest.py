"""A scratch project, and ways to run the real command and its integrations in it."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from torchmp_lint.frontends.command import main

CHECKOUT = Path(__file__).parents[2]

LAUNCHER = """\
import torch
import torch.multiprocessing as mp

from worker import train

if __name__ == "__main__":
    model = torch.nn.Linear(2, 1)
    model.share_memory()
    workers = [mp.Process(target=train, args=(model,)) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]
"""

WORKER = """\
import torch


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.ones(2)).sum().backward()
        optimizer.step()
"""


@dataclass
class Result:
    status: int
    out: str
    err: str


class Project:
    def __init__(self, root, capture):
        self.root = root
        self._capture = capture

    def write(self, name, content=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(textwrap.dedent(content).encode() if is_text else content)
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def replace(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new).encode())

    def configure(self, settings, folder="."):
        self.write(f"{folder}/pyproject.toml", f"[tool.torchmp-lint]\n{settings}\n")

    def add_race(self, folder="."):
        """TMP301 at worker.py:9, launched from main.py:9."""
        self.write(f"{folder}/main.py", LAUNCHER)
        self.write(f"{folder}/worker.py", WORKER)

    def add_warm_up(self):
        """TMP101 at main.py:10, whose worker runs backward at worker.py:8."""
        self.add_race()
        self.replace("main.py", "share_memory()\n", "share_memory()\n    train(model)\n")
        self.replace("main.py", " for _ in range(2)]", "]")
        self.replace("main.py", "[0, 0]", "[0]")

    def lint(self, *arguments):
        """Runs the command in this process, which saves importing libcst each time."""
        status = main(arguments)
        out, err = self._capture.readouterr()
        return Result(status, out.decode(), err.decode())

    def found(self, *arguments):
        result = self.lint("--output-format", "json", *arguments)
        assert result.status in (0, 1), result.err
        return [
            (f["code"], os.path.relpath(f["filename"], self.root), f["location"]["row"])
            for f in json.loads(result.out)
        ]

    def run(self, *command, stdin=b"", **environment):
        done = subprocess.run(
            command, input=stdin, capture_output=True, env=os.environ | environment, timeout=600
        )
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode())

    def python(self, *arguments, **options):
        return self.run(sys.executable, *arguments, **options)


@pytest.fixture
def project(tmp_path, monkeypatch, capfdbinary):
    root = tmp_path / "project"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    for name in ("NO_COLOR", "FORCE_COLOR", "GITHUB_ACTIONS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    return Project(root, capfdbinary)


@pytest.fixture
def race(project):
    project.add_race()
    return project


@pytest.fixture(scope="session")
def checkout():
    return CHECKOUT


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the distribution as it is now, committed or not."""
    copy = tmp_path_factory.mktemp("repository") / "torchmp-lint"
    for name in ("torchmp_lint", "runtime"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "Snapshot")):
        subprocess.run(["git", *command], cwd=copy, check=True)
    return copy
