"""Replays checkouts against the recorded findings, and prints precision and what changed.

    python benchmarks/corpus.py FOLDER [--only OWNER/NAME...] [--jobs N] [--record]

FOLDER holds the repositories of `repositories.tsv`, each as a git checkout or a plain copy in a
folder named OWNER+NAME. Nothing is fetched. The verdicts in `findings.tsv` are model-labelled, as
docs/accuracy.md describes.

Exits 1 if the linter crashes, or if the findings differ from the table and are not being recorded.
"""

from __future__ import annotations

import argparse
import csv
import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, field
from enum import Enum
from functools import partial
from pathlib import Path

# Not `python -m`, which would let a checkout's own modules shadow the linter's imports.
LINTER = Path(sysconfig.get_path("scripts"), "torchmp-lint")
TIMEOUT_SECONDS = 600
COLUMNS = ("repository", "commit", "path", "cell", "line", "code", "verdict", "reason")


class Verdict(Enum):
    TRUE = "true"
    FALSE = "false"
    UNJUDGED = "unjudged"


class Outcome(Enum):
    REPLAYED = "Replayed"
    MISSING = "Missing from the folder"
    OTHER_COMMIT = "At another commit, so not replayed"
    CRASHED = "Crashed"


@dataclass(frozen=True, order=True)
class Place:
    """What identifies a finding. One rule's findings on one line count once."""

    repository: str
    commit: str
    path: str
    cell: int  # 0 outside notebooks
    line: int
    code: str

    def __str__(self) -> str:
        cell = f":cell {self.cell}" if self.cell else ""
        return f"{self.repository} {self.path}{cell}:{self.line} {self.code}"


@dataclass(frozen=True)
class Label:
    verdict: Verdict = Verdict.UNJUDGED
    reason: str = ""


@dataclass(frozen=True)
class Finding:
    message: str
    has_fix: bool
    has_safe_fix: bool


@dataclass(frozen=True)
class Replay:
    repository: str
    outcome: Outcome
    note: str = ""
    findings: Mapping[Place, Finding] = field(default_factory=dict)


def read_rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, dialect="excel-tab", restval=""))


def read_labels(table: Path) -> dict[Place, Label]:
    labels = {}
    for row in read_rows(table):
        cell, line = int(row["cell"]), int(row["line"])
        place = Place(row["repository"], row["commit"], row["path"], cell, line, row["code"])
        labels[place] = Label(Verdict(row["verdict"]), row["reason"])
    return labels


def write_labels(table: Path, labels: Mapping[Place, Label]) -> None:
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, dialect="excel-tab", lineterminator="\n")
        writer.writerow(COLUMNS)
        for place in sorted(labels):
            writer.writerow((*astuple(place), labels[place].verdict.value, labels[place].reason))


def replay(linter: Path, folder: Path, repository: str, commit: str) -> Replay:
    checkout = (folder / repository.replace("/", "+")).resolve()
    if not checkout.is_dir():
        return Replay(repository, Outcome.MISSING)
    if (checkout / ".git").exists():
        head = run(["git", "rev-parse", "HEAD"], checkout)
        if head.stdout.strip() != commit:
            return Replay(repository, Outcome.OTHER_COMMIT, (head.stderr or head.stdout).strip())
        return lint(linter, checkout, repository, commit)
    # With no `.git` to mark its root, the linter may take the neighbours for part of the project.
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, checkout.name).resolve()
        shutil.copytree(checkout, copy, symlinks=True)
        (copy / ".git").mkdir()
        return lint(linter, copy, repository, commit)


def run(command: Sequence[str | Path], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=folder, capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS
    )


def lint(linter: Path, checkout: Path, repository: str, commit: str) -> Replay:
    try:
        done = run([linter, "--isolated", "--output-format", "json"], checkout)
    except subprocess.TimeoutExpired:
        return Replay(repository, Outcome.CRASHED, f"no result in {TIMEOUT_SECONDS} s")
    # Python exits 1 too, if the linter cannot be imported.
    if done.returncode not in (0, 1) or not done.stdout:
        last_line = done.stderr.strip().rpartition("\n")[2]
        return Replay(repository, Outcome.CRASHED, f"exit {done.returncode}: {last_line}")
    findings = {}
    for each in json.loads(done.stdout):
        path = Path(each["filename"]).relative_to(checkout).as_posix()
        cell, line, fix = each["cell"] or 0, each["location"]["row"], each["fix"]
        findings[Place(repository, commit, path, cell, line, each["code"])] = Finding(
            each["message"], fix is not None, fix is not None and fix["applicability"] == "safe"
        )
    warning = " ".join(line for line in done.stderr.splitlines() if "cut short" in line)
    return Replay(repository, Outcome.REPLAYED, warning, findings)


def share(matches: Sequence[bool]) -> str:
    return f"{sum(matches)}/{len(matches)} ({sum(matches) / len(matches):.0%})" if matches else "-"


def precision_table(found: Mapping[Place, Finding], labels: Mapping[Place, Label]) -> Iterator[str]:
    yield "| Rule | True | Unjudged | With a fix | With a safe fix |\n|---|---|---|---|---|"
    codes = sorted({place.code for place in found})
    groups = {code: [place for place in found if place.code == code] for code in codes}
    for name, places in {**groups, "All": list(found)}.items():
        verdicts = [labels[place].verdict for place in places]
        true = share([each is Verdict.TRUE for each in verdicts if each is not Verdict.UNJUDGED])
        fixes = share([found[place].has_fix for place in places])
        safe_fixes = share([found[place].has_safe_fix for place in places])
        yield f"| {name} | {true} | {verdicts.count(Verdict.UNJUDGED)} | {fixes} | {safe_fixes} |"


def print_section(title: str, items: Iterable[str]) -> None:
    if lines := [f"  {item}".rstrip() for item in items]:
        print(f"\n{title} ({len(lines)}):", *lines, sep="\n")


def print_problems(replays: Sequence[Replay]) -> None:
    for outcome in (Outcome.MISSING, Outcome.OTHER_COMMIT, Outcome.CRASHED):
        chosen = (each for each in replays if each.outcome is outcome)
        print_section(outcome.value, (f"{each.repository} {each.note}" for each in chosen))
    cut_short = (each for each in replays if each.outcome is Outcome.REPLAYED and each.note)
    print_section("Cut short", (f"{each.repository} {each.note}" for each in cut_short))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="holds a folder OWNER+NAME for each repository")
    parser.add_argument("--only", nargs="+", metavar="OWNER/NAME", help="replay only these")
    parser.add_argument("--jobs", type=int, default=1, help="repositories to lint at once")
    parser.add_argument("--record", action="store_true", help="rewrite findings.tsv")
    parser.add_argument("--linter", type=Path, default=LINTER, help="path of the command to run")
    parser.add_argument(
        "--tables", type=Path, default=Path(__file__).parent, help="the folder of the two tables"
    )
    return parser


def main() -> int:
    parser = make_parser()
    given = parser.parse_args()
    rows = read_rows(given.tables / "repositories.tsv")
    commits = {row["repository"]: row["commit"] for row in rows}
    names = [name.replace("+", "/") for name in given.only or commits]
    if unlisted := [name for name in names if name not in commits]:
        parser.error(f"not in repositories.tsv: {', '.join(unlisted)}")
    if given.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not given.linter.is_file():
        parser.error(f"the linter is not installed at {given.linter}")
    recorded = read_labels(given.tables / "findings.tsv")

    replay_one = partial(replay, given.linter.absolute(), given.folder)
    with ThreadPoolExecutor(given.jobs) as pool:
        replays = list(pool.map(replay_one, names, [commits[name] for name in names]))
    if all(each.outcome is Outcome.MISSING for each in replays):
        parser.error(f"{given.folder} holds none of the repositories, in folders named OWNER+NAME")

    replayed = {each.repository for each in replays if each.outcome is Outcome.REPLAYED}
    found = {place: finding for each in replays for place, finding in each.findings.items()}
    gone = {place for place in recorded if place.repository in replayed} - found.keys()
    new = found.keys() - recorded.keys()
    labels = {place: recorded.get(place, Label()) for place in (recorded.keys() - gone) | new}

    print(*precision_table(found, labels), sep="\n")
    print_problems(replays)
    print_section("Gone", (f"{place} ({recorded[place].verdict.value})" for place in sorted(gone)))
    print_section("New", (f"{place} {found[place].message}" for place in sorted(new)))
    changes = f"{len(gone)} gone, {len(new)} new"
    print(f"\nReplayed {len(replayed)} of {len(names)} repositories: {changes}.")
    if given.record:
        write_labels(given.tables / "findings.tsv", labels)
    crashed = any(each.outcome is Outcome.CRASHED for each in replays)
    return 1 if crashed or ((gone or new) and not given.record) else 0


if __name__ == "__main__":
    sys.exit(main())
