import textwrap

import pytest

from .pieces import GRADIENT


@pytest.fixture
def poisoned(program):
    """A program whose guarded code runs autograd first."""

    def make(main, top="", **others):
        guarded = textwrap.indent("gradient()\n" + textwrap.dedent(main).strip("\n"), "    ")
        text = f'{GRADIENT}{textwrap.dedent(top)}\nif __name__ == "__main__":\n{guarded}\n'
        return program(text, **others)

    return make
