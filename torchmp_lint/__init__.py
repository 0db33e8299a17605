"""Finds and repairs the faults of PyTorch with multiprocessing.

The names listed here are the public API. Every module is private.
"""

from .diagnostics.errors import UsageError, WorkerError, WriteError
from .diagnostics.finding import (
    Applicability,
    Edit,
    Evidence,
    Excerpt,
    Finding,
    Fix,
    Location,
    Position,
    Severity,
    TraceStep,
)
from .diagnostics.outcome import Change, InternalError, UnfollowedLaunch, UnreadFile
from .diagnostics.report import Report
from .diagnostics.version import __version__
from .frontends.api import check, fix
from .settings.validation import Options

__all__ = [
    "Applicability",
    "Change",
    "Edit",
    "Evidence",
    "Excerpt",
    "Finding",
    "Fix",
    "InternalError",
    "Location",
    "Options",
    "Position",
    "Report",
    "Severity",
    "TraceStep",
    "UnfollowedLaunch",
    "UnreadFile",
    "UsageError",
    "WorkerError",
    "WriteError",
    "__version__",
    "check",
    "fix",
]
