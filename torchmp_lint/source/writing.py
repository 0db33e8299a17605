"""Writes a set of changes to disk: all of them, or none."""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..diagnostics.errors import WriteError
from ..diagnostics.outcome import Change


class _Staged(NamedTuple):
    path: Path
    new: Path
    old: Path


def write_all(changes: Iterable[Change]) -> None:
    """Replace each file atomically, keeping its mode and the links to it. Raises WriteError."""
    pending = _by_real_path(changes)
    with _signals_deferred(), ExitStack() as cleanup:
        # Both versions are on disk beforehand, so undoing needs no space that a full disk lacks.
        staged = []
        for path, change in pending.items():
            with _explained(change.path):
                new, old = (_stage(path, data, cleanup) for data in (change.after, change.before))
                shutil.copystat(path, old)
                staged.append(_Staged(path, new, old))
        for path, change in pending.items():
            with _explained(change.path):
                if path.read_bytes() != change.before:
                    raise OSError("it changed after it was read")
        try:
            for file in staged:
                with _explained(file.path):
                    os.replace(file.new, file.path)
        except BaseException:
            _undo([file for file in staged if not file.new.exists()], cleanup)
            raise


def _by_real_path(changes: Iterable[Change]) -> dict[Path, Change]:
    real: dict[Path, Change] = {}
    for change in changes:
        first = real.setdefault(Path(os.path.realpath(change.path)), change)
        if first.after != change.after:
            raise WriteError(
                f"{first.path} and {change.path} are one file, and need different edits;"
                " no file was changed"
            )
    return real


def _stage(path: Path, data: bytes, cleanup: ExitStack) -> Path:
    status = path.stat()
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".torchmp-lint-")
    cleanup.callback(Path(name).unlink, missing_ok=True)
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(descriptor)
    if hasattr(os, "chown"):
        # Only root may keep another user's ownership, but a member may keep the group.
        for owner in (-1, status.st_uid):
            with suppress(OSError):
                os.chown(name, owner, status.st_gid)
    shutil.copymode(path, name)
    return Path(name)


def _undo(replaced: list[_Staged], cleanup: ExitStack) -> None:
    lost = []
    for file in replaced:
        try:
            os.replace(file.old, file.path)
        except OSError:
            lost.append(f"{file.path} (its old text is in {file.old})")
    if lost:
        cleanup.pop_all()
        raise WriteError(f"a write failed, and these could not be put back: {', '.join(lost)}")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise WriteError(f"cannot write {path}: {reason}; no file was changed") from error


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Ctrl-C takes effect once the files agree with each other again."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            endings = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
            before = signal.pthread_sigmask(signal.SIG_BLOCK, endings)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield
