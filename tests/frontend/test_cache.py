"""A run with the cache says what one without it says, and does less."""

import os
import pickle
import random
import shutil
import subprocess
import sys

import libcst
import pytest

import torchmp_lint
from torchmp_lint.driver.analyser import Analyser
from torchmp_lint.driver.cache import codec, store
from torchmp_lint.driver.cache.store import Store

SCRIPT = """\
import multiprocessing as mp
from {module} import work
{extra}
if __name__ == "__main__":
    mp.get_context("spawn").Process(target=work).start()
"""
SOUND, LAMBDA = "def work():\n    pass\n", "work = lambda: 0\n"
LAUNCHING = "import multiprocessing as mp\ndef work():\n    mp.Process(target=lambda: 0).start()\n"
MODULES = ("jobs", "pkg.jobs", "pkg", "pkg.deep.tasks", "tasks")
PLACES = ("jobs", "tasks", "pkg", "pkg/__init__", "pkg/jobs", "pkg/deep/tasks", "src/jobs")
PLACES += ("run/jobs", "run/__init__", "a", "b", "run/c", "pkg/d")
PROBE = "import sys, torchmp_lint.cli as c; c.main(['.']); print(*sys.modules)"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHMP_LINT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def analysed(monkeypatch):
    """The names of the programs that have been run."""
    names, run = [], Analyser._analysed

    def noting(self, program, **options):
        names.append(program.path.name)
        return run(self, program, **options)

    monkeypatch.setattr(Analyser, "_analysed", noting)
    return names


def some_text(chance):
    module = chance.choice(MODULES)
    extra = chance.choice(["", "", "mp.Pool(2).map(work, [1])", "# noqa: TMP202"])
    script = SCRIPT.format(module=module, extra=extra)
    others = [SOUND, LAMBDA, LAMBDA, LAUNCHING, f"from {module} import work\n", "def work(:\n"]
    return chance.choice([script] * 3 + others)


def change_something(project, chance):
    files = sorted(project.root.rglob("*.py"))
    place = project.root / f"{chance.choice(PLACES)}.py"
    action = chance.choice(["edit", "add", "add", "rename", "delete", "configure"])
    if action == "edit":
        path = chance.choice(files)
        times = path.stat()
        path.write_text(some_text(chance))
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    elif action == "rename":
        place.parent.mkdir(parents=True, exist_ok=True)
        chance.choice(files).replace(place)
    elif action == "delete" and files[1:]:
        chance.choice(files).unlink()
    elif action == "configure":
        project.configure(chance.choice(["", "", 'extend-exclude = ["run"]', 'src = ["."]']))
    else:
        project.write(place, some_text(chance))


@pytest.mark.parametrize("seed", range(4))
def test_edits_additions_renames_and_deletions(project, cache, analysed, seed):
    chance, reports, spared = random.Random(seed), set(), 0
    for place in chance.sample(PLACES, 8):
        project.write(f"{place}.py", some_text(chance))
    for _ in range(40):
        change_something(project, chance)
        analysed.clear()
        fresh = torchmp_lint.check(".")
        spared += len(analysed)
        analysed.clear()
        assert torchmp_lint.check(".", cache=True) == fresh
        spared -= len(analysed)
        reports.add(fresh.findings)
    assert len(reports) > 3
    assert spared > 5


def test_only_the_programs_that_a_change_can_reach_run_again(project, cache, analysed):
    for name in ("first", "second"):
        project.write(f"{name}.py", SCRIPT.format(module=f"{name}_jobs", extra=""))
    project.write("first_jobs.py", SOUND)
    assert project.found() == []

    def after(name, text):
        analysed.clear()
        project.write(name, text)
        return [path for _, path, _ in project.found()], set(analysed)

    assert after("unrelated.py", SOUND) == ([], set())
    assert after("first_jobs.py", "def work():\n    print()\n") == ([], {"first.py"})
    assert after("second_jobs.py", LAMBDA) == (["second.py"], {"second.py"})


def test_a_file_that_has_not_changed_is_not_parsed_again(project, cache, monkeypatch):
    project.write("jobs.py", LAMBDA)
    project.write("main.py", SCRIPT.format(module="jobs", extra=""))
    first = torchmp_lint.check(".", cache=True).findings
    parsed, parse = [], libcst.parse_module
    monkeypatch.setattr(libcst, "parse_module", lambda code: parsed.append(code) or parse(code))
    edited = SCRIPT.format(module="jobs", extra="edited = True")
    project.write("main.py", edited)
    assert torchmp_lint.check(".", cache=True).findings == first != ()
    assert parsed == [edited]


def test_a_change_that_no_program_reads_imports_neither_parser_nor_rules(project, cache):
    project.write("jobs.py", SOUND)
    project.write("main.py", SCRIPT.format(module="jobs", extra=""))
    assert project.found() == []
    project.write("unrelated.py", SOUND)
    loaded = subprocess.check_output([sys.executable, "-c", PROBE], text=True).split()
    assert "torchmp_lint.driver.scheduling" in loaded
    assert {"libcst", "torchmp_lint.rules", "torchmp_lint.timeline"}.isdisjoint(loaded)


def test_a_module_that_is_asked_for_by_a_computed_name(project, cache):
    script = SCRIPT.format(module="pkg", extra="import pkg\nwork = getattr(pkg, 'jo' + 'bs').work")
    project.write("main.py", script)
    project.write("pkg/__init__.py", SOUND)
    assert project.found() == []
    project.write("pkg/jobs.py", LAMBDA)
    assert project.found() == project.found("--no-cache") != []


def test_a_file_outside_the_project_that_comes_and_changes(project, cache):
    extra = "import sys\nsys.path.append('../shared')\nfrom jobs import work"
    project.write("main.py", SCRIPT.format(module="os", extra=extra))
    assert project.found() == []
    project.write("../shared/jobs.py", LAMBDA)
    assert project.found() == project.found("--no-cache") != []
    project.write("../shared/jobs.py", SOUND)
    assert project.found() == []


def test_a_command_line_that_comes_in_a_file_of_another_kind(project, cache):
    project.write("app.py", "import flask\napp = flask.Flask(__name__)\n")
    assert torchmp_lint.check(".", cache=True).launches == 0
    project.write("Procfile", "web: gunicorn --workers 2 app:app\n")
    assert torchmp_lint.check(".", cache=True).launches == 1


def test_a_configuration_file_that_comes_and_changes(project, cache):
    extra = "import json\nMETHOD = json.load(open('run.json'))['method']"
    script = SCRIPT.format(module="jobs", extra=extra).replace('"spawn"', "METHOD")
    project.write("main.py", script)
    project.write("jobs.py", LAMBDA)
    project.write(".gitignore", "*.json\n")
    outputs = [project.lint()]
    for method in ("fork", "spawn"):
        project.write("run.json", f'{{"method": "{method}"}}')
        outputs.append(project.lint())
        assert outputs[-1] == project.lint("--no-cache") != outputs[-2]


@pytest.mark.parametrize(
    "arguments", [[], ["--output-format", "json"], ["--show-processes"], ["--diff"], ["--strict"]]
)
def test_a_warm_run_prints_the_same(project, cache, arguments):
    project.add_warm_up()
    project.add_race("r\N{LATIN SMALL LETTER E WITH ACUTE}")
    fresh = project.lint("--no-cache", *arguments)
    assert not cache.exists()
    assert project.lint(*arguments) == project.lint(*arguments) == fresh
    project.write("unrelated.txt")
    assert project.lint(*arguments) == fresh


def test_a_warm_run_imports_no_analysis_even_for_its_fixes(race, cache):
    heavy = {"libcst", "torchmp_lint.interpreter", "torchmp_lint.fixes"}
    cold, warm = (race.python("-c", PROBE).out for _ in range(2))
    assert heavy <= set(cold.split())
    assert heavy.isdisjoint(warm.split())
    assert "1 fixable with --fix" in warm


def test_a_change_to_the_linters_source_is_a_new_version(race, cache, checkout, tmp_path):
    copy = shutil.copytree(checkout / "torchmp_lint", tmp_path / "edited/torchmp_lint")
    rule = next(copy.glob("rules/*/unguarded_shared_step.py"))

    def output():
        return race.python("-m", "torchmp_lint", PYTHONPATH=str(copy.parent)).out

    assert "TMP301" in output()
    rule.write_text(rule.read_text().replace('"TMP301"', '"TMP399"'))
    assert "TMP399" in output()


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


DAMAGE = {
    "empty": lambda path, data: b"",
    "cut": lambda path, data: data[:-9],
    "altered": lambda path, data: data.replace(b"TMP301", b"TMP302"),
    "a pickle": lambda path, data: store._seal(path, trap := pickle.dumps(Trap())) + trap,
    "another shape": lambda path, data: store._seal(path, other := codec.encode([1])) + other,
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_entry_is_ignored(race, cache, analysed, how):
    before = race.lint()
    for path in cache.glob("*.entry"):
        path.write_bytes(DAMAGE[how](path, path.read_bytes()))
    analysed.clear()
    assert race.lint() == before
    assert analysed
    assert not os.path.exists("sprung")


def test_an_entry_of_another_key_is_ignored(cache):
    Store(cache).save("one", 1)
    (one,) = cache.glob("*.entry")
    Store(cache).save("two", 2)
    (two,) = set(cache.glob("*.entry")) - {one}
    shutil.copy(one, two)
    assert [Store(cache).load(key, int) for key in ("one", "two")] == [1, None]


@pytest.mark.parametrize("limit", [("MAX_BYTES", 3_500), ("MAX_ENTRIES", 3)])
def test_the_least_recently_used_entries_go_and_nothing_else(cache, monkeypatch, limit):
    monkeypatch.setattr(store, *limit)
    entries = Store(cache)
    for key in range(3):
        entries.save(key, bytes(1000))
        os.utime(entries._path(key), (key, key))
    (cache / "notes.txt").write_bytes(bytes(9000))
    entries.load(0, bytes)
    entries.save(3, bytes(1000))
    assert [key for key in range(4) if entries.load(key, bytes)] == [0, 2, 3]
    assert (cache / "notes.txt").exists()


def test_where_the_cache_goes(race, cache, monkeypatch, tmp_path):
    found = race.found("--cache-dir", "own")
    assert list(race.root.glob("own/*.entry"))
    assert race.found("--cache-dir", "main.py/unwritable") == found
    monkeypatch.setenv("TORCHMP_LINT_NO_CACHE", "1")
    race.found()
    monkeypatch.delenv("TORCHMP_LINT_NO_CACHE")
    torchmp_lint.check(".")
    assert not cache.exists()
    monkeypatch.delenv("TORCHMP_LINT_CACHE_DIR")
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    race.found()
    assert list(tmp_path.glob("home/**/torchmp-lint/*.entry"))


def test_concurrent_runs(race, cache):
    command = [sys.executable, "-m", "torchmp_lint"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert {run.communicate()[0] for run in runs} == {race.lint().out, race.lint("--no-cache").out}
    assert {path.suffix for path in cache.glob("[!.]*")} == {".entry"}
