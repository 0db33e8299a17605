"""The index of one project: its parts, put together."""

from __future__ import annotations

from collections.abc import Callable, Set
from functools import cached_property, partial
from pathlib import Path

from ..settings.schema import Settings
from ..settings.shortcuts import Shortcut
from ..source.commands import Commands
from ..source.workspace import Workspace
from .callers import Callers, PackageSizes
from .cycles import Cycles
from .gate import Gate
from .import_graph import ImportGraph
from .modules import Modules
from .resolver import Resolver

Seeds = Callable[[str], Set[str]]


class Index:
    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        gate: Gate,
        described: Set[str],
        canonical: Callable[[str], str],
    ) -> None:
        """`canonical` gives the one spelling of a library's dotted name."""
        self._canonical = canonical
        self.workspace, self.settings, self.gate = workspace, settings, gate
        self.modules = Modules(workspace)
        self.resolver = Resolver(
            workspace, settings, described, lambda name: canonical(name) in gate.packages
        )
        self.graph = ImportGraph(self.modules, self.resolver)
        self.cycles = Cycles(self.modules, self.resolver, self.graph)
        self.sizes = PackageSizes(self.modules, self.resolver, self.graph)
        self.launch_callers = Callers(self.modules, self.graph, self.sizes, self._launch_calls)
        """The functions that can reach a launch."""
        self._callers: dict[Seeds, Callers] = {}

    def callers(self, seeds: Seeds) -> Callers:
        """The functions that can reach the calls which `seeds` finds in a file's code."""
        if seeds not in self._callers:
            self._callers[seeds] = Callers(
                self.modules,
                self.graph,
                self.sizes,
                lambda path: seeds(self.modules.outline(path).code),
            )
        return self._callers[seeds]

    @cached_property
    def commands(self) -> Commands:
        return Commands(self.workspace, self.settings)

    @cached_property
    def suspects(self) -> frozenset[Path]:
        """The files that may name a launcher, or cannot be read."""
        return frozenset(filter(self._is_suspect, self.workspace.files))

    def _is_suspect(self, path: Path) -> bool:
        recall = self.modules.outline(path).recall
        return recall("suspect", bool, partial(self.gate.is_suspect, self.workspace, path))

    def library_calls(self, path: Path) -> frozenset[str]:
        """The names that may be launches here, since the file shows their library."""
        outline = self.modules.outline(path)
        return outline.recall(
            "library calls",
            frozenset[str],
            lambda: self.gate.library_calls(outline.code.encode(errors="replace")),
        )

    @cached_property
    def gated(self) -> frozenset[Path]:
        """The files that the gate lets through."""
        is_on = Shortcut.GATE in self.workspace.shortcuts
        return self.suspects if is_on else frozenset(self.workspace.files)

    def namesakes(self, path: Path, names: Set[str]) -> list[str]:
        """The file's calls of unrelated libraries by these names, such as `psutil.Process(`."""
        outline = self.modules.outline(path)
        modules = {each.module for each in outline.imports if not each.names}
        return [
            f"{module}.{name}("
            for name in names
            if f".{name}(" in outline.code
            for module in modules
            if f"{module}.{name}(" in outline.code and not self.graph.may_be_local(module)
            if self._canonical(f"{module}.{name}").partition(".")[0] not in self.gate.packages
        ]

    def _launch_calls(self, path: Path) -> set[str]:
        # A file may take `multiprocessing` from another, and so launch without naming it.
        if self.gated.isdisjoint({path, *self.graph.imports(path)}):
            return set()
        outline = self.modules.outline(path)
        uses = outline.recall(
            "launch calls",
            dict[str, int],
            lambda: {e: outline.code.count(f"{e}(") for e in self.gate.calls_in(outline.code)},
        )
        return {
            name
            for name, count in uses.items()
            if not count or count > sum(map(outline.code.count, self.namesakes(path, {name})))
        }
