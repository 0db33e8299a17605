"""Bounds the work on one program, or on the top level of one module."""

from __future__ import annotations

from dataclasses import dataclass

STEPS = 200_000
"""A step is a statement, a value or an event."""


@dataclass(slots=True)
class Budget:
    start: int
    """The clock's reading at which no step had been spent. Each import moves it on."""
    cut_at: int | None = None
    """When it first kept a call from being followed."""
