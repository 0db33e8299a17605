"""The one empty file that all of a user's processes lock bytes of.

Its name is random, so that another user cannot claim it first. Processes agree on it because each
holds a shared lock on its PRESENCE byte, goes on only if it is then the user's only such file,
and removes a file only while holding that byte exclusively.
"""

import contextlib
import os
import random
import stat
import sys
import tempfile
import time

from . import _range_locks
from ._range_locks import Handle

PRESENCE = range(1 << 62, (1 << 62) + 1)
_PREFIX = "torchmp-locks-"
_PATIENCE = 30.0


def directory() -> str:
    """Not from TMPDIR where that can be avoided: a worker may be given another one."""
    if sys.platform == "win32":
        return tempfile.gettempdir()
    return "/dev/shm" if os.access("/dev/shm", os.W_OK) else "/tmp"


def _is_ours(status: os.stat_result) -> bool:
    if sys.platform == "win32":  # The directory is the user's own.
        return True
    private = status.st_uid == os.geteuid() and not status.st_mode & 0o077
    return private and stat.S_ISREG(status.st_mode)


def _existing() -> list[str]:
    folder, paths = directory(), []
    for name in os.listdir(folder):
        if name.startswith(_PREFIX):
            path = os.path.join(folder, name)
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if _is_ours(os.lstat(path)):
                    paths.append(path)
    return paths


def join() -> Handle:
    """A new handle on the user's lock file, which is made if there is none."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        paths = _existing()
        if not paths:
            os.close(tempfile.mkstemp(prefix=_PREFIX, dir=directory())[0])
            continue
        if len(paths) > 1:
            remove_unused()
        elif handle := _enter(paths[0]):
            return handle
        time.sleep(random.SystemRandom().uniform(0, 0.005))  # Leaves the program's generator alone.
    raise RuntimeError(f"cannot settle on one {_PREFIX}* file in {directory()}")


def _enter(path: str) -> Handle | None:
    with contextlib.ExitStack() as cleanup:
        try:
            handle = _range_locks.Native(path)
        except (FileNotFoundError, PermissionError):  # It is being removed.
            return None
        cleanup.callback(handle.close)
        ours = _is_ours(os.fstat(handle.descriptor))
        if ours and handle.try_lock(PRESENCE, False) and _existing() == [path]:
            cleanup.pop_all()
            return handle
    return None


def was_removed(handle: Handle) -> bool:
    """Whether a cleaner took the file, so that newer processes would lock another."""
    return os.fstat(handle.descriptor).st_nlink == 0


def remove_unused() -> None:
    with contextlib.suppress(OSError):
        for path in _existing():
            with contextlib.suppress(OSError):
                _remove_if_unused(path)


def _remove_if_unused(path: str) -> None:
    if sys.platform == "win32":
        os.unlink(path)  # Windows refuses while anybody has it open.
        return
    with contextlib.closing(_range_locks.Native(path)) as handle:
        if handle.try_lock(PRESENCE, True):
            os.unlink(path)
