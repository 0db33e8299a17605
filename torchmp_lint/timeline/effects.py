"""The one classification of what code can do. Summaries and fixes both judge by it."""

from __future__ import annotations

from enum import Flag, auto


class Effect(Flag):
    """Code with none of these only computes."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and each call asks.

    NONE = 0
    LAUNCH = auto()
    """Starts a process."""
    SYNCHRONISE = auto()
    """Waits for, signals or sends to another process or thread, or makes a means of doing so."""
    COLLECTIVE = auto()
    """Keeps the ranks of a job in step. Which ranks get there matters, so nothing stands in."""
    SHARE = auto()
    """Moves a storage into or out of shared memory, or touches one that is in it."""
    READ_TENSORS = auto()
    WRITE_TENSORS = auto()
    """Changes or copies a model that is the process's own."""
    AUTOGRAD = auto()
    DEVICE = auto()
    """Uses CUDA or the thread pool, neither of which survives a fork."""
    DRAW = auto()
    SEED = auto()
    VARY = auto()
    """Gets a value that differs from one run or process to the next."""
    READ_FILE = auto()
    WRITE_FILE = auto()
    PRINT = auto()
    """Recorded only at import, which a spawned worker repeats."""
    READ_GLOBAL = auto()
    WRITE_GLOBAL = auto()
    CONFIGURE = auto()
    """Changes or asks about the state of the interpreter or of a library."""
    UNKNOWN = auto()
    """Runs code that the analysis cannot see."""

    INTERPROCESS = LAUNCH | SYNCHRONISE | SHARE
