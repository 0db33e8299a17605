"""Command lines, as deployment files, shell scripts and READMEs write them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from pathlib import Path

from ..diagnostics.finding import Excerpt, Location, Position
from ..settings.schema import Settings
from .configuration import is_configuration
from .discovery import files_named
from .errors import UnreadableError
from .ranks import starts_ranks
from .text import normalised
from .variables import Variables
from .workspace import Workspace

MAX_SIZE = 2**20
HYDRA_NAME = "--config-name"
_MAX_LINES = 60
_MAX_GUIDES = 50
"""A project with more Markdown files than this has only its READMEs searched."""
_SHELL = re.compile(r"\.(?:sh|bash|slurm|sbatch|bat)$|^(?:makefile|justfile)$", re.IGNORECASE)
_DEPLOYMENT = re.compile(
    rf"{_SHELL.pattern}|dockerfile|containerfile|procfile|^(?:start|run|entrypoint)$"
    r"|\.(?:cmd|ps1|service|conf|env|ini|toml|ya?ml)$",
    re.IGNORECASE,
)
_README = re.compile(r"readme(?:\.(?:md|rst|txt))?$", re.IGNORECASE)
_PAGE = re.compile(rf"^{_README.pattern}|\.md$", re.IGNORECASE)
# Quotes, brackets and commas only set words apart, so a list reads as a shell's line does.
_WORD = re.compile(r"""[^\s"'`,\[\])]+""")
_QUOTED_VALUE = re.compile(r"""=(["'])([\w./-]+)\1""")
_END = re.compile(r"&|;|\||>|`|\s#|\]\s*[,)]|\]\s*$(?!\s*args:)", re.MULTILINE)
_YAML_KEY = re.compile(r"\s*(?:- +)?(?!args:)[\w.-]+:(?:\s|$)")
WORKER_OPTION = re.compile(
    r"-[\w-]*(?:workers?|n(?:um)?[_-]?(?:[a-z]+[_-])?(?:jobs|procs?|processes))|-j", re.IGNORECASE
)
_OVERRIDE = re.compile(r"\+{0,2}[A-Za-z_][\w./@-]*=")
_PARTLY_READ = re.compile(r"""=(?:["'][^"']*)?[`|;&>]|\s["']?~\w|\s--(?:cfg|info|help)\b""")
_ON_CPU = re.compile(r"(?:^|[=_-])(?:cpu|no[_-]?(?:cuda|gpu))$")
_TARGET = re.compile(r"""^_target_: *["']?([\w.]+)""", re.MULTILINE)
_STAGE = re.compile(r"^FROM ", re.MULTILINE)
_CMD = re.compile(r"^CMD +\[([^\]]*)", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*(?:#|;|::|REM ).*", re.MULTILINE)


@dataclass(frozen=True)
class WorkerCount:
    option: str
    count: int
    line: Excerpt


@dataclass(frozen=True)
class Overrides:
    """What one command says to Hydra."""

    name: str | None
    """That of the primary file."""
    given: tuple[tuple[str, Excerpt], ...]
    """Each `key=value`, with its line."""


@dataclass(frozen=True)
class Command:
    path: Path
    row: int
    words: tuple[str, ...]
    """Those after the program's name."""
    lines: tuple[str, ...] = ()
    """Its text, from its row on."""
    starts_ranks: bool = False
    """Whether torchrun or the like runs the program as several."""

    def option(self, *names: str) -> str | None:
        """The last value that any spelling of an option is given."""
        found = None
        for word, following in pairwise((*self.words, "")):
            name, has_value, value = word.partition("=")
            if name in names:
                found = value if has_value and value else following
            elif word[:2] in names:
                found = word[2:]
        return found

    def configuration(self) -> Iterator[tuple[str, str]]:
        """The configuration files that it names, each after its option, or after "" if bare.

        One that is a word of its own also comes after its index in `sys.argv`.
        """
        for index, (before, word) in enumerate(pairwise(("", *self.words)), 1):
            option, _, value = word.rpartition("=")
            if is_configuration(value) and not is_configuration(before):
                is_option = before.startswith("-") and "=" not in before
                yield option or (before if is_option else ""), value
            if is_configuration(word) and not option:
                yield str(index), word
        if name := self.option(HYDRA_NAME, "-cn"):
            yield HYDRA_NAME, name

    def worker_counts(self) -> Iterator[WorkerCount]:
        """Those above 0 that it gives to options with a name for one."""
        names = dict.fromkeys(word.partition("=")[0] for word in self.words)
        # Its other options are not read, and the default of a device would not go with this count.
        is_on_cpu = any(map(_ON_CPU.search, self.words))
        for name in () if is_on_cpu else filter(WORKER_OPTION.fullmatch, names):
            if re.fullmatch(r"[1-9]\d{0,3}", count := self.option(name) or ""):
                yield WorkerCount(name, int(count), self._line_with(name))

    def overrides(self) -> Overrides:
        """None of them, unless all are read and it runs the app."""
        is_whole = not _PARTLY_READ.search(" ".join(self.lines))
        words = filter(_OVERRIDE.match, self.words if is_whole else ())
        given = tuple((word, self._line_with(word.partition("=")[0] + "=")) for word in words)
        return Overrides(self.option(HYDRA_NAME, "-cn"), given)

    def _line_with(self, word: str) -> Excerpt:
        offset = max((n for n, line in enumerate(self.lines) if word in line), default=0)
        line, row = self.lines[offset].rstrip("\\ "), self.row + offset
        start, end = Position(row, max(line.find(word), 0) + 1), Position(row, len(line) + 1)
        return Excerpt.of(Location(self.path, None, start, end), line[start.column - 1 :])

    def after(self, other: Command) -> Command:
        return replace(self, words=(*other.words, *self.words))


def is_shell_script(name: str) -> bool:
    return bool(_SHELL.search(name))


class Commands:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace = workspace
        found = files_named(
            workspace.root, settings, lambda name: _DEPLOYMENT.search(name) or _PAGE.search(name)
        )
        pages = self._pages = [path for path in found if _PAGE.search(path.name)]
        self._deployment = [path for path in found if not _PAGE.search(path.name)]
        self._prose = [path for path in pages if _README.match(path.name)]
        others = [path for path in pages if not _README.match(path.name)]
        self._guides = others if len(others) <= _MAX_GUIDES else []

    def deployed(self, program: str) -> list[Command]:
        """Those in Dockerfiles, compose files, shell scripts, service units and the like."""
        return list(self._search(self._deployment, program, has_prose=False))

    def of_script(self, script: Path) -> list[Command]:
        """Those in shell scripts, then READMEs, then guides, that name its path or its module."""
        parts = script.relative_to(self._workspace.root).with_suffix("").parts
        tails = [list(map(re.escape, parts[start:])) for start in range(len(parts))]
        files, modules = ("|".join(map(joint.join, tails)) for joint in (r"[/\\]", r"\."))
        name = rf"(?<![^\s\"'`])(?:(?:\.+[/\\])*(?:{files})\.py|(?<=-m )(?:{modules}))(?![\w./-])"
        found = self._search(self._instructions(), script.stem, has_prose=False, name=name)
        return [each for each in found if not self._runs_namesake(each, script)]

    def of_console_script(self, command: str) -> list[Command]:
        """Those that begin with it, since its name may be a word such as `train`."""
        name = rf"(?:^\s*[$@]?\s*(?:\w+=\S+\s+)*|(?:&&|`|\bs?run)\s*){re.escape(command)}(?!\S)"
        return list(self._search(self._instructions(), command, has_prose=False, name=name))

    def _instructions(self) -> list[Path]:
        shell = (path for path in self._deployment if is_shell_script(path.name))
        return [*shell, *self._prose, *self._guides]

    def _runs_namesake(self, command: Command, script: Path) -> bool:
        """Whether what it names is another file, in its own folder or the nearest one above."""
        written = re.search(rf"[\w./-]*{re.escape(script.name)}", command.lines[0])
        if written is None or ".." in written[0]:
            return False
        named = Path(written[0])
        root, is_file = self._workspace.root, self._workspace.disk.is_file
        folders = [each for each in command.path.parents if each.is_relative_to(root)]
        # A bare name may be run from any folder, after a `cd`.
        paths = (each / named for each in (folders if named.parent.name else folders[:1]))
        return next((each for each in paths if is_file(str(each))), script) != script

    def mentioned(self, program: str) -> list[Command]:
        """Those in a README, or in Python's strings and comments."""
        scripts = (path for path in self._workspace.files if path.suffix == ".py")
        return list(self._search([*self._prose, *scripts], program, has_prose=True))

    def called(self, method: str) -> list[Command]:
        """Those that Python's code hands to a method, as a list of words."""
        scripts = (path for path in self._workspace.files if path.suffix == ".py")
        name = rf"\.{method}\((?:argv *= *)?(?=\[|$)"
        return list(self._search(scripts, f".{method}(", has_prose=False, name=name))

    def by_target(self) -> Iterator[tuple[str, Path]]:
        """The YAML files that describe one object for Hydra, each after its `_target_`."""
        for path in (each for each in self._deployment if each.suffix in (".yaml", ".yml")):
            if found := _TARGET.search(self._text(path, "_target_")):
                yield found[1], path

    def mentions(self, word: str) -> bool:
        """Whether any of these files holds it, be it in a command or not."""
        return any(self._text(path, word) for path in (*self._deployment, *self._pages))

    def _search(
        self, paths: Iterable[Path], program: str, *, has_prose: bool, name: str = ""
    ) -> Iterator[Command]:
        name = name or rf"(?<![\w.-]){re.escape(program)}(?![\w./-])"
        for path in paths:
            text = self._text(path, program)
            text = text if has_prose else _COMMENT.sub("", text)
            lines, variables = text.split("\n"), Variables(text)
            for row, line in enumerate(lines, 1):
                for match in re.finditer(name, line[:2000]) if program in line else ():
                    if not re.search(r"\b(?:install|import|from)\b", line[: match.start()]):
                        rest = _rest(path, lines[row - 1 : row + _MAX_LINES], match.end())
                        own = tuple(lines[row - 1 : row + rest.count("\n")])
                        if re.match(r"ENTRYPOINT +\[", line):
                            rest = f"{rest} {_default_arguments(lines, row)}"
                        words = _WORD.findall(_QUOTED_VALUE.sub(r"=\2", variables.expanded(rest)))
                        words = [each for each in words if each not in ("-", "\\")]
                        start = variables.expanded(_start(lines, row, match.start()))
                        yield Command(path, row, tuple(words), own, starts_ranks(start))

    def _text(self, path: Path, word: str) -> str:
        try:
            data = self._workspace.read(path)
        except UnreadableError:
            return ""
        is_wanted = len(data) <= MAX_SIZE and word.encode() in data
        return normalised(data.decode("utf-8-sig", "replace")) if is_wanted else ""


def _start(lines: list[str], row: int, end: int) -> str:
    """From the beginning of a command to a column of one of its rows."""
    above = reversed(lines[max(row - _MAX_LINES, 0) : row - 1])
    continued = [*takewhile(lambda line: line.rstrip().endswith("\\"), above)]
    return " ".join([*reversed(continued), lines[row - 1][:end]])


def _rest(path: Path, lines: list[str], start: int) -> str:
    """From a column of the first line to the end of its command."""
    taken = [lines[0][start:]]
    for before, line in pairwise(lines):
        goes_on = before.rstrip().endswith(("\\", ",", "[", "^"))
        if path.suffix in (".yml", ".yaml"):
            # A folded text, or a list with a word on each line.
            is_deeper = _indent(line) >= _indent(lines[0]) and bool(line.strip())
            goes_on |= (is_deeper or "args:" in line) and not _YAML_KEY.match(line)
        if not goes_on:
            break
        taken.append(line)
    return _END.split("\n".join(taken), maxsplit=1)[0]


def _default_arguments(lines: list[str], row: int) -> str:
    """The last `CMD` of the Dockerfile's stage that the row is in."""
    before = _STAGE.split("\n".join(lines[max(row - _MAX_LINES, 0) : row]))[-1]
    after = _STAGE.split("\n".join(lines[row : row + _MAX_LINES]))[0]
    return "".join(_CMD.findall(f"{before}\n{after}")[-1:])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
