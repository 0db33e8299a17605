import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
COMMIT = "1" * 40
HEADER = "repository\tcommit\tpath\tcell\tline\tcode\tverdict\treason"
UNGUARDED = "import torch.multiprocessing as mp\n\nmp.spawn(print, nprocs=2)\n"
FORKS_AFTER_BACKWARD = """\
import torch
import torch.multiprocessing as mp

def train():
    torch.ones(1, requires_grad=True).sum().backward()

train()
mp.get_context("fork").Process(target=train).start()
"""


def row(repository, path, verdict, reason="", *, cell=0, line=3, code="TMP201", commit=COMMIT):
    return "\t".join((repository, commit, path, str(cell), str(line), code, verdict, reason))


class Corpus:
    def __init__(self, folder):
        self.folder = folder
        self.table = folder / "findings.tsv"
        (folder / "repositories.tsv").write_text("repository\tcommit\n")
        self.record()

    def list_repository(self, repository, commit=COMMIT):
        with (self.folder / "repositories.tsv").open("a") as file:
            file.write(f"{repository}\t{commit}\n")

    def write(self, repository, files):
        checkout = self.folder / "checkouts" / repository.replace("/", "+")
        for name, text in files.items():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (checkout / name).write_text(text)
        return checkout

    def add(self, repository, files):
        self.list_repository(repository)
        self.write(repository, files)

    def record(self, *rows):
        self.table.write_text("\n".join((HEADER, *rows, "")))

    def replay(self, *options):
        script, checkouts = BENCHMARKS / "corpus.py", self.folder / "checkouts"
        return subprocess.run(
            [sys.executable, script, checkouts, "--tables", self.folder, *options],
            capture_output=True,
            text=True,
        )

    def replay_with_linter(self, source, *options):
        """Replay with this Python source in the linter's place."""
        linter = self.folder / "linter"
        linter.write_text(f"#!{sys.executable}\nimport os, sys\n{source}\n")
        linter.chmod(0o755)
        return self.replay("--linter", linter, *options)


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path)


def test_unchanged_findings_pass(corpus):
    corpus.add("a/one", {"x.py": UNGUARDED, "deep/y.py": UNGUARDED})
    corpus.add("a/two", {"x.py": UNGUARDED})
    places = [("a/one", "x.py"), ("a/one", "deep/y.py"), ("a/two", "x.py")]
    corpus.record(*(row(*place, "true") for place in places))
    done = corpus.replay("--jobs", "2")
    assert "| All | 3/3 (100%) | 0 |" in done.stdout
    assert done.stdout.endswith("Replayed 2 of 2 repositories: 0 gone, 0 new.\n")
    assert done.returncode == 0


def test_precision_counts_judged_findings_and_fixes_count_all(corpus):
    corpus.add("a/one", {"x.py": ""})
    cases = [
        ("TMP101", "true", {"applicability": "unsafe"}),
        ("TMP201", "true", {"applicability": "safe"}),
        ("TMP201", "false", {"applicability": "safe"}),
        ("TMP201", "unjudged", None),
    ]
    common = {"filename": "FOLDER/x.py", "cell": None, "message": ""}
    findings, rows = [], []
    for line, (code, verdict, fix) in enumerate(cases, 1):
        findings.append({**common, "code": code, "location": {"row": line}, "fix": fix})
        rows.append(row("a/one", "x.py", verdict, line=line, code=code))
    corpus.record(*rows)
    source = f"print({json.dumps(findings)!r}.replace('FOLDER', os.getcwd()))"
    done = corpus.replay_with_linter(source)
    assert done.stdout.splitlines()[2:5] == [
        "| TMP101 | 1/1 (100%) | 0 | 1/1 (100%) | 0/1 (0%) |",
        "| TMP201 | 1/2 (50%) | 1 | 2/3 (67%) | 2/3 (67%) |",
        "| All | 2/3 (67%) | 1 | 3/4 (75%) | 2/4 (50%) |",
    ]


def test_finding_that_is_gone_fails_the_replay(corpus):
    corpus.add("a/one", {"x.py": "print(1)\n"})
    corpus.record(row("a/one", "x.py", "true"))
    done = corpus.replay()
    assert "Gone (1):\n  a/one x.py:3 TMP201 (true)\n" in done.stdout
    assert done.returncode == 1
    assert "x.py" in corpus.table.read_text()


def test_new_finding_fails_the_replay_and_shows_its_message(corpus):
    corpus.add("a/one", {"x.py": UNGUARDED})
    done = corpus.replay()
    assert re.search(r"New \(1\):\n  a/one x.py:3 TMP201 .*starts a process", done.stdout)
    assert done.returncode == 1


def test_record_keeps_verdicts_and_the_repositories_not_replayed(corpus):
    corpus.add("a/one", {"kept.py": UNGUARDED, "new.py": UNGUARDED})
    corpus.add("b/not-chosen", {"x.py": "print(1)\n"})
    corpus.list_repository("c/missing")
    kept = row("a/one", "kept.py", "false", "never run")
    others = [row("b/not-chosen", "x.py", "true"), row("c/missing", "x.py", "true")]
    corpus.record(kept, row("a/one", "gone.py", "true"), *others)
    chosen = ("--only", "a/one", "c/missing")
    assert corpus.replay("--record", *chosen).returncode == 0
    new = row("a/one", "new.py", "unjudged")
    assert corpus.table.read_text().splitlines() == [HEADER, kept, new, *others]
    done = corpus.replay(*chosen)
    assert "Missing from the folder (1):\n  c/missing\n" in done.stdout
    assert done.returncode == 0


def test_findings_on_one_line_of_two_cells_are_apart(corpus):
    cells = [{"cell_type": "code", "metadata": {}, "source": FORKS_AFTER_BACKWARD}] * 2
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    corpus.add("a/one", {"x.ipynb": json.dumps(notebook)})
    corpus.record(row("a/one", "x.ipynb", "true", cell=1, line=8, code="TMP101"))
    assert "New (1):\n  a/one x.ipynb:cell 2:8 TMP101 " in corpus.replay().stdout


def test_plain_copy_is_linted_apart_from_its_neighbours(corpus):
    corpus.add("a/one", {"__init__.py": "", "x.py": "import helper\n\nhelper.launch()\n"})
    launch = "import torch.multiprocessing as mp\n\ndef launch():\n    mp.spawn(print)\n"
    (corpus.folder / "checkouts" / "helper.py").write_text(launch)
    assert corpus.replay().stdout.endswith("Replayed 1 of 1 repositories: 0 gone, 0 new.\n")


def test_git_checkout_is_replayed_only_at_its_commit(corpus):
    def commit(repository):
        git = ["git", "-C", corpus.write(repository, {"x.py": UNGUARDED})]
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run([*git, "init", "-q"], check=True)
        subprocess.run([*git, *identity, "commit", "-qm", "Start", "--allow-empty"], check=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    right, moved = commit("a/right"), commit("a/moved")
    corpus.list_repository("a/right", right)
    corpus.list_repository("a/moved")
    corpus.record(row("a/right", "x.py", "true", commit=right))
    done = corpus.replay()
    assert f"At another commit, so not replayed (1):\n  a/moved {moved}\n" in done.stdout
    assert done.stdout.endswith("Replayed 1 of 2 repositories: 0 gone, 0 new.\n")


@pytest.mark.parametrize(
    ("source", "note"),
    [
        ("raise KeyError('x')", "exit 1: KeyError: 'x'"),
        ("print('[]'); sys.stderr.write('error: x'); sys.exit(2)", "exit 2: error: x"),
    ],
)
def test_crash_fails_the_replay_and_loses_no_verdict(corpus, source, note):
    corpus.add("a/one", {"x.py": UNGUARDED})
    corpus.record(row("a/one", "x.py", "true"))
    done = corpus.replay_with_linter(source, "--record")
    assert f"Crashed (1):\n  a/one {note}\n" in done.stdout
    assert done.returncode == 1
    assert row("a/one", "x.py", "true") in corpus.table.read_text()


def test_repository_with_a_program_cut_short_is_named(corpus):
    warning = "warning: the analysis of x.py was cut short."
    corpus.add("a/one", {"x.py": UNGUARDED})
    done = corpus.replay_with_linter(f"print('[]'); sys.stderr.write('Checked.\\n{warning}')")
    assert f"Cut short (1):\n  a/one {warning}\n" in done.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "holds none of the repositories"),
        (("--only", "a/typo"), "not in repositories.tsv: a/typo"),
        (("--jobs", "0"), "--jobs must be at least 1"),
        (("--linter", "absent"), "the linter is not installed at"),
    ],
)
def test_replay_of_nothing_is_refused(corpus, options, cause):
    corpus.list_repository("a/one")
    done = corpus.replay(*options)
    assert cause in done.stderr
    assert done.returncode == 2


def test_recorded_findings_are_at_listed_commits_and_false_ones_say_why():
    listed = (BENCHMARKS / "repositories.tsv").read_text().splitlines()
    header, *rows = (BENCHMARKS / "findings.tsv").read_text().splitlines()
    assert header == HEADER
    assert rows
    for repository, commit, *_, verdict, reason in (each.split("\t") for each in rows):
        assert f"{repository}\t{commit}" in listed
        assert verdict in ("true", "unjudged") or (verdict == "false" and reason)
