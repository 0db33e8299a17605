"""Finds and repairs the faults of PyTorch with multiprocessing.

The names listed here are the public API. Every module is private.
"""

from ._version import __version__
from .api import check, fix
from .configuration import Options
from .errors import UsageError, WriteError
from .finding import Applicability, Edit, Excerpt, Finding, Fix, Location, Position, TraceStep
from .outcome import Change, InternalError
from .report import Report

__all__ = [
    "Applicability",
    "Change",
    "Edit",
    "Excerpt",
    "Finding",
    "Fix",
    "InternalError",
    "Location",
    "Options",
    "Position",
    "Report",
    "TraceStep",
    "UsageError",
    "WriteError",
    "__version__",
    "check",
    "fix",
]
