"""The entry point of the `torchmp-lint` command."""

from .frontends.command import main

__all__ = ["main"]
