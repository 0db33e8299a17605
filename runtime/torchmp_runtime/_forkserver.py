"""The private forkserver behind `fast=True`, and when it must not be used. Linux only."""

import contextlib
import functools
import multiprocessing
import os
import re
import socket
import sys
import sysconfig
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _cpython_private, _launch
from ._call import Call

_DESCRIPTORS_A_MESSAGE = 250  # The kernel's cap is 253.
_INHERITED_STATUS = re.compile(
    rb"^(?:Uid|Gid|Groups|SigIgn|CapEff|NoNewPrivs|Cpus_allowed):.*", re.MULTILINE
)

_PRELUDE = """\
import gc, os, sys
sys.path[:] = {path!r}
server = os.getpid()
os.register_at_fork(before=lambda: os.getpid() == server and gc.freeze())
"""


def _prelude() -> str:
    # Older servers preload without the parent's path. Freezing keeps a worker's collector from
    # touching, and so copying, the pages that it shares with the server.
    return _PRELUDE.format(path=[entry for entry in sys.path if isinstance(entry, str)])


def _preload() -> list[str]:
    # Never __main__, nor a package that vendors this one: one tensor operation at import would
    # poison every worker. An optimizer's first step imports torch._dynamo.
    package = __package__ or ""
    ours = [] if "." in package else [package]
    return ["torch", "torch._dynamo", *_standard_modules(), "cloudpickle", *ours]


def _standard_modules() -> list[str]:
    """Those that the parent imported, which each worker would otherwise import with the script."""
    library = sysconfig.get_path("stdlib")
    names = (sys.stdlib_module_names & sys.modules.keys()) - {"antigravity", "readline", "this"}
    files = {name: getattr(sys.modules[name], "__file__", None) or "" for name in names}
    return sorted(name for name, file in files.items() if file.startswith(library + os.sep))


def _surroundings() -> object:
    """What a worker takes from the server, though it should come from the parent."""
    streams: list[object] = []
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            file = os.fstat(descriptor)
            streams.append((descriptor, file.st_dev, file.st_ino))
    status = _INHERITED_STATUS.findall(Path("/proc/thread-self/status").read_bytes())
    return dict(os.environ), streams, status, os.sched_getscheduler(0), os.getpgrp()


def _limits() -> Call:
    """What a worker can set for itself, so that a change needs no new server."""
    import resource

    kinds = {value for name, value in vars(resource).items() if name.startswith("RLIMIT_")}
    umask = re.findall(rb"Umask:\s*(\d+)", Path("/proc/self/status").read_bytes())
    return Call(_set_limits, {kind: resource.getrlimit(kind) for kind in kinds}, os.nice(0), umask)


def _set_limits(limits: dict[int, tuple[int, int]], niceness: int, umask: list[bytes]) -> None:
    import resource

    for kind, limit in limits.items():
        if resource.getrlimit(kind) != limit:
            resource.setrlimit(kind, limit)
    with contextlib.suppress(PermissionError):  # The server was begun by a nicer thread.
        os.nice(niceness - os.nice(0))
    if umask:  # Linux tells it from 4.7 on.
        os.umask(int(umask[0], 8))


@contextlib.contextmanager
def _bundle(descriptors: list[int]) -> Iterator[int]:
    """A socket with all the descriptors queued on it, since a launch carries only about 250."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with ours, theirs:
        ours.setblocking(False)  # Nobody reads yet, so a full socket has to be an error.
        for at in range(0, len(descriptors), _DESCRIPTORS_A_MESSAGE):
            socket.send_fds(ours, [b"."], descriptors[at : at + _DESCRIPTORS_A_MESSAGE])
        ours.shutdown(socket.SHUT_WR)
        yield theirs.fileno()


@functools.cache
def _received() -> list[int]:
    descriptors: list[int] = []
    with socket.socket(fileno=_cpython_private.bundle_from_forkserver()) as bundle:
        while True:
            data, batch, flags, _ = socket.recv_fds(bundle, 1, _DESCRIPTORS_A_MESSAGE)
            if flags & socket.MSG_CTRUNC:
                raise OSError("too many open files for this worker's shared tensors (ulimit -n)")
            if not data:
                return descriptors
            descriptors += batch


@dataclass(frozen=True)
class _Bundled:
    index: int

    def detach(self) -> int:
        return _received()[self.index]


class _Servers:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._server: _cpython_private.ForkServer | None = None
        self._started_in: object = None
        self._last_seen: object = None
        self._retired: list[int] = []

    def current(self) -> _cpython_private.ForkServer | None:
        """A server that matches this process's surroundings, or None to spawn."""
        self._retired = [pid for pid in self._retired if not _reap(pid)]
        now = _surroundings()
        settled, self._last_seen = now == self._last_seen, now
        if self._server is not None and now != self._started_in:
            # A server costs more than a spawn, so wait until the change proves to be lasting.
            if not settled:
                return None
            if pid := self._server.retire():
                self._retired.append(pid)
            self._server = None
        if self._server is None:
            self._server = _cpython_private.ForkServer(_prelude(), _preload(), _bundle, _Bundled)
            self._started_in = now
        return self._server


def _reap(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] == pid
    except ChildProcessError:
        return True


@functools.cache
def _servers_of(pid: int) -> _Servers:
    """A forked child cannot use its parent's server."""
    return _Servers()


def start(process: Any) -> Any:
    """Start a worker from the server if that is sound, and spawn it otherwise."""
    servers, server = _servers_of(os.getpid()), None
    with servers.lock:
        if sys.platform == "linux":
            # This Python's forkserver differs from those we know, or there is no /proc.
            with contextlib.suppress(AttributeError, ImportError, NotImplementedError, OSError):
                server = servers.current()
        if server:
            ended, process._exit_pipe = multiprocessing.Pipe(duplex=False)
            with process._exit_pipe:
                popen = _launch.start(process, server.launch, _limits())
            del process._exit_pipe
            popen.follow(ended)
            return popen
    return _launch.start(process, _cpython_private.spawn_launcher())
