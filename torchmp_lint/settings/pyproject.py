"""Reads TOML files, and finds the pyproject.toml whose settings govern a folder."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..diagnostics.errors import UsageError

_TABLE = "torchmp-lint"


@dataclass(frozen=True, eq=False)
class Config:
    path: Path
    table: Mapping[str, object]


class Configs:
    """Remembers each folder's answer, since every file of a run asks."""

    def __init__(self) -> None:
        self._nearest: dict[str, Config | None] = {}

    def nearest(self, folder: str) -> Config | None:
        unknown, found = [], None
        while folder not in self._nearest:
            unknown.append(folder)
            found = _config(os.path.join(folder, "pyproject.toml"))
            if found or folder == os.path.dirname(folder):
                break
            folder = os.path.dirname(folder)
        else:
            found = self._nearest[folder]
        self._nearest.update(dict.fromkeys(unknown, found))
        return found


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError if the text is not TOML."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    return tomllib.loads(text)


def _config(name: str) -> Config | None:
    if not os.path.isfile(name):
        return None
    path = Path(name)
    try:
        data = path.read_bytes()
        # Most of these files are none of our business, and then not worth a TOML parser.
        tools = parse_toml(data.decode("utf-8-sig")).get("tool") if b"torchmp" in data else None
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: cannot be read: {error}") from None
    if not isinstance(tools, dict):
        return None
    if _TABLE not in tools:
        if misspelt := [key for key in tools if key.startswith("torchmp")]:
            raise UsageError(
                f"{path}: unknown table [tool.{misspelt[0]}]; did you mean [tool.{_TABLE}]?"
            )
        return None
    if not isinstance(tools[_TABLE], dict):
        raise UsageError(f"{path}: tool.{_TABLE} must be a table")
    return Config(path, tools[_TABLE])
