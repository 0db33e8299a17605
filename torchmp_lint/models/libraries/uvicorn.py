"""`uvicorn.run`, which spawns for several workers or for reloading, and else serves by itself."""

from __future__ import annotations

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.values import NONE, Const, Value, known
from ..processes.arguments import Arguments
from ..registry import function
from ..tables.calls import Meaning
from . import web_apps
from .servers import imported, start_workers


@function(Meaning.UVICORN)
def _run(m: Machine, call: Invocation) -> None:
    given = Arguments.of(m, call.name, call)
    named = given.get("app") or m.unknown()

    def serve() -> bool:
        app: Value = imported(m, known(named)) if isinstance(known(named), str) else named
        return web_apps.serve(m, m.call(app) if known(given.get("factory")) else app)

    def work() -> None:
        m.here.process.resolved = serve()

    reloads = m.presumed(given.get("reload")) is True
    workers = given.get("workers") or NONE
    is_single = workers == NONE or m.presumed(workers) == 1
    # Only an app that is given by name can be started in other processes.
    if isinstance(known(named), str) and (reloads or not is_single):
        start_workers(m, given.launcher, m.site, m.presumed(Const(1) if reloads else workers), work)
    else:
        serve()
