"""Finds the programs of a workspace, checks them, and fixes them."""

from .checking import check
from .fixing import fix

__all__ = ["check", "fix"]
