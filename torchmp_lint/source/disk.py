"""What one run has seen of the disk. It asks each question once, so its answers stay the same."""

from __future__ import annotations

import os
import stat
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from .errors import UnreadableError

MAX_FILE_SIZE = 128 * 2**20


@dataclass
class Disk:
    contents: dict[Path, bytes | str] = field(default_factory=dict)
    """Each file's bytes, or the reason why it cannot be read."""
    probes: dict[str, int] = field(default_factory=dict)
    """The file type of each path that was only looked for, or 0 if nothing is there."""
    is_torn: bool = False
    """Whether a file changed during the run, so that its processes saw different things."""

    def read(self, path: Path) -> bytes:
        if (found := self.contents.get(path)) is None:
            found = self.contents[path] = _read(path)
        if isinstance(found, str):
            raise UnreadableError.at(path, found)
        return found

    def probe(self, path: str) -> int:
        if path not in self.probes:
            try:
                self.probes[path] = stat.S_IFMT(os.stat(path).st_mode)
            except (OSError, ValueError):
                self.probes[path] = 0
        return self.probes[path]

    def is_file(self, path: str) -> bool:
        return self.probe(path) == stat.S_IFREG

    def is_folder(self, path: str) -> bool:
        return self.probe(path) == stat.S_IFDIR

    def mark(self) -> tuple[int, int]:
        return len(self.contents), len(self.probes)

    def since(self, mark: tuple[int, int]) -> Disk:
        contents = islice(self.contents.items(), mark[0], None)
        return Disk(dict(contents), dict(islice(self.probes.items(), mark[1], None)))

    def include(self, other: Disk) -> None:
        """Take on what another process has seen."""
        for path, data in other.contents.items():
            self.is_torn |= self.contents.setdefault(path, data) != data
        for name, kind in other.probes.items():
            self.is_torn |= self.probes.setdefault(name, kind) != kind


def _read(path: Path) -> bytes | str:
    try:
        status = os.stat(path)
        # Opening a pipe or a device could block for ever.
        if not stat.S_ISREG(status.st_mode):
            return "it is not a regular file"
        if status.st_size > MAX_FILE_SIZE:
            return f"it is larger than the limit of {MAX_FILE_SIZE >> 20} MiB"
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        dangling = isinstance(error, FileNotFoundError) and os.path.islink(path)
        return "it is a link to nothing" if dangling else (error.strerror or str(error)).lower()
