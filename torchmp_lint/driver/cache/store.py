"""A folder of entries, each a file. An entry that cannot be read or written is done without."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from ...diagnostics.version import __version__
from ...source.disk import Disk
from ...source.errors import UnreadableError
from . import codec

MAX_BYTES = 256 * 2**20
MAX_ENTRIES = 2_000
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.entry(?:\.[0-9a-f]{16})?")
_SEAL_SIZE = sha256().digest_size
_T = TypeVar("_T")


@dataclass(frozen=True)
class Store:
    """A key is anything whose `repr` is the same in every run."""

    folder: Path

    def load(self, key: object, kind: type[_T]) -> _T | None:
        path = self._path(key)
        try:
            data = Disk().read(path)
            if data[:_SEAL_SIZE] != _seal(path, payload := data[_SEAL_SIZE:]):
                return None
            value = codec.decode(payload, kind)
        except (UnreadableError, ValueError):
            return None
        with suppress(OSError):
            os.utime(path)  # Eviction goes by the time of last use.
        return value

    def save(self, key: object, value: object) -> None:
        path = self._path(key)
        draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
        with suppress(OSError, UnicodeEncodeError):
            payload = codec.encode(value)
            self._make_folder()
            try:
                draft.write_bytes(_seal(path, payload) + payload)
                draft.replace(path)  # A concurrent run sees the old entry or the new one.
            finally:
                draft.unlink(missing_ok=True)
            self._evict()

    def _path(self, key: object) -> Path:
        name = sha256(_linter_version() + ascii(key).encode()).hexdigest()
        return self.folder / f"{name}.entry"

    def _make_folder(self) -> None:
        with suppress(FileExistsError):
            # Entries quote the user's code.
            self.folder.mkdir(mode=0o700, parents=True)
            (self.folder / ".gitignore").write_text("*\n")

    def _evict(self) -> None:
        entries = []
        for name in filter(_OWN_FILE.fullmatch, os.listdir(self.folder)):
            with suppress(FileNotFoundError):
                status = os.lstat(os.path.join(self.folder, name))
                entries.append((status.st_mtime_ns, status.st_size, name))
        total = 0
        for count, (_, size, name) in enumerate(sorted(entries, reverse=True), 1):
            total += size
            if total > MAX_BYTES or count > MAX_ENTRIES:
                (self.folder / name).unlink(missing_ok=True)


def _seal(path: Path, payload: bytes) -> bytes:
    """It shows damage, and an entry that was made for another key."""
    return sha256(path.name.encode() + payload).digest()


@cache
def _linter_version() -> bytes:
    """Of the code and not only the release, since an editable install changes under one number."""
    package = Path(__file__).parents[2]
    sources = [
        os.path.join(folder, name)
        for folder, _, names in os.walk(package)
        for name in names
        if name.endswith(".py")
    ]
    # Importing libcst, or reading its metadata, would take as long as a whole warm run.
    parser = find_spec("libcst")
    folders = parser.submodule_search_locations if parser else None
    versions = [os.path.join(folder, "_version.py") for folder in folders or ()]
    digest = sha256(f"{__version__} {sys.version} {sys.platform}".encode())
    for name in [*sorted(sources), *versions]:
        with suppress(OSError), open(name, "rb", buffering=0) as file:
            digest.update(file.readall())
    return digest.digest()
