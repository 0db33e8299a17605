"""What holds for every test."""

import json
import os
import signal
from pathlib import Path

import pytest


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would each program that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("site")), prepend=os.pathsep)
        patch.setenv("TORCHMP_LINT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TORCHMP_LINT_NO_CACHE", raising=False)
        yield


@pytest.fixture
def notebook():
    """Makes a notebook's bytes, saved as Jupyter saves them, from the sources of its cells."""

    def make(*sources, language="python", as_lines=True, **dumps):
        cells = [
            {
                "cell_type": "markdown" if source.startswith("## ") else "code",
                "metadata": {},
                "source": source.splitlines(keepends=True) if as_lines else source,
            }
            for source in sources
        ]
        document = {"cells": cells, "metadata": {"kernelspec": {"language": language}}}
        dumps = {"indent": 1, "ensure_ascii": False} | dumps
        return (json.dumps(document | {"nbformat": 4}, **dumps) + "\n").encode()

    return make
