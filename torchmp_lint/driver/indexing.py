"""Gives the index what it has to know of libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..index.gate import Gate
from ..models.tables import unmodelled
from ..models.tables.launchers import LAUNCHERS
from ..settings.schema import Settings
from ..source.workspace import Workspace

if TYPE_CHECKING:
    from ..index.project import Index


def gate_for(settings: Settings) -> Gate:
    return Gate(LAUNCHERS, settings)


def may_launch(workspace: Workspace, settings: Settings) -> bool:
    # With no suspect, every file can be read.
    gate = gate_for(settings)
    return any(gate.is_suspect(workspace, path) for path in workspace.files) or any(
        unmodelled.may_be_named_in(workspace.read(path)) for path in workspace.targets
    )


def index_of(workspace: Workspace, settings: Settings) -> Index:
    # A project that the gate turns away never needs the rest.
    from ..index.project import Index
    from ..models.tables.names import DESCRIBED, canonical

    return Index(workspace, settings, gate_for(settings), DESCRIBED, canonical)
