"""Finds the programs of a workspace, checks them, and fixes them."""

from .entry import check, fix

__all__ = ["check", "fix"]
