"""The libraries' global generators. A copy of one would no longer follow `seed`."""

import importlib
import sys

from ._call import Call, Reduction

_GLOBALS = (("random", "_inst"), ("numpy.random.mtrand", "_rand"), ("torch", "default_generator"))
_KINDS = ("Random", "RandomState", "Generator")


def by_name(value: object) -> Reduction | None:
    """How the receiver finds its own, if this is one. `random.uniform` is a method of one."""
    for module, name in _GLOBALS if type(value).__name__ in _KINDS else ():
        if getattr(sys.modules.get(module), name, None) is value:
            return getattr, (Call(importlib.import_module, module), name)
    return None
