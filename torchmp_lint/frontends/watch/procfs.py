"""What Linux tells of a process from outside. A process may vanish at any moment."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Thread:
    state: str
    """R if it runs or is ready to, D if it waits for a disk, S if it sleeps."""
    cpu_seconds: float
    sleeps: int
    """How often it has given up the CPU of its own accord."""


@dataclass(frozen=True)
class Sample:
    parent: int
    born: int
    """With the pid, this names one process for good."""
    cpu_seconds: float
    zombie_status: int | None
    """The exit status, if it has ended and its parent has not asked. Negative for a signal."""


def _read(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return os.fsdecode(file.readall())
    except OSError:
        return ""


def _stat(pid: int, name: str = "stat") -> list[str]:
    return _read(pid, name).rpartition(")")[2].split()


def _cpu_seconds(stat: list[str]) -> float:
    return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")


def _field(text: str, name: str) -> str:
    return text.partition(f"\n{name}:")[2].partition("\n")[0].strip()


def _thread_ids(pid: int) -> list[int]:
    with suppress(OSError):
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    return []


def sample(pid: int) -> Sample | None:
    if not (stat := _stat(pid)):
        return None
    status = None
    if stat[0] in "ZX" and int(stat[17]) <= 1:
        status = -(int(stat[49]) & 0x7F) or int(stat[49]) >> 8
    return Sample(int(stat[1]), int(stat[19]), _cpu_seconds(stat), status)


def children(pid: int) -> list[int]:
    listed = (_read(pid, f"task/{thread}/children") for thread in _thread_ids(pid))
    return [int(child) for text in listed for child in text.split()]


def threads(pid: int) -> dict[int, Thread]:
    found = {}
    for thread in _thread_ids(pid):
        if stat := _stat(pid, f"task/{thread}/stat"):
            sleeps = _field(_read(pid, f"task/{thread}/status"), "voluntary_ctxt_switches")
            found[thread] = Thread(stat[0], _cpu_seconds(stat), int(sleeps or 0))
    return found


def bytes_moved(pid: int) -> list[str]:
    """How much the main thread has read and written."""
    return _read(pid, f"task/{pid}/io").split()[:4]


def command(pid: int) -> list[str]:
    return _read(pid, "cmdline").split("\0")[:-1]


def is_running(pid: int) -> bool:
    return _stat(pid)[:1] == ["R"]


def descriptor_target(pid: int, descriptor: int) -> str:
    return os.path.realpath(f"/proc/{pid}/fd/{descriptor}")


def waits_for_a_signal(pid: int) -> bool:
    return any(call in _read(pid, "wchan") for call in ("pause", "sigsuspend"))


def awaited_child(pid: int) -> int | None:
    """The first argument of the `waitpid` that the main thread is in, if it is in one."""
    call = _read(pid, "syscall").split()
    return int(call[1], 16) if call[3:] and _read(pid, "wchan") == "do_wait" else None


def sleeps_in(pid: int, library: str) -> bool:
    """Whether the main thread is in a system call that the library's own code made."""
    call = _read(pid, "syscall").split()
    if not call[3:]:
        return False
    for line in _read(pid, "maps").splitlines():
        if library in line:
            start, end = (int(bound, 16) for bound in line.partition(" ")[0].split("-"))
            if start <= int(call[-1], 16) < end:
                return True
    return False
