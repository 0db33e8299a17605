"""Catches a step on shared parameters while another process steps them or runs them forward.

Now and then a process is held for a moment at the start of such a step. Any other that reaches the
same memory meanwhile says so. No lock, queue or barrier can have ordered the two, so the observer
need not know how the program synchronises.
"""

from __future__ import annotations

import fcntl
import os
import sys
import time

from . import journal
from .hooks import Tripwire
from .journal import ANSWERS, HELD_UNTIL, LAST_STEP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, TextIO

    _Place = tuple[str, str, int]

_HOLD = 0.04
# The gap between holds doubles up to this, at which they take 1% of the time.
_LONGEST_GAP = 100 * _HOLD
# The first hold of a job is longer, so that a short run or a slow peer is caught too.
_FIRST_HOLDS = 12
_LOCKING_CALLS = {"acquire", "flock", "lockf", "reading", "writing"}


class _Steps:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._board = journal.open_board(journal.path(journal.BOARD))
        self.reset()

    def reset(self) -> None:
        self._gap = _HOLD / 4
        self._exempt_until: dict[int, float] = {}
        self._has_stepped = False
        self._caught: set[journal.Frames] = set()
        self._hold_answered = 0.0
        self._answered: set[int] = set()
        self._mappings: list[list[str]] = []

    def stepping(self, optimizer: Any) -> None:
        now = self._board[LAST_STEP] = time.monotonic()
        since_hold = now - self._board[HELD_UNTIL]
        if 0 <= since_hold < self._gap and self._has_stepped:
            return
        if now < self._exempt_until.get(id(optimizer), 0) and since_hold >= 0:
            return
        shared = _shared(_stepped(optimizer))
        if shared and not self._has_stepped:
            self._has_stepped = True
            journal.record("used", "shared-step", journal.frames())
            self.watch_forwards()
        is_exempt = not shared or _may_lock(optimizer, "step") or journal.frames() in self._caught
        if is_exempt:
            self._exempt_until[id(optimizer)] = now + 1
        if is_exempt or since_hold < 0 or not self._hold(shared):
            self._answer("steps", optimizer, shared)

    def watch_forwards(self, module: object = True) -> bool:
        """Only a process that has shared parameters pays for this."""
        # `Module.__call__` reads this attribute first. A forward hook would alter tracebacks.
        if module is not None and hasattr(self._torch.nn.Module, "_compiled_call_impl"):
            Tripwire.lay(self._torch.nn.Module, "_compiled_call_impl", self._calling)
        return module is not None

    def _calling(self, module: Any) -> None:
        if _is_compiling() or time.monotonic() >= self._board[HELD_UNTIL]:
            return
        if journal.caller()[1] == "_wrapped_call_impl":
            self._answer("reads", module, module._parameters.values())

    def _hold(self, parameters: list[Any]) -> bool:
        """False if another process is being held."""
        with open(journal.path(ANSWERS), "r+") as answers:
            answers.seek(0, os.SEEK_END)  # What is written from now on happens during this step.
            try:
                fcntl.flock(answers, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            pauses = 1 if self._board[HELD_UNTIL] else _FIRST_HOLDS
            # The time is only a limit, in case this process is killed here.
            self._board[HELD_UNTIL] = time.monotonic() + 5
            try:
                self._listen(answers, _places(parameters, _shared_mappings()), pauses)
            finally:
                self._board[HELD_UNTIL] = time.monotonic()
                answers.truncate(0)
                fcntl.flock(answers, fcntl.LOCK_UN)
        self._gap = min(2 * self._gap, _LONGEST_GAP)
        return True

    def _listen(self, answers: TextIO, places: set[_Place], pauses: int) -> None:
        text = ""
        for _ in range(pauses):
            time.sleep(_HOLD)
            *lines, text = (text + answers.read()).split("\n")
            for line in lines:
                if line.startswith("['answer', "):  # The first may lack its beginning.
                    _, other, verb, theirs, frames = sys.modules["ast"].literal_eval(line)
                    if other != os.getpid() and places.intersection(theirs):
                        self._caught.add(journal.frames())
                        journal.record("overlap", journal.frames(), other, verb, frames)
                        return

    def _answer(self, verb: str, owner: object, parameters: Iterable[Any]) -> None:
        if self._hold_answered != self._board[HELD_UNTIL]:
            self._hold_answered, self._answered = self._board[HELD_UNTIL], set()
        if id(owner) in self._answered:
            return
        shared = _shared(parameters)
        if shared and not _may_lock(owner, "step" if verb == "steps" else "forward"):
            if not self._answered:
                self._mappings = _shared_mappings()
            self._answered.add(id(owner))
            places = list(_places(shared, self._mappings))
            journal.append(ANSWERS, ["answer", os.getpid(), verb, places, journal.frames()])


def _places(tensors: list[Any], mappings: list[list[str]]) -> set[_Place]:
    """Where tensors begin, as every process names it: a device, an inode and an offset."""
    addresses = sorted((tensor.data_ptr() for tensor in tensors), reverse=True)
    places = set()
    for span, _, offset, device, inode in mappings:
        start, end = (int(bound, 16) for bound in span.split("-"))
        while addresses and addresses[-1] < end:
            address = addresses.pop()
            if address >= start:
                places.add((device, inode, address - start + int(offset, 16)))
    return places


def _shared_mappings() -> list[list[str]]:
    with open("/proc/self/maps", errors="replace") as maps:
        return [line.split()[:5] for line in maps if " rw-s " in line]


def _stepped(optimizer: Any) -> Iterable[Any]:
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    return (each for each in parameters if each.is_leaf and each.grad is not None)


def _shared(tensors: Iterable[Any]) -> list[Any]:
    plain = (each for each in tensors if type(each).__name__ in ("Parameter", "Tensor"))
    return [t for t in plain if t.device.type == "cpu" and not t.is_sparse and t.is_shared()]


def _may_lock(owner: object, method: str) -> bool:
    """Whether the method may take a lock itself, after the observer has seen it begin."""
    function, held = getattr(type(owner), method), list(vars(owner).values())
    while hasattr(function, "__code__"):
        names = function.__code__.co_names
        if _LOCKING_CALLS.intersection(names):
            return True
        held += [function.__globals__.get(name) for name in names]
        function = getattr(function, "__wrapped__", None)
    return any(hasattr(type(each), "__enter__") and hasattr(each, "acquire") for each in held)


def _is_compiling() -> bool:
    """True in the code that `torch.compile` traces, which must not hold the observer."""
    return bool(_compiler and _compiler.is_compiling())


_steps: _Steps | None = None
_compiler: Any = None


def attach(optimizers: Any) -> None:
    global _steps
    torch: Any = sys.modules["torch"]
    steps = _steps = _Steps(torch)
    stepping = journal.guarded(steps.stepping)

    def before_step(optimizer: object, *_: object) -> None:
        if not _is_compiling():
            stepping(optimizer)

    def unpickling(module: object) -> bool:
        return journal.caller()[0].startswith("multiprocessing.") and steps.watch_forwards(module)

    optimizers.register_optimizer_step_pre_hook(before_step)
    Tripwire.lay(torch.nn.Module, "share_memory", steps.watch_forwards)
    Tripwire.lay(torch.nn.Module, "__setstate__", unpickling)


def watch_compiler(compiler: Any) -> None:
    global _compiler
    _compiler = compiler if hasattr(compiler, "is_compiling") else None


def after_fork() -> None:
    if _steps:
        _steps.reset()
