"""The entry point of the flake8 plugin."""

from .frontends.flake8 import Plugin

__all__ = ["Plugin"]
