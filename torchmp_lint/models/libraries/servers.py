"""What gunicorn, uvicorn and Celery have in common: import strings, and workers that stay."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...index.services import UNMODELLED, App, Service
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...settings.launchers import Launcher
from ...syntax import nodes as ir
from ...timeline.events import Launch, Obstacle, PossibleLaunch, Seed
from ...timeline.facts import GlobalGenerator
from ...timeline.frames import Frame, Site
from ...timeline.values import Flag, Kind, Scope, Value, options
from ..processes import launching
from ..processes.arguments import Arguments
from ..registry import server


def imported(m: Machine, text: object) -> Value:
    """What `package.module:name` or `package.module:factory()` stands for."""
    if not isinstance(text, str) or not text[:1].isidentifier():
        return m.unknown()
    module, _, expression = text.partition(":")
    return _evaluated(m, _script_named(m, module) or m.import_module(module), expression)


def loaded(m: Machine, app: App | None) -> Value:
    """The app, or its module if it has no name."""
    return m.unknown() if app is None else _evaluated(m, module_in(m, app.path), app.name)


def module_in(m: Machine, path: Path) -> Value:
    """Import it by name, which runs its packages first."""
    for folder in reversed(path.parents):
        if folder.is_relative_to(m.index.workspace.root) and m.index.resolver.is_package(
            str(folder)
        ):
            m.load(str(folder / "__init__.py"))
    return m.load(str(path))


def _evaluated(m: Machine, found: Value, expression: str) -> Value:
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


def by_default(m: Machine, value: Value | None) -> Any:
    """The constant that it is unless the user sets a flag or an environment variable."""
    found = set()
    for condition, option in options(value):
        flags = (each.subject for each in condition if isinstance(each.subject, Flag))
        if all(each.may_be_default(condition) for each in flags):
            found.add(m.presumed(option))
    return found.pop() if len(found) == 1 else None


def site_of(m: Machine, *names: str) -> Site:
    """Where the program's own file binds the first of these names that it has."""
    statements = m.entry.module.body.statements
    bindings: dict[str, ir.Stmt] = {}
    for each in statements:
        if isinstance(each, ir.Assign):
            bindings |= {name.id: each for name in each.targets if isinstance(name, ir.Name)}
        elif isinstance(each, ir.FunctionDef):
            bindings[each.code.name] = each
        elif isinstance(each, ir.ImportFrom):
            bindings |= {alias.asname or alias.name: each for alias in each.aliases}
    chosen = next(filter(None, map(bindings.get, names)), statements[0] if statements else None)
    frame = Frame(m.entry, m.here.frame.scope, None, statement=chosen)
    return Site(frame, chosen, chosen or m.here.node)


def start_workers(
    m: Machine,
    row: Launcher,
    site: Site,
    count: object,
    work: Callable[[], object],
    *,
    service: Service | None = None,
    method: Value | None = None,
) -> Launch:
    """`site` is the line that findings call the launch."""
    handle = m.new(Kind.PROCESS, row.call)
    handle.site = site
    count = int(count) if str(count).isdecimal() and isinstance(count, int | str) else None
    started = launching.launch(m, Arguments(row, Invocation(), {}), handle, count or None, method)
    if service is not None:
        started.site = site
        for command in service.commands[:1]:
            name = command.path.relative_to(m.index.workspace.root).as_posix()
            started.command = f"{name}:{command.row}"
    has_torch = m.imports.has_torch

    def body() -> None:
        if not has_torch:
            # A library that only the workers import is seeded in each of them.
            for generator in GlobalGenerator:
                m.emit(Seed(generator, is_constant=False), site)
        work()

    launching.run(m, launching.child(m, started, started, started.count), body)
    return started


@server(UNMODELLED)
def _list_only(m: Machine, service: Service) -> None:
    name = service.app.name if service.app else ""
    m.emit(PossibleLaunch(Obstacle.NO_MODEL), site_of(m, name, "app", "application"))
