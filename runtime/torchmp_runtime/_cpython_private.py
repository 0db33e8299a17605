"""Every use of CPython's private multiprocessing API.

The stock launchers offer no hooks. Instead of patching them for everybody, or copying code that
differs in every release, this runs their own code against a few replaced global names.
"""

import contextlib
import ctypes
import functools
import multiprocessing
import os
import secrets
import sys
import types
from collections.abc import Callable, Iterator
from concurrent.futures import process as _executor
from importlib import import_module
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from typing import Any

from ._call import Call, Reduction


def _module(name: str) -> Any:
    return import_module(f"multiprocessing.{name}")


_context, _reduction, _spawn, _util = map(_module, ("context", "reduction", "spawn", "util"))


def _rebound(function: Any, **names: Any) -> Any:
    """A copy of `function` that sees `names` in place of its module's globals."""
    missing = names.keys() - set(function.__code__.co_names)
    if missing:
        raise NotImplementedError(f"{function.__qualname__} no longer uses {sorted(missing)}")
    scope = {**function.__globals__, **names}
    copy = types.FunctionType(
        function.__code__, scope, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _variant(module: Any, **names: Any) -> Any:
    return types.SimpleNamespace(**{**vars(module), **names})


def _preparation(name: str) -> dict[str, Any]:
    vars(sys.modules["__main__"]).setdefault("__spec__", None)  # IPython's `%reset` deletes it.
    # Asking for the default start method would fix it; the worker imports __main__ by itself.
    data = _rebound(_spawn.get_preparation_data, get_start_method=lambda **_: None)(name)
    omitted = ("init_main_from_name", "init_main_from_path")
    return {key: value for key, value in data.items() if key not in omitted}


_SPAWN = _variant(_spawn, get_preparation_data=_preparation)


class Payload:
    """Stands in for a process at launch, so that `pack` decides how it is pickled."""

    def __init__(self, process: BaseProcess, pack: Callable[[], Reduction]) -> None:
        self._name = process.name
        self._pack = pack

    def __reduce__(self) -> Reduction:
        return self._pack()


def spawn_launcher() -> Callable[[Payload], Any]:
    """A Popen class that starts a fresh interpreter."""
    if sys.platform == "win32":
        stock, method = _module("popen_spawn_win32").Popen, "__init__"
    else:
        stock, method = _module("popen_spawn_posix").Popen, "_launch"
    return type("Popen", (stock,), {method: _rebound(getattr(stock, method), spawn=_SPAWN)})


@functools.cache
def _temporary_folder(pid: int) -> int:
    return os.open(_util.get_temp_dir(), os.O_RDONLY)


class _Followed:
    """A forkserver's Popen that also hears from the worker, which can outlive the server."""

    sentinel: int
    returncode: int | None

    def follow(self, ended: Any) -> None:
        self._from_server, self._from_worker, self.sentinel = self.sentinel, ended, ended.fileno()

    def poll(self, flag: int = 1) -> int | None:
        timeout = 0 if flag == os.WNOHANG else None
        if self.returncode is None and connection.wait([self._from_server], timeout):
            try:
                self.returncode = _module("forkserver").read_signed(self._from_server)
            except (OSError, EOFError):
                if self.returncode is None and self._from_worker.poll(timeout):
                    self.returncode = 255  # Unless the worker lived to tell.
                    with contextlib.suppress(EOFError):
                        self.returncode = self._from_worker.recv()
        return self.returncode


class ForkServer:
    """A forkserver of our own, which runs the code `prelude` first.

    `launch` hands a worker the one descriptor that `bundle` makes of all that it needs.
    """

    def __init__(
        self,
        prelude: str,
        preload: list[str],
        bundle: Callable[[list[int]], contextlib.AbstractContextManager[int]],
        unbundle: Callable[[int], Any],
    ) -> None:
        stock_server, stock = _module("forkserver").ForkServer, _module("popen_forkserver").Popen

        def execute(program: Any, args: list[str], descriptors: list[int]) -> Any:
            at = args.index("-c") + 1
            args[at] = prelude + args[at]
            return _util.spawnv_passfds(program, args, descriptors)

        def connect(descriptors: list[int]) -> Any:
            with bundle(descriptors) as one:
                return self._server.connect_to_new_process([one])

        def address(family: str) -> str:
            # A socket's path may have 107 bytes, which a long TMPDIR uses up.
            return f"/proc/self/fd/{_temporary_folder(os.getpid())}/{secrets.token_hex(8)}"

        start = _rebound(
            stock_server.ensure_running,
            spawn=_SPAWN,
            util=_variant(_util, spawnv_passfds=execute),
            connection=types.SimpleNamespace(arbitrary_address=address),
        )
        self._server = type("ForkServer", (stock_server,), {"ensure_running": start})()
        self._server.set_forkserver_preload(preload)
        if not {"_forkserver_alive_fd", "_forkserver_pid"} <= vars(self._server).keys():
            raise NotImplementedError("ForkServer keeps its process elsewhere")
        module = _variant(_module("forkserver"), connect_to_new_process=connect)
        methods = {
            "_launch": _rebound(stock._launch, spawn=_SPAWN, forkserver=module),
            "DupFd": staticmethod(unbundle),
        }
        self.launch: Callable[[Payload], Any] = type("Popen", (_Followed, stock), methods)

    def retire(self) -> int | None:
        """Let the server end with its last worker, and return its process id."""
        pid: int | None = self._server._forkserver_pid
        if pid is not None:
            os.close(self._server._forkserver_alive_fd)
        return pid


def bundle_from_forkserver() -> int:
    """In a worker, the descriptor that `ForkServer.launch` handed over."""
    return int(_module("forkserver").get_inherited_fds()[0])


class LaunchedProcess(multiprocessing.Process):
    """A process that `_make_popen` starts, and that leaves its default start method alone."""

    _exit_pipe: Any = None

    def _make_popen(self) -> Any:
        raise NotImplementedError

    def _bootstrap(self, *args: Any, **kwargs: Any) -> int:
        code: int = super()._bootstrap(*args, **kwargs)  # type: ignore[misc]
        if self._exit_pipe:
            with contextlib.suppress(OSError):
                self._exit_pipe.send(code & 0xFF)
        return code

    @staticmethod
    def _Popen(process_obj: Any) -> Any:
        # The names that fork's pools and executors give.
        target = call_of(process_obj)[0]
        if target is _module("pool").worker or target is _executor._process_worker:
            process_obj.name = f"Fork{process_obj.name}"
        return process_obj._make_popen()

    @staticmethod
    def _after_fork() -> None:
        # As under fork, manager proxies take a reference of their own here.
        _util._run_after_forkers()


def call_of(process: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The target, args and kwargs of a process that has not started."""
    if isinstance(process._args, tuple) and isinstance(process._kwargs, dict):
        return process._target, process._args, process._kwargs
    return None, (), {}  # A subclass with its own run() uses these names for something else.


def task_in(message: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]] | None:
    """The function, args and kwargs of an executor's or a Pool's task; None for other messages."""
    if isinstance(message, _executor._CallItem):
        return message.fn, tuple(message.args), dict(message.kwargs)
    match message:
        case (int(), int(), function, tuple(args), dict(kwargs)) if callable(function):
            if function in (_module("pool").mapstar, _module("pool").starmapstar):
                return args[0][0], (), {"chunk": args[0][1]}
            return function, args, kwargs
    return None


def writer_of(queue: Any) -> Any:
    """The connection that a queue writes to."""
    return queue._writer


def reducers() -> dict[type, Callable[[Any], Any]]:
    """What multiprocessing, torch and the user have registered for pickling between processes."""
    return dict(_reduction.ForkingPickler._extra_reducers)


def belongs_to_fork(semaphore: Any) -> bool:
    """Whether a lock was made by a fork context, which leaves it no name to be found by."""
    return sys.platform != "win32" and semaphore._semlock.name is None


def is_shared_ctype(value: Any) -> bool:
    """Whether this is a RawValue or a RawArray."""
    is_ctype = issubclass(type(value), ctypes.Array | ctypes.Structure | ctypes._SimpleCData)
    return is_ctype and isinstance(vars(value).get("_wrapper"), _module("heap").BufferWrapper)


@contextlib.contextmanager
def as_if_launching() -> Iterator[list[Any]]:
    """Let locks and queues be pickled outside a launch; yields the descriptors put on offer."""
    offered: list[Any] = []

    def offer(descriptor: int) -> Any:
        offered.append(_module("resource_sharer").DupFd(descriptor))
        return offered[-1]

    previous = _context.get_spawning_popen()
    if sys.platform != "win32":
        launcher = types.SimpleNamespace(duplicate_for_child=offer, DupFd=lambda handle: handle)
        _context.set_spawning_popen(launcher)
    try:
        yield offered
    finally:
        _context.set_spawning_popen(previous)


def finalize(owner: object, callback: Callable[[], object], priority: int) -> None:
    """Call back when `owner` is collected or the process ends, as a forked worker too.

    At exit, a negative priority runs after the children are joined and any other before.
    """
    _util.Finalize(owner, callback, exitpriority=priority)


def register_serializer(key: Any, listener: Any, client: Any) -> None:
    """Make `key` a valid `serializer=` for managers."""
    _module("managers").listener_client[key] = (listener, client)


def wrap_executor_tasks(process: BaseProcess, wrap: Callable[[Any], Call]) -> None:
    """If this is an executor's worker, send its tasks through `wrap`.

    An executor takes its task queue from no context, but starts a worker before using it.
    """
    queue_type = getattr(_executor, "_SafeQueue", None)
    for queue in call_of(process)[1]:
        if type(queue) is queue_type and "put" not in vars(queue):
            queue.put = _task_putter(queue, wrap)


def _task_putter(queue: Any, wrap: Callable[[Any], Call]) -> Callable[..., None]:
    class Task(_executor._CallItem):  # The queue reports errors only for this type.
        def __reduce__(self) -> Reduction:
            return wrap(_executor._CallItem(**vars(self))).__reduce__()

    def put(item: Any, *args: Any, **kwargs: Any) -> None:
        type(queue).put(queue, item and Task(**vars(item)), *args, **kwargs)

    return put
