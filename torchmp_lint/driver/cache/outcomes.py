"""Remembers the whole outcome of a check, for a run in which nothing has changed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256

from ...diagnostics.outcome import Outcome
from ...source.workspace import Workspace
from .snapshot import Snapshot
from .store import Store


@dataclass(frozen=True)
class _Entry:
    layout: bytes
    snapshot: Snapshot
    outcome: Outcome


def remembered(
    store: Store, workspace: Workspace, question: object, check: Callable[[], Outcome]
) -> Outcome:
    """`question` holds all that `check` depends on, apart from the workspace."""
    targets = sorted(map(str, workspace.targets | workspace.configuration))
    key = ("outcome", workspace.root, targets, workspace.shortcuts, question)
    names = "\0".join([workspace.layout, *map(str, workspace.files)])
    layout = sha256(names.encode(errors="backslashreplace")).digest()
    entry = store.load(key, _Entry)
    if (
        entry is not None
        and entry.layout == layout
        and entry.snapshot.probes_hold(workspace)
        and not entry.snapshot.changed(workspace)
    ):
        return entry.outcome
    outcome = check()
    if not workspace.disk.is_torn:
        store.save(key, _Entry(layout, Snapshot.of(workspace), outcome))
    return outcome
