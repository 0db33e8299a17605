"""A target that writes down how it got into its process."""

import inspect
import json
import multiprocessing
import os
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

parent = None
"""The probe sets this, so another process has it only by fork, or by running the probe too."""
runs_main = False


class Witness:
    __name__ = "witness"

    def __init__(self, pickler=None):
        self.pickler = pickler

    def __deepcopy__(self, memo):
        return self

    def __reduce__(self):
        files = " ".join(frame.filename for frame in inspect.stack(0))
        return Witness, (next((n for n in ("cloudpickle", "dill") if n in files), "pickle"),)

    def __call__(self, *args, **kwargs):
        seen = {
            "start": _start(),
            "pickler": self.pickler,
            "daemon": bool(multiprocessing.current_process().daemon),
        }
        draft = Path(f"{os.getpid()}.draft")
        draft.write_text(json.dumps(seen))
        draft.rename(draft.with_suffix(".seen"))


# As torch registers the reducers that share its tensors.
ForkingPickler.register(Witness, lambda _: (Witness, ("multiprocessing",)))


def _start():
    if os.getpid() == int(os.environ["PROBE"]):
        return "none"
    if parent is not None:
        return "rerun" if parent == os.getpid() else "fork"
    if not runs_main:
        return "fresh"
    return "spawn" if os.getppid() == int(os.environ["PROBE"]) else "forkserver"
