"""JSON. The standard library gives the values, and a pass over the tokens their places."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable
from itertools import islice

from .tree import MAX_DEPTH, MAX_VALUES, Builder, Keys, Node, Span

_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")\s*:|"(?:[^"\\]|\\.)*"|[\[\]{}]|[^\s,\[\]{}]+')


def parse(builder: Builder) -> Node:
    try:
        data = json.loads(builder.text)
    except json.JSONDecodeError as error:
        raise builder.error(f"it is not valid JSON: {error.msg}", error.pos) from None
    except ValueError:
        raise builder.error("it holds a number that is too long") from None
    return builder.from_data(data, _spans(builder.text))


def _spans(text: str) -> dict[Keys, Span]:
    """For valid JSON, as far as the limits go."""
    spans: dict[Keys, Span] = {}
    keys: list[Hashable] = []
    key_start = None
    for token in islice(_TOKEN.finditer(text), 3 * MAX_VALUES):
        if token[1]:
            keys[-1], key_start = json.loads(token[1]), token.start()
        elif token[0] in "]}":
            keys.pop()
        elif len(keys) > MAX_DEPTH:
            break
        else:
            if keys and isinstance(keys[-1], int):
                keys[-1] += 1
            spans[tuple(keys)] = (key_start or token.start(), token.end())
            key_start = None
            if token[0] in "[{":
                keys.append(-1)
    return spans
