"""Saves each rank's latest collectives, which torch's flight recorder keeps with their stacks."""

from __future__ import annotations

import _thread
import marshal
import os
import sys
import time

from . import journal
from .hooks import precede
from .journal import COLLECTIVES_WANTED, guarded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_POLL = 0.2
# Saving waits this many times as long as it took, unless the watcher asks.
_REST = 200


class _Rank:
    """Has a thread, because a rank that waits in a collective runs no Python in its own.

    The process group has threads already, so this one makes no fork less safe.
    """

    def __init__(self, world: Any, group: Any) -> None:
        native = sys.modules["torch._C._distributed_c10d"]
        names = ("_dump_fr_trace", "_dump_nccl_trace")
        self._dumps = [getattr(native, name) for name in names if hasattr(native, name)]
        if not self._dumps:
            raise RuntimeError("this torch has no flight recorder, so collectives are not seen")
        self._world, self._since = world, time.time_ns()
        self._name = f"{os.getpid()}.{self._since}.collectives"
        self._board = journal.open_board(journal.path(journal.BOARD))
        self._saved: object = None
        self._asked = self._rested = 0.0
        self._members: dict[str, list[int]] = {}
        self._active = True
        job = _store(world, group), group.rank(), group.size()
        journal.record("joined", self._name, *job, journal.frames())
        _thread.start_new_thread(guarded(self._poll), ())

    def _poll(self) -> None:
        before = None
        while self._active:
            time.sleep(_POLL)
            with _reading:
                if not self._active:
                    return
                status, asked = self._status(), self._board[COLLECTIVES_WANTED]
                stalled = status == before and time.monotonic() >= self._rested
                if status != self._saved and (stalled or asked != self._asked):
                    self._save(left=False)
                before, self._asked = status, asked

    def leave(self) -> None:
        with _reading:
            self._active = False
            self._save(left=sys.exc_info()[0] is None and not hasattr(sys, "last_value"))

    def _read(self, entries: bool) -> list[Any]:
        loads = sys.modules["pickle"].loads  # torch has imported it.
        dumps = (_without_imports(dump) if entries else dump for dump in self._dumps)
        return [loads(dump(entries, entries, False)) for dump in dumps]

    def _status(self) -> object:
        return [trace.get("pg_status") for trace in self._read(entries=False)]

    def _save(self, left: bool) -> None:
        """`left` says that the rank is done with its group, and not because of an exception."""
        began, self._saved = time.thread_time(), self._status()
        for group, name in list(self._world.pg_names.items()):
            self._members[str(name)] = sorted(self._world.pg_group_ranks.get(group, ()))
        stacks: dict[journal.Frames, journal.Frames] = {}
        rows = []
        for trace in self._read(entries=True):
            for entry in trace.get("entries", ()):
                if not entry["is_p2p"] and entry["time_created_ns"] >= self._since:
                    frames = tuple((f["filename"], f["line"], f["name"]) for f in entry["frames"])
                    what = entry["profiling_name"], entry["input_sizes"], entry["retired"]
                    where = entry["process_group"][0], entry["collective_seq_id"]
                    rows.append((*where, *what, stacks.setdefault(frames, frames[::-1])))
        with open(journal.path(self._name + ".new"), "wb") as file:
            marshal.dump((left, self._members, rows), file, 4)
        os.replace(file.name, journal.path(self._name))
        self._rested = time.monotonic() + _REST * (time.thread_time() - began)


def _without_imports(dump: Callable[..., bytes]) -> Callable[..., bytes]:
    """To name frames, torch looks for `torch._inductor`, and its `__getattr__` would import that.

    This takes seconds, and breaks the program if it is importing the same modules.
    """
    names, thread = vars(sys.modules["torch"]), _thread.get_ident()
    original = names["__getattr__"]

    def refusing(name: str) -> object:
        if _thread.get_ident() == thread:
            raise AttributeError(name)
        return original(name)

    def call(*arguments: object) -> bytes:
        names["__getattr__"] = refusing
        try:
            return dump(*arguments)
        finally:
            names["__getattr__"] = original

    return call


def _store(world: Any, group: Any) -> str:
    """The same for the ranks of one job."""
    store = world.pg_map[group][1]
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    return str(getattr(store, "port", None) or getattr(store, "path", ""))


_rank: _Rank | None = None
# Neither a fork nor the end of the interpreter may find the thread inside torch.
_reading = _thread.RLock()


def attach(c10d: Any, on_joining: Callable[[], None]) -> None:
    def changed(group: object) -> None:
        global _rank
        leave()
        if group is not None:
            _rank = _Rank(c10d._world, group)
            on_joining()

    precede(c10d, "_update_default_pg", changed)
    os.register_at_fork(
        before=_reading.acquire,
        after_in_parent=_reading.release,
        after_in_child=_reading._at_fork_reinit,  # type: ignore[attr-defined]
    )


def leave() -> None:
    global _rank
    rank, _rank = _rank, None
    if rank:
        rank.leave()


def after_fork() -> None:
    global _rank
    _rank = None
