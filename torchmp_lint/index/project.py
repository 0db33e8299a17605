"""The index of one project: its parts, put together."""

from __future__ import annotations

from collections.abc import Set

from ..settings.schema import Settings
from ..source.workspace import Workspace
from .gate import Gate
from .import_graph import ImportGraph
from .modules import Modules
from .resolver import Resolver


class Index:
    def __init__(
        self, workspace: Workspace, settings: Settings, gate: Gate, described: Set[str]
    ) -> None:
        self.workspace, self.settings, self.gate = workspace, settings, gate
        self.modules = Modules(workspace)
        self.resolver = Resolver(workspace, settings, described)
        self.graph = ImportGraph(self.modules, self.resolver)
