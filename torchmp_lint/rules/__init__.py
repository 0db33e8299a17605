"""One file for each rule. A rule asks a Timeline a question, and never sees syntax."""

from __future__ import annotations

import importlib
import pkgutil

from .catalogue import REGISTERED, Rule

__all__ = ["RULES", "Rule"]

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

RULES: dict[str, Rule] = dict(sorted(REGISTERED.items()))
