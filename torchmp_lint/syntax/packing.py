"""A lowered module as JSON, which is far quicker to read than its text is to parse.

It is one flat list, so that no tree is too deep for it: first a node's fields, then the number of
its class with their count. Unpacking makes only the classes listed here.
"""

from __future__ import annotations

import ast
import json
from functools import partial
from typing import Any

from msgspec import Struct

from . import nodes as ir

_COLLECTIONS: tuple[type, ...] = (list, tuple, set, frozenset)
_NODES = [
    each for each in vars(ir).values() if isinstance(each, type) and issubclass(each, ir.Node)
]
_STRUCTS: list[type[Struct]] = [ir.Alias, ir.Names, ir.Block, *_NODES]
_FIELDS: dict[type, list[str]] = {
    kind: [each for each in kind.__struct_fields__ if each not in ("block", "owner")]
    for kind in _STRUCTS
}
_CLASSES: tuple[type, ...] = (*_COLLECTIONS, ir.Signature, *_FIELDS)
_NUMBERS = {kind: number for number, kind in enumerate(_CLASSES)}
_SCALARS = (str, int, bool, float, type(None))


def pack(module: ir.Module) -> str:
    """Only before any postponed body has been parsed."""
    packed: list[Any] = []

    def add(value: Any) -> None:
        kind = type(value)
        if kind in _FIELDS:
            parts = [getattr(value, name) for name in _FIELDS[kind]]
        elif kind in _NUMBERS:
            parts = value
        else:
            packed.append(None if callable(value) else {"literal": _literal(value)})
            return
        for each in parts:
            packed.append(each) if type(each) in _SCALARS else add(each)
        packed.append((_NUMBERS[kind], len(parts)))

    for part in (module.body, module.names, module.changing, module.strings_seen):
        add(part)
    return json.dumps(packed, separators=(",", ":"), ensure_ascii=False)


def _literal(value: object) -> str:
    return {"Ellipsis": "...", "infj": "1e999j"}.get(repr(value), repr(value))


def unpack(text: str, strings_seen: list[tuple[int, int]], resume: ir.Resume) -> ir.Module:
    stack: list[Any] = []
    for each in json.loads(text, object_hook=lambda found: ast.literal_eval(found["literal"])):
        if type(each) is not list:
            stack.append(each)
            continue
        kind, first = _CLASSES[each[0]], len(stack) - each[1]
        made = kind(stack[first:]) if kind in _COLLECTIONS else kind(*stack[first:])
        stack[first:] = (made,)
        if kind is ir.FunctionDef and made.code.contents is None:
            made.code.contents = partial(resume, made)
    body, names, changing, spans = stack
    strings_seen += spans
    return ir.Module(body, names, changing, strings_seen)
