"""Turns Python text into the small language of `nodes`. Nothing else touches libcst."""

from .errors import LateParseError, ParseError
from .parsing import is_surely_valid, lower

__all__ = ["LateParseError", "ParseError", "is_surely_valid", "lower"]
