"""Usage: probe.py CALL WHEN WORKERS [MODULE=START_METHOD ...]"""

import importlib
import os
import sys

import launches
import witness

witness.runs_main = True

if __name__ == "__main__":
    call, when, workers, *defaults = sys.argv[1:]
    os.environ.setdefault("PROBE", str(os.getpid()))
    witness.parent = os.getpid()
    for module, method in (each.split("=") for each in defaults):
        importlib.import_module(module).set_start_method(method)
    launches.BY_CALL[call](call, when, witness.Witness(), int(workers))
