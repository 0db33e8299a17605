"""uvicorn, which spawns for several workers or for reloading, and else serves by itself."""

from __future__ import annotations

from ...index.services import Service
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.values import NONE, Const, Value, known
from ..processes.arguments import Arguments
from ..registry import function, server
from ..tables.calls import Meaning
from ..tables.library_launchers import UVICORN
from . import web_apps
from .servers import imported, loaded, site_of, start_workers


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


@server(UVICORN.package)
def _from_command(m: Machine, service: Service) -> None:
    if not service.commands:
        web_apps.serve(m, web_apps.app_in(m, loaded(m, service.app)))
        return
    [command] = service.commands

    def work() -> None:
        app = loaded(m, service.app)
        is_factory = "--factory" in command.words
        m.here.process.resolved = web_apps.serve(m, m.call(app) if is_factory else app)

    count = 1 if "--reload" in command.words else command.option("--workers")
    site = site_of(m, service.app.name if service.app else "")
    start_workers(m, UVICORN, site, count, work, service=service)
