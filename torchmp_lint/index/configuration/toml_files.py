"""TOML. The parser gives the values, and a pass over the lines their places."""

from __future__ import annotations

import re
from collections.abc import Hashable

from ...settings.pyproject import parse_toml
from ...source.errors import UnreadableError
from .tree import Builder, Keys, Node, Span

_PART = r"""[\w-]+|"[^"\n]*"|'[^'\n]*'"""
_KEY = rf"(?:{_PART})(?:[ \t]*\.[ \t]*(?:{_PART}))*"
# A string of several lines is matched only to be passed over.
_LINE = re.compile(
    rf"^[ \t]*(?:(\[\[?)[ \t]*({_KEY})[ \t]*\]|({_KEY})[ \t]*=[ \t]*"
    r"(?:(\"\"\"|''')(?s:.*?)\4|[^\n#]*))",
    re.MULTILINE,
)
_PLACE = re.compile(r" \(at line (\d+), column (\d+)\)$")


def parse(builder: Builder) -> Node:
    try:
        data = parse_toml(builder.text)
    except ValueError as error:
        place = _PLACE.search(str(error))
        reason = f"it is not valid TOML: {_PLACE.sub('', str(error))}"
        row, column = map(int, place.groups()) if place else (1, 1)
        raise UnreadableError.at(builder.path, reason, row, column) from None
    return builder.from_data(data, _spans(builder.text))


def _spans(text: str) -> dict[Keys, Span]:
    spans: dict[Keys, Span] = {}
    last_of_array: dict[Keys, int] = {}
    table: Keys = ()
    for line in _LINE.finditer(text):
        if line[3]:
            spans.setdefault((*table, *_parts(line[3])), (line.start(3), line.end()))
            continue
        *outer, name = _parts(line[2])
        table = ()
        for part in outer:
            table += (part,)
            table += (last_of_array[table],) if table in last_of_array else ()
        table += (name,)
        if line[1] == "[[":
            last_of_array[table] = last_of_array.get(table, -1) + 1
            table += (last_of_array[table],)
        spans.setdefault(table, (line.start(1), line.end()))
    return spans


def _parts(key: str) -> list[Hashable]:
    return [part.strip("\"'") for part in re.findall(_PART, key)]
