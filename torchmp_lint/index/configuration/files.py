"""The project's configuration files, each parsed once."""

from __future__ import annotations

import importlib
import json
import os
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import cast

from ...source.configuration import is_configuration
from ...source.errors import UnreadableError
from ...source.text import normalised
from ...source.workspace import Workspace
from .tree import MAX_DEPTH, Builder, Document

MAX_SIZE = 2**20


class Format(Enum):
    """Each names its parser's module, which is imported only when it is needed."""

    YAML = "yaml_files"
    JSON = "json_files"
    TOML = "toml_files"


def may_be_read(workspace: Workspace, path: Path) -> bool:
    """Only the project's own files are, so that a result is the same on every machine."""
    if "\0" in str(path) or not is_configuration(path):
        return False
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(workspace.root))


def exists(workspace: Workspace, path: Path) -> bool:
    if path not in workspace.overlays and not os.path.isfile(path):
        # The attempt leaves a record that the file was missing, which the cache goes by.
        with suppress(UnreadableError):
            workspace.read(path)
        return False
    return True


def document(workspace: Workspace, path: Path, form: Format) -> Document:
    """Raises UnreadableError if the file is broken, or past a limit."""
    cache = cast(
        "dict[tuple[Path, bytes, Format], Document | UnreadableError]",
        workspace.cache.setdefault(Document, {}),
    )
    key = (path, workspace.read(path), form)
    if key not in cache:
        try:
            cache[key] = _parsed(*key)
        except UnreadableError as error:
            cache[key] = error
    if isinstance(found := cache[key], UnreadableError):
        raise found
    return found


def _parsed(path: Path, data: bytes, form: Format) -> Document:
    if len(data) > MAX_SIZE:
        raise UnreadableError.at(path, f"it is larger than the limit of {MAX_SIZE >> 20} MiB")
    # What is in a local code page is a comment or a name, and never a value that matters here.
    text = normalised(data.decode(json.detect_encoding(data), "replace"))
    parser = importlib.import_module(f".{form.value}", __package__)
    try:
        return Document(parser.parse(Builder(path, text)), text)
    except RecursionError:
        reason = f"it nests deeper than the limit of {MAX_DEPTH} levels"
        raise UnreadableError.at(path, reason) from None
