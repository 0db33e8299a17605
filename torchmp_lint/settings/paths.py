"""Paths as the user wrote them."""

from __future__ import annotations

import os
from pathlib import Path


def absolute(path: str | os.PathLike[str]) -> Path:
    """Links are kept, so that a file is reported under the name that it was given by."""
    return Path(os.path.abspath(path))
