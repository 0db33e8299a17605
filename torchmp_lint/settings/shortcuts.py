"""The work that a run leaves out. None of it could change a result, which tests check."""

from enum import Flag, auto


class Shortcut(Flag):
    NONE = 0
    GATE = auto()
    """A project with no launch word is not analysed."""
    LAZY_BODIES = auto()
    """A function's body is parsed when something first looks at it."""
    IDLE_SCRIPTS = auto()
    """A script is not run if nothing that it can reach names a launch."""
    MODULE_SUMMARIES = auto()
    """A module's top level is interpreted once, and not by each program that imports it."""
    ALL = GATE | LAZY_BODIES | IDLE_SCRIPTS | MODULE_SUMMARIES
