"""Times the linter beside flake8, ruff and ty, and prints a Markdown table.

    python benchmarks/lint.py [PROJECT ...] [--repositories DIR ...] [--quick]

A project is copied before it is measured. Nothing is fetched.
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from costs import Cost, keystroke, medians, run, run_in_each
from lint_projects import ODD_INPUTS, SHAPES, write_quiet

from torchmp_lint.driver.indexing import index_of
from torchmp_lint.driver.resources import CACHE_VARIABLE, NO_CACHE_VARIABLE
from torchmp_lint.settings.schema import Settings
from torchmp_lint.source.workspace import Workspace

OURS = (sys.executable, "-m", "torchmp_lint")
UNCACHED = (*OURS, "--no-cache")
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


def _tool(name: str) -> str:
    return shutil.which(name, path=Path(sys.executable).parent) or name


PEERS = {
    "flake8": (sys.executable, "-c", WITHOUT_PLUGIN),
    "ruff": (_tool("ruff"), "check", "--no-cache", "--isolated"),
    "ty": (_tool("ty"), "check", "--python", sys.prefix, "--output-format", "concise"),
}
COLD_TARGETS = {"sample-factory": ("flake8", 2.0), "torch": ("ruff", 2.0)}
"""By the name of a project's folder. Any other is held to flake8's time."""
MAX_MEGABYTES = 600
SLOW_SECONDS = 45
ROWS = ("cold", "unchanged", "leaf", "editor", "plugin", "start", "scaling")
HEADINGS = (
    "Work|Wall|CPU|Memory|Cut short|Compared with|Its wall|Its CPU|Wall ratio|Target|Met"
).split("|")


def row(work: str, ours: Cost, name: str, peer: Cost, target: float | None = None) -> str:
    ratio = ours.wall / peer.wall
    is_met = ratio <= (target or 0) and ours.megabytes <= MAX_MEGABYTES and not ours.cut_short
    usage = [f"{ours.cpu:.2f} s", f"{ours.megabytes:.0f} MB", f"{ours.cut_short:.0f}"]
    cells = [work, f"{ours.wall:.2f} s", *(usage if ours.cpu else ["", "", ""])]
    cells += [name, f"{peer.wall:.2f} s", f"{peer.cpu:.2f} s", f"{ratio:.2f}"]
    cells += [f"{target:g}", "yes" if is_met else "no"] if target else ["", ""]
    return f"| {' | '.join(cells)} |"


def leaf_of(folder: Path) -> Path:
    """A file that nothing imports: of the scripts among them if any, the one of median size."""
    workspace = Workspace.around([folder])
    graph = index_of(workspace, Settings()).graph
    leaves = [
        path
        for path in workspace.files
        if path.suffix == ".py" and graph.imports(path) and not graph.importers(path)
    ]
    leaves = [path for path in leaves if b'== "__main__"' in workspace.read(path)] or leaves
    return sorted(leaves, key=lambda path: len(workspace.read(path)))[len(leaves) // 2]


def project_rows(given: argparse.Namespace, folder: Path) -> Iterator[str]:
    name, wanted, repeats = folder.name, given.rows, given.repeats
    rival, target = COLD_TARGETS.get(name, ("flake8", 1.0))

    def job(command: Sequence[str]) -> Callable[[], Cost]:
        return partial(run, command, folder)

    def cold() -> Cost:
        shutil.rmtree(os.environ[CACHE_VARIABLE], ignore_errors=True)
        return run(OURS, folder)

    def edited() -> Cost:
        leaf.write_bytes(leaf.read_bytes() + b"\nedited = True\n")
        return run(OURS, folder)

    if "cold" in wanted:
        ours, peer, ty = medians(repeats, cold, job(PEERS[rival]), job(PEERS["ty"]))
        yield row(f"{name}, cold", ours, rival, peer, target)
        yield row(f"{name}, cold", ours, "ty", ty)
    else:
        cold()
        (ty,), peer = medians(repeats, job(PEERS["ty"])), None
    if "unchanged" in wanted:
        yield row(f"{name}, nothing changed", *medians(3 * repeats, job(OURS)), "ty", ty, 0.5)
    # A child's peak memory starts at its parent's, so the index is built in another process.
    with ProcessPoolExecutor(1) as pool:
        leaf = pool.submit(leaf_of, folder).result()
    changed = f"{name}, `{leaf.relative_to(folder).as_posix()}` changed"
    if "leaf" in wanted:
        yield row(changed, *medians(repeats, edited), "ty", ty, 1)
    if "editor" in wanted:
        wait = keystroke((*OURS, "--lsp"), folder, leaf, repeats)
        yield row(f"{changed} in the editor", wait, "ty", ty, 1)
    is_too_slow = given.quick and peer is not None and peer.wall > SLOW_SECONDS
    if "plugin" in wanted and rival == "flake8" and not is_too_slow:
        run((*FLAKE8, "--jobs", "1", "--exclude", "*"), folder)  # Only the plugin works in this.
        if given.quick and peer is not None:
            ours = run(FLAKE8, folder)
        else:
            ours, peer = medians(repeats, job(FLAKE8), job(PEERS["flake8"]))
        yield row(f"{name}, flake8 with the plugin, warm", ours, "flake8", peer, 1.2)


def rows(given: argparse.Namespace, scratch: Path) -> Iterator[str]:
    repeats, wanted = given.repeats, given.rows
    quiet, small = write_quiet(scratch / "quiet"), SHAPES["launches"](scratch / "small", 1)
    for command in (OURS, FLAKE8, *PEERS.values()):
        run(command, small)  # This writes bytecode, and brings each tool into memory.
    for project in given.projects:
        copy = shutil.copytree(project, scratch / project.resolve().name, symlinks=True)
        (copy / ".git").mkdir(exist_ok=True)
        yield from project_rows(given, copy)
    starts = {
        "A small project, no launch": (OURS, quiet),
        "A small project, one launch, cold": (UNCACHED, small),
        "A small project, one launch, nothing changed": (OURS, small),
    }
    for work, ours in starts.items() if "start" in wanted else ():
        bare = partial(run, (sys.executable, "-c", "pass"), quiet)
        cost, peer = medians(5 * repeats, partial(run, *ours), bare)
        yield row(work, cost, "`python -c pass`", peer)
    if given.repositories:
        commands = (UNCACHED, PEERS["flake8"])
        cost, peer = medians(
            repeats, *(partial(run_in_each, c, given.repositories) for c in commands)
        )
        yield row(f"{len(given.repositories)} repositories, one by one, cold", cost, "flake8", peer)
    for name, write in SHAPES.items() if "scaling" in wanted else ():
        sizes = (10 * given.size, given.size)
        jobs = (partial(run, UNCACHED, write(scratch / f"{name}{n}", n)) for n in sizes)
        larger, smaller = medians(repeats, *jobs)
        yield row(f"{sizes[0]} {name}, cold", larger, f"{sizes[1]} {name}", smaller)
    for number, (name, write) in enumerate(ODD_INPUTS.items()) if "scaling" in wanted else ():
        jobs = (partial(run, UNCACHED, each) for each in (write(scratch / f"odd{number}"), small))
        odd, plain = medians(repeats, *jobs)
        yield row(name, odd, "one finding", plain, 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("projects", nargs="*", type=Path, help="large projects, each a folder")
    parser.add_argument("--repositories", nargs="+", type=Path, help="small ones, timed together")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--repeats", type=int, help="default: 3")
    parser.add_argument("--size", type=int, default=30, help="of the smaller generated projects")
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"one run a row, and no plugin row where flake8 takes over {SLOW_SECONDS} s",
    )
    given = parser.parse_args()
    given.repeats = given.repeats or (1 if given.quick else 3)
    print(f"| {' | '.join(HEADINGS)} |\n|{'---|' * len(HEADINGS)}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ[CACHE_VARIABLE] = os.path.join(scratch, "cache")
        # An installed program has its bytecode, so let this one keep its own.
        for name in (NO_CACHE_VARIABLE, "PYTHONDONTWRITEBYTECODE"):
            os.environ.pop(name, None)
        for line in rows(given, Path(scratch).resolve()):
            print(line, flush=True)
    print(f"\n{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
