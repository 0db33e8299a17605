"""Turns Python text into the small language of `nodes`. Nothing else touches libcst."""

from __future__ import annotations

from .limits import first_excess
from .nodes import Module


class ParseError(Exception):
    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(reason)
        self.reason = reason
        self.offset = offset


def lower(code: str) -> Module:
    """Parse and lower text whose lines all end in a line feed."""
    if excess := first_excess(code):
        raise ParseError(excess[1], excess[0])
    # Importing libcst takes longer than a whole run over a project that starts no process.
    import libcst

    from .statements import Lowering

    try:
        tree = libcst.parse_module(code)
    except libcst.ParserSyntaxError as error:
        offset = _offset(code, error.raw_line, error.raw_column)
        raise ParseError("it is not valid Python 3", offset) from None
    except (SyntaxError, libcst.CSTValidationError, libcst.CSTLogicError) as error:
        raise ParseError(f"it is not valid Python 3: {error}", 0) from None
    return Lowering(code).module(tree)


def _offset(code: str, line: int, column: int) -> int:
    before = sum(len(text) + 1 for text in code.split("\n")[: max(line - 1, 0)])
    return max(min(before + column, len(code) - 1), 0)
