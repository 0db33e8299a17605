"""What gunicorn, uvicorn and Celery have in common: import strings, and workers that stay."""

from __future__ import annotations

from collections.abc import Callable

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...settings.launchers import Launcher
from ...timeline.events import Launch, Seed
from ...timeline.facts import GlobalGenerator
from ...timeline.frames import Site
from ...timeline.values import Kind, Scope, Value
from ..processes import launching
from ..processes.arguments import Arguments


def imported(m: Machine, text: object) -> Value:
    """What `package.module:name` or `package.module:factory()` stands for."""
    if not isinstance(text, str) or not text[:1].isidentifier():
        return m.unknown()
    module, _, expression = text.partition(":")
    found = _script_named(m, module) or m.import_module(module)
    path, is_call, _ = expression.partition("(")
    for name in filter(None, path.split(".")):
        found = m.attribute(found, name)
    return m.invoke(found, Invocation(open=True)) if is_call else found


def _script_named(m: Machine, module: str) -> Scope | None:
    """A script that names itself. Its own scope tells what the main guard has set."""
    found = m.index.resolver.resolve(module, m.entry.path, m.imports.roots)
    if found[-1:] != [str(m.entry.path)]:
        return None
    scopes = (frame.scope for frame in m.frames if frame.unit is m.entry and not frame.function)
    return next(scopes, None)


def start_workers(
    m: Machine,
    row: Launcher,
    site: Site,
    count: object,
    work: Callable[[], object],
    method: Value | None = None,
) -> Launch:
    """`site` is the line that findings call the launch."""
    handle = m.new(Kind.PROCESS, row.call)
    handle.site = site
    count = int(count) if str(count).isdecimal() and isinstance(count, int | str) else None
    started = launching.launch(m, Arguments(row, Invocation(), {}), handle, count or None, method)
    if m.here.frame.is_root:
        started.site = site
    has_torch = m.imports.has_torch

    def body() -> None:
        if not has_torch:
            # A library that only the workers import is seeded in each of them.
            for generator in GlobalGenerator:
                m.emit(Seed(generator, is_constant=False), site)
        work()

    launching.run(m, launching.child(m, started, started, started.count), body)
    return started
