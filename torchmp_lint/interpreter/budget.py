"""Bounds the work on one program, or on the top level of one module.

A step is a statement, a value or an event.
"""

from __future__ import annotations

from dataclasses import dataclass

SUMMARISE_AFTER = 8_000
"""From then on, a call is followed only if it may launch, synchronise or share."""
WORKER_ALLOWANCE = 1_500
"""Each worker has this many steps in which all its calls are followed, however late it starts."""
ALTERNATIVES_ALLOWANCE = 80_000
"""Up to this many steps of arms that launch do not bring that time nearer for the other arms."""
LARGE_PACKAGE_SHARE = 32
"""Calls into a large package are followed in full for this many times fewer steps."""
LARGE_LAUNCHES_UNTIL = 4_000
"""From then on, the worker of a `Process` in a large package is left to that package's programs."""
STEPS = 200_000
"""From then on, no call is followed, and the program is cut short."""
FIX_STEPS = 2 * STEPS
"""A fix answers for all programs that run its code. It is withheld if they take more together."""


@dataclass(slots=True)
class Budget:
    start: int
    """The clock's reading at which no step had been spent. Each import moves it on."""
    is_for_import: bool = False
    cut_at: int | None = None
    """When it first kept a call from being followed."""
    in_alternatives: int = 0
    """The steps spent in arms that launch, and that the present path does not take."""
    defers_launches: bool = False
    """Whether any launch in a large package counts as too late for now."""
