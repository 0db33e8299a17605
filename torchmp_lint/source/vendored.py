"""The runtime that came with this linter, and the copies of one that projects keep."""

from __future__ import annotations

from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from ..settings.schema import RUNTIME
from .discovery import VENDOR_MARK
from .errors import UnreadableError
from .workspace import Workspace


def installed_runtime() -> Path:
    # Found, not imported: the runtime imports torch, which the linter may not have.
    spec = find_spec(RUNTIME)
    if spec is None or spec.origin is None:
        raise FileNotFoundError(f"this installation lacks {RUNTIME}")
    return Path(spec.origin).parent


@cache
def runtime_digest() -> str:
    """A copy's mark holds it, since the project's formatters may change the copy's own text."""
    modules = sorted(installed_runtime().glob("*.py"))
    return sha256("\0".join(each.read_text("utf-8") for each in modules).encode()).hexdigest()[:16]


def is_current(workspace: Workspace, copy: Path) -> bool:
    """Whether it was made from the runtime that this linter's fixes are proved against."""
    try:
        return runtime_digest().encode() in workspace.read(copy / VENDOR_MARK)
    except (UnreadableError, FileNotFoundError):
        return False
