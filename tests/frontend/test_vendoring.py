"""No program is left unable to import its runtime."""

import shlex

import pytest

HOOK = ("--fix", "--require-runtime")
URL = "git+https://example.invalid/torchmp-lint.git"


@pytest.mark.parametrize(
    ("name", "content", "declared"),
    [
        ("pyproject.toml", '[project]\ndependencies = ["torch", "Torchmp_Lint>=0.1"]', True),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorchmp-lint = "*"', True),
        ("requirements.txt", f"torch\ntorchmp-lint[torch] @ {URL}", True),
        ("requirements/base.txt", f"{URL}@main", True),
        ("setup.cfg", "[options]\ninstall_requires =\n  torch\n  torchmp-lint", True),
        ("setup.py", "NEEDS = ['torchmp-lint']\nsetup(install_requires=NEEDS)", True),
        ("environment.yml", "dependencies:\n  - pip:\n    - torchmp-lint", True),
        ("Pipfile", '[packages]\ntorchmp-lint = "*"', True),
        ("pyproject.toml", "[tool.torchmp-lint]\nstrict = false", False),
        ("pyproject.toml", '[dependency-groups]\ndev = ["torchmp-lint"]', False),
        ("requirements.txt", "# torchmp-lint\ntorchmp-lint-extras", False),
        ("requirements-dev.txt", "torchmp-lint", False),
        ("setup.py", "setup(extras_require={'dev': ['torchmp-lint']})", False),
        ("setup.cfg", "torchmp-lint", False),
        ("requirements.txt", "torch\r\ntorchmp-lint==0.1\r\n".encode("utf-16"), True),
        ("requirements.txt", "torchmp-lint==0.1 \\\n  --hash=sha256:00", True),
        ("requirements.txt", "-r deps/run.in", True),
        ("requirements.txt", "-c deps/run.in", False),
        ("requirements.txt", "-r requirements.txt", False),
        ("requirements.txt", "-r deps/../requirements.txt\n-r deps/run.in", True),
        ("requirements.txt", "-r https://example.invalid/base.txt\n-r deps/run.in", True),
        ("requirements.txt", "-r missing.txt", False),
        ("environment.yml", "dependencies: [pip, {pip: [-r deps/run.in]}]", True),
        ("environment.yml", "name: torchmp-lint\nchannels:\n  - torchmp-lint", False),
        ("pyproject.toml", '[tool.setuptools.dynamic]\ndependencies.file = "deps/run.in"', True),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorchmp-lint.optional = true", False),
        (".pre-commit-config.yaml", "- id: torchmp-lint", False),
    ],
)
def test_a_runtime_fix_needs_the_dependency(race, name, content, declared):
    race.write("deps/run.in", "torchmp-lint")
    race.write(name, content)
    assert race.lint(*HOOK).status == (0 if declared else 1)
    assert ("torchmp_runtime" in race.read("worker.py")) == declared


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("needs", "status"), [("torchmp-lint", 0), ("torch", 1)])
def test_a_script_may_declare_it_inline(race, needs, status, ending):
    header = f'# /// script\n# dependencies = [\n#   "{needs}",\n# ]\n#\n# ///\n'
    race.write("main.py", (header + race.read("main.py")).replace("\n", ending).encode())
    assert race.lint(*HOOK).status == status


def test_a_fix_that_waits_for_the_runtime_is_not_called_safe(race):
    out = race.lint(*HOOK).out
    assert "fix withheld: " in out and "safe fix" not in out


@pytest.mark.parametrize("settings", ["", 'runtime-module = "support.mp"'])
def test_the_step_that_a_withheld_fix_names_is_enough(race, settings):
    race.configure(settings)
    step = " ".join(race.lint(*HOOK).out.split()).split("run `torchmp-lint ")[1].split("`")[0]
    assert "pyproject.toml" not in race.lint(*shlex.split(step)).out
    result = race.lint(*HOOK)
    assert result.status == 0
    assert "does not provide" not in result.out


@pytest.mark.parametrize(("imports", "provided"), [("", False), ("import helpers", True)])
def test_a_copy_at_the_root_serves_scripts_that_import_from_there(project, imports, provided):
    project.write("helpers.py")
    project.write(
        "scripts/run.py",
        f"""
        import torch
        {imports}
        if __name__ == "__main__":
            size = 2
            torch.multiprocessing.Process(target=lambda: size).start()
        """,
    )
    project.lint("--vendor-runtime", ".")
    result = project.lint(*HOOK)
    assert ("torchmp_runtime" in project.read("scripts/run.py")) == provided
    assert ("scripts/torchmp_runtime" in result.out) != provided


def test_a_fix_that_needs_no_runtime_is_applied_anyway(project):
    project.write("a.py", "import multiprocessing as mp\n\nmp.Process(target=print).start()\n")
    assert project.lint(*HOOK).status == 0
    assert "__main__" in project.read("a.py")


def test_plain_fix_warns_of_a_missing_runtime(race):
    assert "The project does not provide it: add torchmp-lint" in race.lint("--fix").out


@pytest.mark.parametrize(
    ("given", "folder", "module"),
    [
        (".", "torchmp_runtime", None),
        ("src/app/_mp", "src/app/_mp", "app._mp"),
        ("src/app", "src/app/torchmp_runtime", "app.torchmp_runtime"),
        ("vendor/mp", "vendor/mp", "vendor.mp"),
    ],
)
def test_vendoring_names_the_setting_to_make(project, given, folder, module):
    project.write("src/app/__init__.py")
    result = project.lint("--vendor-runtime", given)
    assert (project.root / folder / "__init__.py").is_file()
    assert result.out.splitlines()[-1] == (
        f'runtime-module = "{module}"' if module else f"Copied the runtime to {folder}."
    )


def test_a_copy_is_not_linted_and_can_be_refreshed(project):
    project.lint("--vendor-runtime", "mp")
    project.add_race("mp")
    assert project.lint().out == project.lint("mp/main.py").out
    assert project.lint().out.startswith("No Python files")
    assert project.lint("--vendor-runtime", "mp").status == 0
    assert not (project.root / "mp/main.py").exists()


@pytest.mark.parametrize("given", ["mine", "mine/torchmp_runtime/a.py", "not-a-name"])
def test_vendoring_overwrites_nothing_of_the_users(project, given):
    project.write("mine/torchmp_runtime/a.py", "mine")
    assert project.lint("--vendor-runtime", given).status == 2
    assert [path.read_text() for path in project.root.rglob("*.py")] == ["mine"]


@pytest.mark.executes
@pytest.mark.parametrize("fault", ["add_race", "add_warm_up"])
def test_a_fixed_program_runs_on_the_copy_alone(project, fault):
    getattr(project, fault)()
    project.configure('runtime-module = "support.mp"')
    project.lint("--vendor-runtime", "support/mp")
    assert project.lint(*HOOK).status == 0
    assert "support" in project.read("main.py") + project.read("worker.py")
    assert project.found() == []
    for absent in ("cloudpickle", "torchmp_runtime", "torchmp_lint"):
        project.write(f"{absent}.py", f"raise ModuleNotFoundError(name={absent!r})")
    result = project.python("main.py")
    assert result.status == 0, result.err
