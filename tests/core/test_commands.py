"""Programs that start from a console script, `python -m` or a command-line library."""

import pytest

TOOL = """
import multiprocessing

class Runner:
    def go(self, method):
        multiprocessing.get_context(method).Process(target=lambda: 1).start()
"""
# No search by names leads from here to the launch, and `go` alone has no start method.
CLI = """
from . import tool

ACTIONS = [tool.Runner().go]

def main():
    ACTIONS[0]("spawn")
"""
DECLARATIONS = {
    "standard": ("pyproject.toml", '[project.scripts]\ngo = "app.cli:main"\n[tool.x]\n'),
    "inline": ("pyproject.toml", '[project]\nscripts = { go = "app.cli:main" }\n'),
    "poetry": ("pyproject.toml", "[tool.poetry.scripts]\r\ngo = 'app.cli:main'\r\n"),
    "setup.cfg": ("setup.cfg", "[options.entry_points]\nconsole_scripts =\n  go = app.cli:main\n"),
    "setup.py": ("setup.py", 'setup(entry_points={"console_scripts": ["go=app.cli:main"]})\n'),
}


@pytest.fixture
def package(program):
    return lambda cli=CLI, **others: program(
        "", raw=True, app_dir___init__="", app_dir_cli=cli, app_dir_tool=TOOL, **others
    )


def codes(made):
    return [each.code for each in made.findings()]


@pytest.mark.parametrize(("name", "text"), DECLARATIONS.values(), ids=DECLARATIONS)
def test_a_console_script_is_a_program(package, name, text):
    made = package()
    assert codes(made) == []
    (made.folder / name).write_bytes(text.encode())
    assert codes(made) == ["TMP202"]


def test_a_plugin_or_a_comment_is_no_console_script(package):
    made = package()
    text = '[project.scripts]\n# go = "app.cli:main"\n[project.entry-points.x]\ngo = "app.cli:main"'
    (made.folder / "pyproject.toml").write_text(text)
    assert codes(made) == []


def test_a_package_runs_as_a_module(package):
    assert codes(package(app_dir___main__="from .cli import main\nmain()")) == ["TMP202"]


@pytest.mark.parametrize(
    "wiring",
    [
        "import click\n@click.group()\ndef app(): pass\n@app.command()\ndef go(): main()",
        "import typer\napp, inner = typer.Typer(), typer.Typer()\n"
        "inner.command()(main)\napp.add_typer(inner)",
        "import fire\ndef app(): fire.Fire({'go': main})",
        "import fire\nclass Commands:\n    def go(self): main()\ndef app(): fire.Fire(Commands)",
        "import tyro\ndef app(): tyro.cli(main)",
        "import hydra\n@hydra.main()\ndef app(cfg): main()",
    ],
    ids=["click", "typer", "fire", "fire-class", "tyro", "hydra"],
)
def test_a_library_calls_its_commands(package, wiring):
    made = package(CLI + wiring)
    (made.folder / "pyproject.toml").write_text('[project.scripts]\ngo = "app.cli:app"')
    assert codes(made) == ["TMP202"]


@pytest.mark.parametrize("guard", ["", "if __name__ == '__main__':\n    main()"])
def test_a_console_script_does_not_run_the_main_guard_of_its_module(program, guard):
    text = """
import sys, torch, torch.multiprocessing as mp
def fit():
    torch.ones(1, requires_grad=True).backward()
def main():
    if input():
        fit()
    else:
        mp.Process(target=fit).start()
"""
    made = program("", raw=True, app_dir___init__="", app_dir___main__=text + guard)
    (made.folder / "pyproject.toml").write_text('[project.scripts]\ngo = "app.__main__:main"\n')
    assert "TMP101" not in codes(made)


@pytest.mark.parametrize(
    ("command", "is_read"),
    [
        ("train --config a.yaml", True),
        ("CUDA_VISIBLE_DEVICES=0 train --config a.yaml", True),
        ("uv run train --config a.yaml", True),
        ("pretrain --config a.yaml", False),
        ("python other.py train --config a.yaml", False),
    ],
)
def test_a_console_script_gets_the_files_of_its_own_commands(package, command, is_read):
    made = package("""
        import argparse, multiprocessing, yaml

        def main():
            parser = argparse.ArgumentParser()
            parser.add_argument("--config")
            method = yaml.safe_load(open(parser.parse_args().config))["start"]
            multiprocessing.get_context(method).Process(target=lambda: 1).start()
    """)
    (made.folder / "pyproject.toml").write_text('[project.scripts]\ntrain = "app.cli:main"\n')
    (made.folder / "a.yaml").write_text("start: spawn\n")
    (made.folder / "Makefile").write_text(f"all:\n\t{command}\n")
    assert codes(made) == ["TMP202"] * is_read
