"""Reads a notebook's code cells, and splices text into them without saving the JSON anew."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .errors import UnreadableError
from .text import Splice, spliced

_BOM = "\ufeff"
_FILLER = re.compile(r"[\s,:]*")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_CHARACTER = re.compile(r"(?i:\\ud[89ab]..\\ud[c-f]..)|\\u....|\\.|.")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Notebook:
    def __init__(self, path: Path, data: bytes) -> None:
        self._path = path
        self._data = data
        self.cells = dict(self._python_cells(self._parse()))
        """The text of each Python cell, by its 1-based number among all cells."""

    def _parse(self) -> object:
        try:
            text = self._data.decode("utf-8-sig")
            # Editors create a notebook as an empty file.
            return json.loads(text) if text.strip() else {"cells": []}
        except UnicodeDecodeError:
            raise self._broken("it is not UTF-8") from None
        except json.JSONDecodeError as error:
            raise self._broken(f"its JSON breaks at line {error.lineno} ({error.msg})") from None
        except (RecursionError, ValueError):
            raise self._broken("its JSON is past what Python can load") from None

    def _broken(self, why: str) -> UnreadableError:
        return UnreadableError.at(self._path, f"it is not a valid notebook: {why}")

    def _python_cells(self, notebook: object) -> Iterator[tuple[int, str]]:
        cells = _lookup(notebook, "cells")
        if not isinstance(cells, list):
            old = _lookup(notebook, "worksheets") is not None
            raise self._broken("it predates format 4" if old else "it has no list of cells")
        if not _is_python(
            _lookup(notebook, "metadata", "kernelspec", "language")
            or _lookup(notebook, "metadata", "language_info", "name")
        ):
            return
        for number, cell in enumerate(cells, 1):
            if not isinstance(cell, dict):
                raise self._broken(f"cell {number} is not an object")
            language = _lookup(cell, "metadata", "vscode", "languageId")
            if cell.get("cell_type") != "code" or not _is_python(language):
                continue
            source = cell.get("source") or ""
            if isinstance(source, list) and all(isinstance(line, str) for line in source):
                source = "".join(source)
            if not isinstance(source, str):
                raise self._broken(f"the source of cell {number} is not text")
            if source:
                # JSON can spell half a character, which no parser accepts.
                yield number, _SURROGATE.sub("\ufffd", source)

    def spliced(self, changes: Mapping[int, Sequence[Splice]]) -> bytes:
        text = self._data.decode()
        top = _members(text, text.index("{", text.startswith(_BOM)))
        cells = list(_values(text, top["cells"][0]))
        escape = self._data.removeprefix(_BOM.encode()).isascii()
        raw: list[Splice] = []
        for number in sorted(changes):
            start, end = _members(text, cells[number - 1][0])["source"]
            raw += _stored(text, start, end, changes[number], escape)
        return spliced(text, raw).encode()


def _lookup(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_python(language: object) -> bool:
    return not language or "python" in str(language).lower()


def _values(text: str, opening: int) -> Iterator[tuple[int, int]]:
    """The spans of what a valid JSON array or object holds, keys included."""
    decoder, at = json.JSONDecoder(), opening + 1
    while (filler := _FILLER.match(text, at)) and text[filler.end()] not in "]}":
        at = decoder.raw_decode(text, filler.end())[1]
        yield filler.end(), at


def _members(text: str, opening: int) -> dict[str, tuple[int, int]]:
    spans = _values(text, opening)
    return {json.loads(text[start:end]): next(spans) for start, end in spans}


def _stored(
    text: str, start: int, end: int, changes: Sequence[Splice], escape: bool
) -> Iterator[Splice]:
    """Restate changes to a cell as changes to its `source`, a JSON string or list of lines."""
    strings = list(_STRING.finditer(text, start, end))
    offsets = [c.start() for s in strings for c in _CHARACTER.finditer(text, *s.span(1))]
    offsets.append(strings[-1].end(1))
    if len(strings) > 1:
        between = text[strings[0].end(1) : strings[1].start(1)]
    elif text[start] == "[":
        between = f'",{text[start + 1 : strings[0].start()]}"'
    else:
        between = ""
    for change in changes:
        lines = re.split(r"(?<=\n)", change.content)
        content = between.join(json.dumps(line, ensure_ascii=escape)[1:-1] for line in lines)
        yield Splice(offsets[change.start], offsets[change.end], content)
