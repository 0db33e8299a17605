"""Times the linter beside its peers, and prints a Markdown table of medians and ratios.

    python benchmarks/lint.py --tree DIR --changed FILE --repositories DIR... --sample DIR...

A row whose folders are not given is left out. Nothing is fetched. It needs a POSIX system.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lint_projects import SHAPES, write_quiet

OURS = (sys.executable, "-m", "torchmp_lint", "--isolated")
RUFF = (shutil.which("ruff", path=Path(sys.executable).parent) or "ruff", "check")
RUFF += ("--no-cache", "--isolated")
FLAKE8 = (sys.executable, "-m", "flake8", "--isolated")
# flake8 has no option that keeps an installed plugin from loading.
WITHOUT_PLUGIN = """
import sys
from flake8.main.cli import main
from flake8.plugins import finder
find = finder.find_plugins
finder.find_plugins = lambda *given: [p for p in find(*given) if p.entry_point.name != "TMP"]
sys.exit(main(["--isolated"]))
"""
PLAIN_FLAKE8 = (sys.executable, "-c", WITHOUT_PLUGIN)
ROWS = ("quiet", "tree", "changed", "repositories", "sample", "scaling")


class Job(NamedTuple):
    """One command, run in each folder in turn."""

    command: Sequence[str]
    folders: Sequence[Path]


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.wall:.3g} s, {self.cpu:.3g} s CPU, {self.megabytes:.0f} MB"


def run(command: Sequence[str], folder: Path) -> Cost:
    # An installed program has its bytecode, so let this one keep its own.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        said = errors.read().decode(errors="replace")
    if process.returncode not in (0, 1) or "Traceback" in said or "No module named" in said:
        sys.exit(f"{' '.join(command)} failed in {folder}:\n{said}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)


def measure(repeats: int, *jobs: Job) -> list[Cost]:
    """The jobs take turns folder by folder, so that a change in load falls on all of them."""
    rounds: list[list[Cost]] = [[] for _ in jobs]
    for _ in range(repeats):
        turns = zip(*(job.folders for job in jobs), strict=True)
        costs = [[run(j.command, at) for j, at in zip(jobs, turn, strict=True)] for turn in turns]
        for record, own in zip(rounds, zip(*costs, strict=True), strict=True):
            wall, cpu, megabytes = zip(*own, strict=True)
            record.append(Cost(sum(wall), sum(cpu), max(megabytes)))
    return [Cost(*map(statistics.median, zip(*each, strict=True))) for each in rounds]


def row(work: str, ours: Cost, name: str, peer: Cost) -> str:
    ratios = f"{ours.wall / peer.wall:.2f} | {ours.cpu / peer.cpu:.2f}"
    return f"| {work} | {ours} | {name}: {peer} | {ratios} |"


def rows(given: argparse.Namespace, scratch: Path) -> Iterator[str]:
    repeats, wanted = given.repeats, given.rows
    quiet, busy = write_quiet(scratch / "quiet"), SHAPES["launches"](scratch / "warm", 1)
    for command in (OURS, FLAKE8):
        run(command, busy)
    if "quiet" in wanted:
        bare = Job((sys.executable, "-c", "pass"), [quiet])
        ours, peer = measure(7 * repeats, Job(OURS, [quiet]), bare)
        yield row("A small project, no launch", ours, "`python -c pass`", peer)
    if given.tree:
        ruff = Job(RUFF, [given.tree])
        if "tree" in wanted:
            ours, peer = measure(repeats, Job(OURS, [given.tree]), ruff)
            yield row("The whole tree", ours, "ruff", peer)
        for name in given.changed if "changed" in wanted else ():
            ours, peer = measure(repeats, Job((*OURS, "--force-exclude", name), [given.tree]), ruff)
            yield row(f"Only `{name}`", ours, "ruff, whole tree", peer)
    if given.repositories and "repositories" in wanted:
        jobs = (Job(command, given.repositories) for command in (OURS, FLAKE8, PLAIN_FLAKE8))
        ours, plugin, peer = measure(repeats, *jobs)
        yield row(f"{len(given.repositories)} repositories, one by one", ours, "flake8", peer)
        yield row("The same, by flake8 with the plugin", plugin, "flake8", peer)
    if given.sample and given.torchfix and "sample" in wanted:
        torchfix = Job((given.torchfix, "."), given.sample)
        ours, peer = measure(repeats, Job(OURS, given.sample), torchfix)
        yield row(f"A sample of {len(given.sample)} repositories", ours, "TorchFix", peer)
    for name, write in SHAPES.items() if "scaling" in wanted else ():
        sizes = (10 * given.size, given.size)
        large, small = measure(
            repeats, *(Job(OURS, [write(scratch / f"{name}{n}", n)]) for n in sizes)
        )
        yield row(f"{sizes[0]} {name}", large, f"{sizes[1]} {name}", small)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tree", type=Path, help="a big tree, such as a copy of torch's .py files")
    parser.add_argument("--changed", nargs="+", default=[], help="files, relative to the tree")
    parser.add_argument("--repositories", nargs="+", type=Path, help="projects that launch")
    parser.add_argument("--sample", nargs="+", type=Path, help="the projects to give TorchFix")
    parser.add_argument("--torchfix", default=shutil.which("torchfix"), help="its command")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--size", type=int, default=50, help="of the smaller generated projects")
    given = parser.parse_args()
    print("| Work | Cost | Compared with | Wall ratio | CPU ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for line in rows(given, Path(scratch)):
            print(line, flush=True)
    print(f"\n{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
