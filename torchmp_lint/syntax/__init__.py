"""Turns Python text into the small language of `nodes`. Nothing else touches libcst."""

from .errors import LateParseError, ParseError
from .parsing import lower

__all__ = ["LateParseError", "ParseError", "lower"]
