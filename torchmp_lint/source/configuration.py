"""Tells configuration files from code."""

from __future__ import annotations

import os

_SUFFIXES = (".yaml", ".yml", ".json", ".toml")


def is_configuration(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(_SUFFIXES)
