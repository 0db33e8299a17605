"""How an observer tells the watcher what it sees: through files in the folder that holds it."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Frames = tuple[tuple[str, int, str], ...]

_PACKAGE = os.path.dirname(__file__)
EVENTS, ANSWERS, BOARD = "events", "answers", "board"

# The board is a few floats that all the processes share. These are their places.
LAST_STEP, HELD_UNTIL, COLLECTIVES_WANTED = range(3)
BOARD_SIZE = 3 * 8


def path(name: str) -> str:
    return os.path.join(os.path.dirname(_PACKAGE), name)


def record(kind: str, *details: object) -> None:
    append(EVENTS, (kind, os.getpid(), time.monotonic(), *details))


def append(name: str, value: object) -> None:
    # No descriptor is kept: the program might close it, and give its number to a file of its own.
    try:
        descriptor = os.open(path(name), os.O_WRONLY | os.O_APPEND)
    except FileNotFoundError:  # Its reader has gone.
        return
    try:
        os.write(descriptor, ascii(value).encode() + b"\n")
    finally:
        os.close(descriptor)


def open_board(file_name: str) -> memoryview[float]:
    import mmap

    with open(file_name, "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), BOARD_SIZE)).cast("d")


def frames() -> Frames:
    """The program's stack as (file, row, function), outermost first."""
    found = []
    frame: FrameType | None = _program_frame()
    while frame:
        found.append((frame.f_code.co_filename, frame.f_lineno or 1, frame.f_code.co_name))
        frame = frame.f_back
    return tuple(reversed(found))


def caller() -> tuple[str, str]:
    """The module and the function from which the program entered the observer."""
    frame = _program_frame()
    return frame.f_globals.get("__name__", ""), frame.f_code.co_name


def _program_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Every way into the observer has this: a fault is told to the watcher once, and gives None."""
    faults: list[str] = []

    def call(*arguments: object) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            if _is_from_signal_handler(error):
                raise
            if not faults:
                faults.append(f"{function.__name__}: {error!r}")
                try:  # noqa: SIM105 - contextlib may not be loaded
                    record("fault", faults[0])
                except OSError:
                    pass
            return None

    return call


def _is_from_signal_handler(error: Exception) -> bool:
    """The program's handler may run in any frame, and is known by being given that frame."""
    step = error.__traceback__
    while step and step.tb_next:
        interrupted, step = step.tb_frame, step.tb_next
        if not step.tb_frame.f_code.co_filename.startswith(_PACKAGE):
            for value in step.tb_frame.f_locals.values():
                if any(e is interrupted for e in (value if type(value) is tuple else (value,))):
                    return True
    return False
