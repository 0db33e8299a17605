"""The state of some files, by their contents. Times of change are never trusted."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from ...source.errors import UnreadableError
from ...source.workspace import Workspace


@dataclass
class Snapshot:
    digests: dict[Path, bytes] = field(default_factory=dict)
    probes: dict[bytes, int] = field(default_factory=dict)

    @classmethod
    def of(cls, workspace: Workspace) -> Snapshot:
        """Of all that has been read through the workspace."""
        snapshot = cls()
        snapshot.add(workspace, [*workspace.disk.contents, *workspace.overlays])
        return snapshot

    def add(self, workspace: Workspace, paths: Iterable[Path]) -> None:
        self.digests.update({path: digest_of(workspace, path) for path in paths})
        self.probes.update({os.fsencode(k): v for k, v in workspace.disk.probes.items()})

    def changed(self, workspace: Workspace) -> set[Path]:
        return {path for path, old in self.digests.items() if digest_of(workspace, path) != old}

    def probes_hold(self, workspace: Workspace) -> bool:
        probe = workspace.disk.probe
        return all(probe(os.fsdecode(name)) == old for name, old in self.probes.items())


def digest_of(workspace: Workspace, path: Path) -> bytes:
    try:
        data = workspace.read(path)
    except UnreadableError as error:
        return error.reason.encode(errors="replace")
    known = workspace.cache.get((sha256, path))
    if not isinstance(known, tuple) or known[0] != data:
        known = workspace.cache[sha256, path] = (data, sha256(data).digest())
    return bytes(known[1])
