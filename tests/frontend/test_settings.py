"""pyproject.toml and the flags that override it."""

from dataclasses import fields

import pytest

from torchmp_lint import Options
from torchmp_lint.driver.projects import find_projects
from torchmp_lint.frontends.arguments import options_of, parse_arguments
from torchmp_lint.settings.schema import Settings

RACE = [("TMP301", "worker.py", 9)]

SPELLINGS = {
    'select = ["TMP1", "missing-main-guard"]': "--select TMP1,missing-main-guard",
    'ignore = ["TMP301", "TMP302"]': "--ignore TMP301 --ignore TMP302",
    'exclude = ["a", "b/*.py"]': "--exclude a,b/*.py",
    'extend-exclude = ["a"]': "--extend-exclude a",
    'per-file-ignores = {"a.py" = ["TMP1", "TMP2"], "b" = ["TMP3"]}': (
        "--per-file-ignores a.py:TMP1,TMP2,b:TMP3"
    ),
    'src = ["li*"]': "--src lib",
    'default-start-method = "spawn"': "--default-start-method spawn",
    'platforms = ["linux", "macos"]': "--platforms linux,macos",
    'target-version = "py312"': "--target-version 3.12",
    "hogwild = true": "--hogwild",
    "strict = true": "--strict",
    "fast-start = true": "--fast-start",
    'runtime-module = "app._mp"': "--runtime-module app._mp",
    "unsafe-fixes = true": "--unsafe-fixes",
    'launchers = [{call = "app.Workers", form = "pool"}]': (
        '--launchers {call="app.Workers",form="pool"}'
    ),
}


def settings(flags=""):
    return find_projects(["."], options_of(parse_arguments(flags.split())))[0].settings


def test_every_setting_has_a_key_a_flag_a_keyword_and_a_row_in_the_docs(checkout):
    keys = [line.split()[0] for line in SPELLINGS]
    assert [key.replace("-", "_") for key in keys] == list(Options.__annotations__)
    assert {field.name for field in fields(Settings)} == {*Options.__annotations__, "base"}
    page = (checkout / "docs/settings.md").read_text()
    assert [key for key in keys if f"| `{key}` |" not in page] == []


@pytest.mark.parametrize(("line", "flags"), SPELLINGS.items())
def test_a_key_and_its_flag_mean_the_same(project, line, flags):
    project.write("lib/a.py")
    default, by_flag = settings(), settings(flags)
    project.configure(line)
    assert settings() == by_flag != default


@pytest.mark.parametrize(
    ("line", "flags", "expected"),
    [
        ("", "", RACE),
        ('ignore = ["unguarded-shared-step"]', "", []),
        ('ignore = ["TMP301"]', "--isolated", RACE),
        ('ignore = ["TMP301"]', "--select TMP3", RACE),
        ('select = ["TMP301"]\nignore = ["TMP3"]', "", RACE),
        ('select = ["TMP301"]', "--ignore TMP3", []),
        ('select = ["TMP1"]', "", []),
        ('per-file-ignores = {"work*.py" = ["TMP3"]}', "", []),
        ('per-file-ignores = {"main.py" = ["TMP3"]}', "", RACE),
        ('per-file-ignores = {"!main.py" = ["ALL"]}', "", []),
        ('exclude = ["worker.py"]', "", []),
        ("hogwild = true", "", []),
        ("hogwild = true", "--no-hogwild", RACE),
    ],
)
def test_settings_decide_what_is_reported(race, line, flags, expected):
    race.configure(line)
    assert race.found(*flags.split()) == expected


def test_the_nearest_table_wins(project):
    project.add_race("a")
    project.add_race("b")
    project.configure("hogwild = true")
    project.configure("", "b")
    assert project.found() == [("TMP301", "b/worker.py", 9)]


def test_src_adds_import_roots(race):
    race.write("third/party/worker.py", race.read("worker.py"))
    (race.root / "worker.py").unlink()
    assert race.found("--src", "third/party") == [("TMP301", "third/party/worker.py", 9)]


def test_the_default_start_method_narrows_the_rules(project):
    project.add_warm_up()
    assert project.found("--default-start-method", "fork") == [("TMP101", "main.py", 10)]
    assert project.found("--default-start-method", "spawn", "--select", "TMP1") == []


def test_fast_start_shapes_the_context_fix(project):
    project.add_warm_up()
    project.configure("fast-start = true")
    project.lint("--fix")
    assert "get_context(fast=True)" in project.read("main.py")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hogwlid = true", "unknown setting 'hogwlid'; did you mean hogwild?"),
        ("fast_start = true", "did you mean fast-start?"),
        ('select = ["TPM301"]', "select: unknown rule 'TPM301'; did you mean TMP301?"),
        ('ignore = ["tmp301"]', "did you mean TMP301?"),
        ('ignore = ["missing-guard"]', "did you mean missing-main-guard?"),
        ('select = "TMP1"', "expected a list of strings"),
        ('per-file-ignores = ["a.py:TMP1"]', "expected a table"),
        ('strict = "yes"', "expected true or false"),
        ('default-start-method = "spwan"', "did you mean spawn?"),
        ('runtime-module = "app/runtime"', "expected a module's name"),
        ('src = ["nowhere"]', "there is no folder 'nowhere'"),
        ('exclude = ["!"]', "not a valid pattern"),
        ("strict =", "cannot be read"),
    ],
)
def test_a_bad_setting_exits_2_and_says_what_is_wrong(project, line, message):
    project.configure(line)
    result = project.lint()
    assert (result.status, result.out) == (2, "")
    assert "pyproject.toml: " in result.err
    assert message in result.err


def test_a_misspelt_table_is_not_passed_over(project):
    project.write("pyproject.toml", "[tool.torchmp_lint]\nstrict = true\n")
    assert "did you mean [tool.torchmp-lint]?" in project.lint().err
