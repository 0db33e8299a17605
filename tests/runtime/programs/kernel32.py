"""LockFileEx and UnlockFileEx on top of Linux's locks. It checks our calls, not Windows."""

import ctypes
import struct
import sys
import threading
import types

from torchmp_runtime._range_locks import DescriptionHandle

last = threading.local()


class Kernel:
    """Serves one file handle."""

    def __init__(self, name, use_last_error):
        self.held = set()

    def decode(self, handle, reserved, low, high, overlapped):
        assert reserved.value == 0
        _, _, offset_low, offset_high, _ = struct.unpack("PPIIP", bytes(overlapped.contents))
        start = offset_high << 32 | offset_low
        file = DescriptionHandle.__new__(DescriptionHandle)
        file.descriptor = handle.value
        return file, range(start, start + (high.value << 32 | low.value))

    def LockFileEx(self, handle, flags, *rest):
        file, span = self.decode(handle, *rest)
        assert flags.value & 1, "a blocking call would not hear Ctrl-C"
        # Windows neither merges nor upgrades the ranges of one handle.
        assert not any(span.start < held.stop and held.start < span.stop for held in self.held)
        if not file.try_lock(span, bool(flags.value & 2)):
            last.error = 33
            return 0
        self.held.add(span)
        return 1

    def UnlockFileEx(self, handle, *rest):
        file, span = self.decode(handle, *rest)
        if span not in self.held:
            last.error = 158
            return 0
        self.held.remove(span)
        file.unlock(span)
        return 1


def install():
    ctypes.WinDLL, ctypes.WinError, ctypes.get_last_error = Kernel, OSError, lambda: last.error
    sys.modules["msvcrt"] = types.SimpleNamespace(get_osfhandle=lambda descriptor: descriptor)
