"""Each way to install gives a working command and plugin, without torch."""

import shutil
import subprocess
import sys
import venv

import pytest

pytestmark = pytest.mark.executes


@pytest.fixture(scope="module")
def built(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    command = [sys.executable, "-m", "build", "--outdir", folder, repository]
    subprocess.run(command, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize("origin", ["*.whl", "*.tar.gz", "git"])
def test_a_new_environment(project, checkout, repository, built, tmp_path, origin):
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    python, command, flake8 = (
        environment / "bin" / n for n in ("python", "torchmp-lint", "flake8")
    )
    url = f"git+{repository.as_uri()}" if origin == "git" else next(built.glob(origin)).as_uri()
    install = ("install", "--no-compile", url, "flake8")
    installed = project.python("-m", "pip", "--python", python, *install)
    assert installed.status == 0, installed.err
    assert "No module named 'torch'" in project.run(python, "-c", "import torch").err

    shutil.copy(checkout / "fixtures/autograd-before-fork/warm-up-then-hogwild/bad/main.py", ".")
    assert " TMP101 " in project.run(command).out
    assert " TMP101 " in project.run(flake8).out
    assert project.run(command, "--explain", "TMP101").out.startswith("# TMP101 autograd-before")
    assert project.run(command, "--vendor-runtime", ".").status == 0
    assert project.run(command, "--fix", "--require-runtime").status == 0
