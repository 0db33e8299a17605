"""Chooses the programs: scripts, and functions that lead to a launch."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import filterfalse, takewhile
from pathlib import Path

from ..source.commands import Command, Overrides, WorkerCount
from ..syntax import nodes as ir
from ..syntax.outline import has_word
from .console_scripts import console_scripts
from .datasets import Guess
from .modules import TOP_LEVEL, Unit
from .project import Index
from .services import Service, Services

_CALL = re.compile(r"(?<!import )[($]")
_COMPUTED_IMPORT = re.compile(r"import_module\([^'\"]")
_READS_CONFIGURATION = re.compile(
    r"hydra|OmegaConf\.load|(?:yaml|json|toml|tomllib)\.\w*load|CLI\("
)
_MAX_COMMANDS = 20
_MAIN_GUARD = re.compile(r"\nif [^:]*__main__")


@dataclass(frozen=True)
class Program:
    """A script's top level, or a function that is called with unknown arguments."""

    path: Path
    function: str | None = None
    owner: str | None = None
    """The class of a method."""
    offset: int = TOP_LEVEL
    """Where the function's name is."""
    service: Service | None = None
    """Set if a server imports the file. `function` then holds the server's name."""
    is_command: bool = False
    """Whether it is a console script, which calls `function` with no arguments."""
    arguments: tuple[tuple[str, str], ...] = ()
    """The options, each with a configuration file, that the project's own commands give it."""
    worker_counts: tuple[WorkerCount, ...] = ()
    """The first that those commands give to each option."""
    overrides: tuple[Overrides, ...] = ()
    """Those of each of the first such commands, for a script that uses Hydra."""
    is_run_as_ranks: bool = False
    """Whether any of those commands starts it with torchrun or the like."""
    start_method: str = ""
    """For a function or an app: the one that all the scripts which import it have set."""
    section: Path | None = None
    """For a method: the one file of Hydra's whose `_target_` is its class."""
    guesses: tuple[Guess, ...] = ()
    """Set if it is run a second time, for loaders whose dataset no program knows."""


class EntryPoints:
    """Those from which both a launch and a target can be reached."""

    def __init__(self, index: Index) -> None:
        self._index, self._outline = index, index.modules.outline
        workspace, graph = index.workspace, index.graph
        self._files = graph.reaching(index.gated)
        if len(workspace.targets) < len(workspace.files) and not workspace.configuration:
            self._files &= graph.reaching(workspace.targets)
        self._files |= _importing_by_configuration(index)
        self._callers = index.launch_callers
        self._callers.cover(self._files)
        for path in workspace.targets.intersection(index.suspects):
            if self._must_be_valid(path) and not index.modules.is_surely_valid(path):
                index.modules.unit(path)  # This notes the error, even if no program runs the file.

    def scripts(self) -> list[Program]:
        """Those of them that are `is_script` are to be run."""
        found = filter(self._may_be_started, sorted(self._files))
        return list(map(self._as_run, found))

    def commands(self) -> list[Program]:
        found: dict[Program, list[Command]] = {}
        for command, path, name in console_scripts(self._index, self._files):
            if path in self._files:
                written = self._index.commands.of_console_script(command) if command else []
                found.setdefault(Program(path, name, is_command=True), []).extend(written)
        return [self._with_commands(*each) for each in found.items()]

    def services(self) -> list[Program]:
        found = Services(self._index, self._files)
        return [Program(path, each.server, service=each) for path, each in found]

    def functions(self) -> list[Program]:
        """With callers before their callees, as far as names tell."""
        found = self._callers.found
        paths = {each.path for each in found} & self._files
        trusted = set(filterfalse(self._index.sizes.imports_large, paths))
        chosen = [
            each
            for each in found
            if each.path in (paths if each in self._callers.likely else trusted)
        ]
        chosen.sort(key=lambda each: (-found[each], each.path, each.function.start))
        programs = (
            Program(path, each.name, each.parent.name if each.parent else None, each.start)
            for path, each in chosen
        )
        return [replace(each, section=self._section_of(each)) for each in programs]

    def _section_of(self, program: Program) -> Path | None:
        found = self._sections.get(program.owner, []) if program.owner else []
        own = [path for module, path in found if module in program.path.with_suffix("").parts]
        return own[0] if len(own) == 1 else None

    @cached_property
    def _sections(self) -> dict[str, list[tuple[str, Path]]]:
        """By a class's name, the files that target one of that name, each after its module."""
        found: dict[str, list[tuple[str, Path]]] = {}
        if any("hydra" in self._outline(each).code for each in self._files):
            for target, path in self._index.commands.by_target():
                *_, module, name = "", *target.split(".")
                found.setdefault(name, []).append((module, path))
        return found

    def _as_run(self, script: Path) -> Program:
        is_own = script.is_relative_to(self._index.workspace.root)
        commands = self._index.commands.of_script(script) if is_own else []
        return self._with_commands(Program(script), commands)

    def _with_commands(self, program: Program, commands: list[Command]) -> Program:
        """With what the project's own commands give it."""
        files = dict.fromkeys(pair for each in commands for pair in each.configuration())
        counts = {one.option: one for each in reversed(commands) for one in each.worker_counts()}
        for_hydra = commands if "hydra" in self._outline(program.path).code else []
        overrides = [found for each in for_hydra if (found := each.overrides()).given]
        return replace(
            program,
            arguments=tuple(files),
            worker_counts=tuple(counts.values()),
            overrides=tuple(overrides[:_MAX_COMMANDS]),
            is_run_as_ranks=any(each.starts_ranks for each in commands),
        )

    def _may_be_started(self, path: Path) -> bool:
        """A package's inner module is not a program, unless its top level acts like one."""
        if self._callers.is_reached_on_import(path) or path.name == "__main__.py":
            return True
        if self._is_inner(path) and not self._holds(path, "main guard", has_main_guard):
            return False
        outline = self._outline(path)
        return outline.recall("calls", bool, lambda: bool(_CALL.search(outline.top_level)))

    def _must_be_valid(self, path: Path) -> bool:
        names = self._index.gate.names
        return not self._is_inner(path) or self._holds(
            path, "names a launcher", lambda text: any(has_word(text, name) for name in names)
        )

    def _holds(self, path: Path, key: str, test: Callable[[str], object]) -> bool:
        """Whether the code passes a test, prose aside. Most files fail before that is masked."""
        outline = self._outline(path)
        return outline.recall(key, bool, lambda: bool(test(outline.code) and test(outline.text)))

    def _is_inner(self, path: Path) -> bool:
        """Whether it belongs to a package, and imports from that package."""
        packages = [
            *takewhile(lambda each: self._index.resolver.is_package(str(each)), path.parents)
        ]
        own = {"", *(each.name for each in packages[-1:])}
        imported = (each.module.partition(".")[0] for each in self._outline(path).imports)
        return (
            path.name == "__init__.py" and bool(self._outline(path).code)
        ) or not own.isdisjoint(imported)


def _importing_by_configuration(index: Index) -> set[Path]:
    """The files that read configuration and may import what it names, which no graph shows."""

    def passing(test: Callable[[str], bool], paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            outline = index.modules.outline(path)
            if outline.recall(test.__name__, bool, partial(test, outline.code)):
                yield path

    importers = passing(_imports_by_name, index.workspace.files)
    return set(passing(_is_configured_script, index.graph.reaching(importers)))


def _imports_by_name(code: str) -> bool:
    is_built = ("hydra" in code and "instantiate" in code) or "LightningCLI" in code
    return is_built or bool(_COMPUTED_IMPORT.search(code))


def _is_configured_script(code: str) -> bool:
    reads = has_main_guard(code) and bool(_READS_CONFIGURATION.search(code))
    return reads or "hydra.main" in code


def has_main_guard(text: str) -> bool:
    return "__main__" in text and bool(_MAIN_GUARD.search(f"\n{text}"))


def is_script(unit: Unit) -> bool:
    """Whether its top level calls anything."""
    statements = (
        s for s in unit.module.body.statements if not isinstance(s, ir.FunctionDef | ir.ClassDef)
    )
    return any(
        isinstance(node, ir.Call)
        for each in statements
        for node in ir.walk(each, into_functions=False)
    )
