import textwrap

import pytest

import torchmp_lint


@pytest.fixture
def codes(tmp_path):
    """Lints a script, and returns the codes that it draws."""
    (tmp_path / ".git").mkdir()

    def lint(text):
        (tmp_path / "main.py").write_text(textwrap.dedent(text))
        return {each.code for each in torchmp_lint.check(tmp_path, isolated=True)}

    return lint
