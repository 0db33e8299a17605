"""Imports the modules in its arguments once, then runs each script named on stdin in a fork."""

import gc
import importlib
import os
import sys
import types

for module in sys.argv[1:]:
    importlib.import_module(module)
gc.freeze()  # Otherwise each script spends most of its time collecting them at exit.

for line in sys.stdin:
    if pid := os.fork():
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
        continue
    script = line.rstrip("\n")
    os.setsid()
    os.chdir(os.path.dirname(script))
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(os.open(f"../{name}", os.O_RDWR | os.O_APPEND), descriptor)
    sys.argv[:], sys.path[0] = [script], os.getcwd()
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = script
    with open(script) as source:
        code = compile(source.read(), script, "exec")
    exec(code, vars(main))
    break
