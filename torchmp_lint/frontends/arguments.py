"""The command line."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

from ..diagnostics.errors import UsageError
from ..diagnostics.version import __version__
from ..driver.resources import Resources
from ..settings.pyproject import parse_toml
from ..settings.spelling import suggestion
from ..settings.validation import Options
from .output.printer import FORMATS
from .output.summary import Mode
from .output.terminal import Terminal

_HANG_AFTER = 60


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def _print_message(self, message: str, file: object = None) -> None:
        Terminal(sys.stdout, "standard output").text(message)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser, words = _parser(), list(argv)
    # Intermixed parsing loses track of `--` before Python 3.13.
    end = words.index("--") if "--" in words else len(words)
    arguments, unknown = parser.parse_known_intermixed_args(words[:end])
    if unknown and not (arguments.run and arguments.paths):
        flag = unknown[0].partition("=")[0]
        flags = re.findall(r"--[a-z-]+[a-z]", parser.format_help())
        parser.error(f"unknown option {flag}{suggestion(flag, flags, '--help lists the options')}")
    arguments.command = words[end + 1 :] if arguments.run else []
    arguments.paths += [] if arguments.run else words[end + 1 :]
    _check_watching(arguments)

    if arguments.add_noqa and (arguments.fix or arguments.diff):
        parser.error("--add-noqa cannot be combined with --fix or --diff")
    if arguments.statistics and arguments.output_format in ("github", "sarif"):
        parser.error(f"--statistics has no {arguments.output_format} form")
    if arguments.stdin_filename and not arguments.paths:
        arguments.paths = ["-"]
    if (arguments.stdin_filename or "-" in arguments.paths) and arguments.paths != ["-"]:
        parser.error("standard input cannot be checked together with other paths")
    modes = {Mode.DIFF: arguments.diff, Mode.FIX: arguments.fix, Mode.ADD_NOQA: arguments.add_noqa}
    arguments.mode = next((mode for mode, chosen in modes.items() if chosen), Mode.CHECK)
    if arguments.lsp and (arguments.paths or arguments.mode is not Mode.CHECK):
        parser.error("--lsp takes no paths, and changes no files itself")
    return arguments


def _check_watching(arguments: argparse.Namespace) -> None:
    if not arguments.run:
        if arguments.hang_after or arguments.kill_on_hang:
            raise UsageError("--hang-after and --kill-on-hang need --run")
        return
    if arguments.paths or not arguments.command:
        raise UsageError("--run takes its command after `--`, as in: --run -- python train.py")
    for flag in ("fix", "diff", "add_noqa", "statistics", "stdin_filename"):
        if getattr(arguments, flag):
            raise UsageError(f"--run cannot be combined with --{flag.replace('_', '-')}")
    if sys.platform != "linux":
        raise UsageError("--run works only on Linux, since it reads /proc")
    arguments.hang_after = arguments.hang_after or _HANG_AFTER


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) or float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number of seconds, at least 1, not {text!r}")
    return float(text)


def options_of(arguments: argparse.Namespace) -> dict[str, object]:
    """The settings that were given as flags."""
    given = {name: getattr(arguments, name) for name in Options.__annotations__}
    if given["per_file_ignores"] is not None:
        given["per_file_ignores"] = _rules_by_pattern(given["per_file_ignores"])
    return {name: value for name, value in given.items() if value is not None}


def resources_of(arguments: argparse.Namespace) -> Resources:
    return Resources.usual(arguments.jobs, False if arguments.no_cache else arguments.cache_dir)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _rows(text: str) -> object:
    try:
        return parse_toml(f"rows = [{text}]")["rows"]
    except ValueError:
        example = '{call = "mypackage.run", form = "call", ...}'
        raise argparse.ArgumentTypeError(f"expected TOML inline tables, as {example}") from None


def _rules_by_pattern(items: Sequence[str]) -> dict[str, list[str]]:
    """Reads ruff's `a.py:X,a.py:Y` as well as flake8's `a.py:X,Y`."""
    table: dict[str, list[str]] = {}
    pattern = ""
    for item in items:
        named, _, rule = item.rpartition(":")
        if not (pattern := named or pattern):
            raise UsageError(f"per-file-ignores: expected PATTERN:RULE, not {item!r}")
        table.setdefault(pattern, []).append(rule.strip())
    return table


def _parser() -> _Parser:
    parser = _Parser(
        prog="torchmp-lint",
        usage="%(prog)s [OPTIONS] [PATHS]\n       %(prog)s [OPTIONS] --run -- COMMAND",
        description="Find and repair the hangs, zeroed weights and races of PyTorch with"
        " multiprocessing.",
        epilog="Exit status: 0 clean or all fixed, 1 findings remain, 2 usage or internal error.",
        allow_abbrev=False,
        # Measuring the terminal would import shutil and three compressors on every run.
        formatter_class=partial(argparse.HelpFormatter, width=100, max_help_position=34),
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATHS", help="files and folders (default: .), or - for stdin")
    add("--version", action="version", version=f"%(prog)s {__version__}")

    add = parser.add_argument_group("changing files").add_argument
    switch = partial(add, action="store_true")
    switch("--fix", help="apply the safe fixes")
    switch("--diff", help="print what --fix would change, and write nothing")
    switch("--require-runtime", help="withhold fixes whose runtime the project does not provide")
    switch("--add-noqa", help="suppress every present finding with a noqa comment")

    add = parser.add_argument_group("input and output").add_argument
    switch = partial(add, action="store_true")
    add(
        "--output-format",
        choices=FORMATS,
        default="full",
        metavar="FORMAT",
        help=", ".join(FORMATS),
    )
    add("--output-file", metavar="FILE", help="write the report there")
    add("--diagram", metavar="FILE", help="draw the processes as a Mermaid sequence diagram")
    switch("--statistics", help="count the findings of each rule instead of listing them")
    switch("--show-processes", help="print each process and what it does, in order")
    switch("-q", "--quiet", help="leave out the summary")
    switch("--exit-zero", help="exit 0 even if findings remain")
    switch("--isolated", help="ignore pyproject.toml")
    switch("--force-exclude", help="apply exclusions also to the paths named")
    add("--stdin-filename", metavar="PATH", help="the file that standard input stands for")

    add = parser.add_argument_group("speed").add_argument
    add("-j", "--jobs", type=_count, metavar="N", help="processes to use (default: one a core)")
    add("--no-cache", action="store_true", help="neither read nor write the cache")
    add("--cache-dir", metavar="DIR", help="where the cache is (default: the user's cache folder)")

    add = parser.add_argument_group("watching a real run (Linux)").add_argument
    add(
        "--hang-after",
        metavar="SECONDS",
        type=_seconds,
        help=f"report a hang after this long with no progress (default: {_HANG_AFTER})",
    )
    add("--kill-on-hang", action="store_true", help="then end all that the command started")

    add = parser.add_argument_group("settings, overriding [tool.torchmp-lint]").add_argument
    listed = partial(add, action="extend", type=_items)
    listed("--select", metavar="RULES", help="codes, prefixes or names to report (default: all)")
    listed("--ignore", metavar="RULES", help="codes, prefixes or names not to report")
    listed("--per-file-ignores", metavar="PATTERN:RULES", help="rules that are off in some files")
    listed("--exclude", metavar="PATTERNS", help="files to skip, in place of the default ones")
    listed("--extend-exclude", metavar="PATTERNS", help="further files to skip")
    listed("--src", metavar="FOLDERS", help="further import roots")
    listed("--platforms", metavar="NAMES", help="where the code runs: linux, macos, windows, ...")
    add("--target-version", metavar="VERSION", help="the Python that it runs on, such as py313")
    add("--default-start-method", metavar="METHOD", help="any (the default), fork or spawn")
    add("--runtime-module", metavar="MODULE", help="the name that fixes import the runtime by")
    add(
        "--launchers",
        metavar="ROWS",
        action="extend",
        type=_rows,
        help="TOML inline tables that describe launchers",
    )
    toggle = partial(add, action=argparse.BooleanOptionalAction)
    toggle("--hogwild", help="unlocked updates of shared models are intended")
    toggle("--strict", help="report near misses too")
    toggle("--fast-start", help="the context fix asks for get_context(fast=True)")
    toggle("--unsafe-fixes", help="also apply fixes that may change what a program does")

    add = (
        parser.add_argument_group("instead of checking").add_mutually_exclusive_group().add_argument
    )
    add("--run", action="store_true", help="run the command after `--`, and report what it does")
    add("--explain", metavar="RULE", help="print a rule's page")
    add("--list-rules", action="store_true", help="print the table of rules")
    add("--lsp", action="store_true", help="serve an editor on standard input and output")
    add("--vendor-runtime", metavar="DIR", help="copy the runtime into the project as package DIR")
    return parser
