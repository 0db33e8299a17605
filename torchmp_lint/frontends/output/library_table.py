"""The table of docs/libraries.md, made from the launchers' rows."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from pathlib import Path

from ...models.tables.launchers import LAUNCHERS
from ...settings.launchers import Form, Launcher, Pickler, Start

_HEADINGS = ("Launcher", "Start method", "Pickler", "Daemon", "Count", "Workers run")
_TABLE = re.compile(rf"^\| {_HEADINGS[0]} \|.*\n(?:\|.*\n)*", re.MULTILINE)
_RUNS = {
    Form.POOL: "tasks",
    Form.EXECUTOR: "tasks",
    Form.MANAGER: "none of your code",
    Form.FORK: "the arm of the `if` that tests the pid",
}


def with_table(page: str) -> str:
    """The page with its table of launchers made anew."""
    # Rows that differ only in their names share a line.
    names: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for row in LAUNCHERS:
        names[(row.package, _when(row), *_cells(row))].append(f"`{row.call}`")
    lines = [_HEADINGS, ("---",) * len(_HEADINGS)]
    lines += [(", ".join(calls) + when, *cells) for (_, when, *cells), calls in names.items()]
    return _TABLE.sub(lambda _: "".join(f"| {' | '.join(line)} |\n" for line in lines), page)


def _when(row: Launcher) -> str:
    return f" with `{row.when}`" if "=" in row.when else f" {row.when}".rstrip()


def _cells(row: Launcher) -> tuple[str, ...]:
    if row.form is Form.GROUP:
        return "rerun, by torchrun or the like", "", "no", "", "the whole script, as a rank"
    choices = [f"`{row.context}`"] if row.context else []
    choices += [f"`{row.default_of}.set_start_method`"] if row.default_of else []
    is_sent = not (row.serves or row.start is Start.RERUN or row.form is Form.FORK)
    pickler = "torch's" if row.pickler is Pickler.MULTIPROCESSING else row.pickler.value
    called = [f"`{each}`" for each in (row.initializer, row.target) if each]
    called += [_RUNS[row.form]] if row.form in _RUNS and not row.target else []
    return (
        ", or ".join([row.start.value, *choices]),
        pickler if is_sent else "",
        f"`{row.daemon}`" if isinstance(row.daemon, str) else "yes" if row.daemon else "no",
        f"`{row.workers}`" + ", above 1" * row.serial if row.workers else "",
        row.runs or ", ".join(called),
    )


if __name__ == "__main__":
    _page = Path(sys.argv[1])
    _page.write_text(with_table(_page.read_text("utf-8")), "utf-8")
