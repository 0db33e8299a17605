"""Byte-range locks on an open file, for each platform.

Handles exclude one another, also within a process, and the system drops a dead process's locks.
A handle never locks a byte twice. Unlocking a range that it does not hold does nothing.
"""

import contextlib
import ctypes
import os
import struct
import sys
import threading
import time
from typing import Any, ClassVar

if sys.platform != "win32":
    import fcntl

_OPEN_FLAGS = os.O_RDWR | getattr(os, "O_NOFOLLOW", 0)


class Handle:
    SPLITS_RANGES = False  # Whether a part of a locked range can be unlocked.

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, _OPEN_FLAGS)

    def try_lock(self, span: range, exclusive: bool) -> bool:
        raise NotImplementedError

    def unlock(self, span: range) -> None:
        raise NotImplementedError

    def lock(self, span: range, exclusive: bool, deadline: float | None = None) -> bool:
        """Wait for `span`; False once `time.monotonic()` has passed `deadline`."""
        pause = 0.00005
        while not self.try_lock(span, exclusive):
            if deadline is not None and time.monotonic() >= deadline:
                return False
            time.sleep(pause)
            pause = min(2 * pause, 0.002)
        return True

    def close(self) -> None:
        os.close(self.descriptor)

    @classmethod
    def after_fork(cls) -> None:
        """Called in a forked child before it closes the handles that it inherited."""


class DescriptionHandle(Handle):
    """Linux: a lock belongs to the open file description."""

    SPLITS_RANGES = True
    _FLOCK = struct.Struct("hhqqi4x")
    _SETLK, _SETLKW = 37, 38  # F_OFD_*; a Python built against an old libc lacks the names.

    def _set(self, command: int, kind: int, span: range) -> None:
        request = self._FLOCK.pack(kind, os.SEEK_SET, span.start, span.stop - span.start, 0)
        fcntl.fcntl(self.descriptor, command, request)

    def try_lock(self, span: range, exclusive: bool) -> bool:
        try:
            self._set(self._SETLK, fcntl.F_WRLCK if exclusive else fcntl.F_RDLCK, span)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def lock(self, span: range, exclusive: bool, deadline: float | None = None) -> bool:
        if deadline is not None:
            return super().lock(span, exclusive, deadline)
        self._set(self._SETLKW, fcntl.F_WRLCK if exclusive else fcntl.F_RDLCK, span)
        return True

    def unlock(self, span: range) -> None:
        self._set(self._SETLK, fcntl.F_UNLCK, span)


class LockfHandle(Handle):
    """macOS: a lock belongs to the process, and closing any descriptor of the file drops them all.

    So a file's handles use one descriptor and settle among themselves here. They poll, because
    the kernel would take two waiting threads for a deadlock.
    """

    _mutex: ClassVar = threading.RLock()
    _files: ClassVar[dict[str, list["LockfHandle"]]] = {}

    def __init__(self, path: str) -> None:
        self._path = path
        self._held: dict[range, bool] = {}
        with self._mutex:
            siblings = self._files.get(path)
            self.descriptor = siblings[0].descriptor if siblings else os.open(path, _OPEN_FLAGS)
            self._files.setdefault(path, []).append(self)

    def _overlapping(self, span: range) -> list[tuple[range, bool]]:
        return [
            (other, exclusive)
            for handle in self._files[self._path]
            for other, exclusive in handle._held.items()
            if other.start < span.stop and span.start < other.stop
        ]

    def try_lock(self, span: range, exclusive: bool) -> bool:
        with self._mutex:
            if any(exclusive or theirs for _, theirs in self._overlapping(span)):
                return False
            mode = (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB
            self._held[span] = exclusive  # First, so that Ctrl-C leaves no lock unrecorded.
            try:
                fcntl.lockf(self.descriptor, mode, span.stop - span.start, span.start)
            except (BlockingIOError, PermissionError):
                del self._held[span]
                return False
            return True

    def unlock(self, span: range) -> None:
        self._unlock(span)
        with contextlib.suppress(RuntimeError):
            self._mutex.release()  # On Python 3.14, Ctrl-C can end a `with` without its exit.

    def _unlock(self, span: range) -> None:
        with self._mutex:
            self._held.pop(span, None)
            start = span.start
            still_read = sorted((other.start, other.stop) for other, _ in self._overlapping(span))
            for stop, resume in [*still_read, (span.stop, span.stop)]:
                if start < stop:
                    fcntl.lockf(self.descriptor, fcntl.LOCK_UN, stop - start, start)
                start = max(start, resume)

    def close(self) -> None:
        with self._mutex:
            for span in list(self._held):
                self._unlock(span)
            self._files[self._path].remove(self)
            if not self._files[self._path]:
                del self._files[self._path]
                super().close()

    @classmethod
    def after_fork(cls) -> None:
        cls._mutex = threading.RLock()


class _Overlapped(ctypes.Structure):
    _fields_ = (
        ("internal", ctypes.c_void_p * 2),
        ("offset", ctypes.c_uint32 * 2),
        ("event", ctypes.c_void_p),
    )


class WindowsHandle(Handle):
    """Windows: a lock belongs to the file handle. It polls, so that Ctrl-C still works."""

    _FAIL_IMMEDIATELY, _EXCLUSIVE = 1, 2
    _LOCK_VIOLATION, _NOT_LOCKED = 33, 158

    def __init__(self, path: str) -> None:
        import msvcrt

        super().__init__(path)
        self._windows: Any = ctypes
        self._kernel = self._windows.WinDLL("kernel32", use_last_error=True)
        self._handle = ctypes.c_void_p(vars(msvcrt)["get_osfhandle"](self.descriptor))

    def _call(self, function: Any, flags: list[int], span: range, expected_error: int) -> bool:
        where = _Overlapped(offset=divmod(span.start, 1 << 32)[::-1])
        high, low = divmod(span.stop - span.start, 1 << 32)
        words = map(ctypes.c_uint32, [*flags, 0, low, high])
        if function(self._handle, *words, ctypes.pointer(where)):
            return True
        if (error := self._windows.get_last_error()) != expected_error:
            raise self._windows.WinError(error)
        return False

    def try_lock(self, span: range, exclusive: bool) -> bool:
        flags = self._FAIL_IMMEDIATELY | (self._EXCLUSIVE if exclusive else 0)
        return self._call(self._kernel.LockFileEx, [flags], span, self._LOCK_VIOLATION)

    def unlock(self, span: range) -> None:
        self._call(self._kernel.UnlockFileEx, [], span, self._NOT_LOCKED)


_BY_PLATFORM: dict[str, type[Handle]] = {"linux": DescriptionHandle, "win32": WindowsHandle}
Native = _BY_PLATFORM.get(sys.platform, LockfHandle)
