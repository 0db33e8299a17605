"""Starts the observer, then makes way for the `sitecustomize` that this one hides.

Any Python that the command starts reads this file, so its syntax is that of Python 2 as well.
"""

import os
import sys

try:  # noqa: SIM105 - contextlib is not loaded yet
    __import__("_torchmp_observer.startup")
except Exception:
    pass

sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
_kept_alive = sys.modules.pop("sitecustomize")
# If there is no other, `site` expects the ImportError.
__import__("sitecustomize")
