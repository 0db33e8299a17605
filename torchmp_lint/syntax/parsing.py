"""Parses a file: whole, or with its functions put off until they are needed."""

from __future__ import annotations

import keyword
import re
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from ..source.tokens import masked
from . import nodes as ir
from .errors import LateParseError, ParseError
from .limits import first_excess
from .outline import Outline
from .skeleton import Skeleton

if TYPE_CHECKING:
    import libcst

    from .statements import Lowering

_KEYWORD_AT_BRACKET = re.compile(rf"\b(?:{'|'.join(keyword.kwlist)})(?=\()")
_MARGIN = re.compile(r"\n[ \t]*")


def lower(code: str, outline: Outline | None = None, *, lazily: bool = False) -> ir.Module:
    """Parse and lower text whose lines all end in a line feed."""
    outline = outline or Outline(code)
    is_valid = lazily and "\f" not in code and "def" in code and outline.is_surely_valid
    if not is_valid and (excess := first_excess(outline.text)):
        raise ParseError(excess[1], excess[0])
    if is_valid and outline.functions:
        with suppress(ParseError):
            skeleton = Skeleton(outline)
            return _lowered(outline, skeleton, _parsed(skeleton.code))
    try:
        tree = _parsed(code)
    except ParseError:
        if "\t" not in code or not outline.is_surely_valid:
            _blame_open_bracket(outline)
            raise
        tree = _parsed(_without_tabs(code, outline))
    return _lowered(outline, Skeleton(outline, is_whole=True), tree)


def recalled(outline: Outline) -> ir.Module:
    """As `lower` does lazily, but by way of the outline's cache."""
    from .packing import pack, unpack

    made: list[ir.Module] = []

    def packed() -> str:
        made.append(lower(outline.code, outline, lazily=True))
        return pack(made[0])

    text, bodies = outline.recall("module", str, packed), _Bodies(outline)
    return made[0] if made else unpack(text, bodies.long_strings, bodies.resume)


class _Bodies:
    """Parses the functions of one file that have been postponed."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self.long_strings: list[tuple[int, int]] = []

    def lowering(self, skeleton: Skeleton) -> Lowering:
        # Importing libcst takes longer than a whole run over a project that starts no process.
        from .statements import Lowering

        return Lowering(self._outline.code, skeleton, self.long_strings, self.resume)

    @cached_property
    def _lowering(self) -> Lowering:
        return self.lowering(Skeleton(self._outline, is_whole=True))

    def resume(self, lowered: ir.FunctionDef) -> tuple[ir.Block, ir.Names]:
        function = self._outline.function_at(lowered.code.start)
        assert function is not None
        has_signature = lowered.code.signature is not None
        start = function.body if has_signature else lowered.code.end
        text = f"def _{'():' * has_signature}{self._outline.code[start : function.end]}\n"
        return self._lowering.resume(lowered, function, _function(text))


def _lowered(outline: Outline, skeleton: Skeleton, tree: libcst.Module) -> ir.Module:
    return _Bodies(outline).lowering(skeleton).module(tree, frozenset(outline.changing()))


def _blame_open_bracket(outline: Outline) -> None:
    """libcst fails only where the text stops making sense, which may be much further on."""
    error = outline.refusal()
    if isinstance(error, SyntaxError) and error.msg.endswith("was never closed"):
        offset = _offset(outline.code, error.lineno or 1, (error.offset or 1) - 1)
        raise ParseError(f"it is not valid Python 3: {error.msg}", offset) from None


def _without_tabs(code: str, outline: Outline) -> str:
    """Python allows some mixtures of tabs and spaces that libcst does not."""

    def expanded(margin: re.Match[str]) -> str:
        is_in_string = outline.text[margin.start()] != "\n"
        return margin[0] if is_in_string else margin[0].expandtabs()

    return _MARGIN.sub(expanded, code)


def _function(code: str) -> libcst.FunctionDef:
    import libcst

    with suppress(ParseError):
        match _parsed(code).body:
            case [libcst.FunctionDef() as function]:
                return function
    raise LateParseError


def _parsed(code: str) -> libcst.Module:
    import libcst

    try:
        return libcst.parse_module(code)
    except libcst.ParserSyntaxError as error:
        offset = _offset(code, error.raw_line, error.raw_column)
        raise ParseError("it is not valid Python 3", offset) from None
    except (SyntaxError, TypeError, libcst.CSTValidationError, libcst.CSTLogicError) as error:
        # It wants a space that Python does not, as in `assert(a if b else c)`.
        cuts = [each.end() for each in _KEYWORD_AT_BRACKET.finditer(masked(code))]
        if not cuts:
            raise ParseError(f"it is not valid Python 3: {error}", 0) from None
        return _parsed(" ".join(code[start:end] for start, end in pairwise((0, *cuts, None))))


def _offset(code: str, line: int, column: int) -> int:
    before = sum(len(text) + 1 for text in code.split("\n")[: max(line - 1, 0)])
    return max(min(before + column, len(code) - 1), 0)
