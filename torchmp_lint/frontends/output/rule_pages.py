"""The rules' pages and their table, for the terminal and for docs/rules alike."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

from ...rules import RULES, Rule
from .table import table
from .terminal import Line

_HEADINGS = ("Code", "Name", "Fix", "Reports")


def rule_page(rule: Rule) -> str:
    return f"# {rule.code} {rule.name}\n\n{rule.page.strip()}\n"


def rule_table() -> Iterator[Line]:
    rows = [
        [(code, "bold red"), (rule.name, "bold"), (rule.fix or "-", "cyan"), (rule.summary, "")]
        for code, rule in sorted(RULES.items())
    ]
    return table([[(heading, "dim") for heading in _HEADINGS], *rows])


def documents() -> dict[str, str]:
    """The files of docs/rules, by name."""
    rows = [_HEADINGS, ("---",) * len(_HEADINGS)] + [
        (code, f"[{rule.name}]({rule.name}.md)", rule.fix or "", rule.summary.replace("|", "\\|"))
        for code, rule in sorted(RULES.items())
    ]
    index = (
        "# Rules\n\nAll rules are on by default. `torchmp-lint --explain CODE` prints a rule's"
        " page.\n`make docs` writes this folder from the rules' source.\n\n"
    ) + "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return {"README.md": index} | {f"{rule.name}.md": rule_page(rule) for rule in RULES.values()}


def _write_documents(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.md"):
        stale.unlink()
    for name, text in documents().items():
        (folder / name).write_text(text, "utf-8")


if __name__ == "__main__":
    _write_documents(Path(sys.argv[1]))
