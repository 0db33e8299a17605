"""Finds what gunicorn, uvicorn and Celery are started from, and with which command."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ..settings.launchers import Launcher
from ..source.commands import Command
from .project import Index

_IMPORT_STRING = re.compile(r"([A-Za-z_][\w.-]*)(?::([A-Za-z_].*))?")
_VARIABLES = ("OMP_NUM_THREADS", "PYTORCH_NVML_BASED_CUDA_CHECK")
_VALUE = re.compile(r"(?:[=:]|value:)?(\d+|)")
_APP_VARIABLE = re.compile(
    r"\$[({]?\w*(?:APP|MODULE|[AW]SGI)(?:_?(?:MODULE|NAME))?[)}]?(?::(\w+))?"
)
UNMODELLED = "unmodelled"
"""Stands for a server that has workers and no row."""
_OTHER_SERVERS = {"uwsgi": "--processes", "hypercorn": "--workers", "granian": "--workers"}
_NAME_OTHER_THINGS = ("-c", "--config", "-k", "--worker-class", "-n", "--name", "--chdir")


class App(NamedTuple):
    path: Path
    name: str = ""
    """What follows the colon of an import string. Empty if it has to be looked for."""


class Service(NamedTuple):
    server: str
    """The package that runs it."""
    app: App | None
    commands: tuple[Command, ...] = ()
    config: Path | None = None
    environment: tuple[tuple[str, str], ...] = ()
    """The variables that matter, as deployment files set them."""


class Services:
    """Suspects count even if they are not `wanted`, since they name their modules in strings."""

    def __init__(self, index: Index, wanted: Set[Path]) -> None:
        self._index, self._wanted = index, wanted
        rows = [each for each in index.gate.launchers if each.starts_from]
        self._rows = {each.package: each for each in rows}
        self._names = {(each.package, each.name) for each in rows}

    def __iter__(self) -> Iterator[tuple[Path, Service]]:
        """Each with the file that its program is named after."""
        found = [*self._gunicorn(), *self._uvicorn()]
        served = {service.app.path for _, service in found if service.app}
        found += [*self._in_one_process(served), *self._celery(), *self._unmodelled()]
        return ((path, each._replace(environment=self._environment)) for path, each in found)

    def _gunicorn(self) -> Iterator[tuple[Path, Service]]:
        row = self._rows["gunicorn"]
        configs, used = self._starts(row), set()
        for command in self._web_commands("gunicorn") if configs or self._has_web_app else ():
            for shared in self._index.commands.deployed("GUNICORN_CMD_ARGS"):
                command = command.after(shared) if shared.path == command.path else command
            app, config = self._app_of(command), self._config_of(command)
            if entry := config or (app and app.path):
                used.add(config)
                yield entry, Service(row.package, app, (command,), config)
        for path in configs:
            if path not in used:
                yield path, Service(row.package, self._only_app(row), config=path)

    def _uvicorn(self) -> Iterator[tuple[Path, Service]]:
        commands = [*self._web_commands("uvicorn"), *self._fastapi()] if self._has_web_app else []
        for command in commands:
            has_workers = command.option("--workers") not in (None, "1")
            if (has_workers or "--reload" in command.words) and (app := self._app_of(command)):
                yield app.path, Service("uvicorn", app, (command,))

    def _fastapi(self) -> Iterator[Command]:
        """Its `run` and `dev` are uvicorn, which is given a file or finds the app itself."""
        for command in self._index.commands.deployed("fastapi"):
            if command.words[:1] in (("run",), ("dev",)):
                files = (each for each in command.words if each.endswith(".py"))
                apps = [f"{'.'.join(Path(each).with_suffix('').parts)}:app" for each in files]
                reload = ["--reload"] * (command.words[0] == "dev")
                yield replace(command, words=(*(apps or ["$APP:app"]), *reload, *command.words[1:]))

    def _unmodelled(self) -> Iterator[tuple[Path, Service]]:
        if not self._has_web_app:
            return
        deployed = self._index.commands.deployed
        commands = [
            e for name, count in _OTHER_SERVERS.items() for e in deployed(name) if e.option(count)
        ]
        if commands or self._index.commands.mentions("[uwsgi]"):
            named = filter(None, map(self._app_of, commands))
            if app := next(named, None) or self._only_app(self._rows["gunicorn"]):
                yield app.path, Service(UNMODELLED, app)

    def _in_one_process(self, served: Set[Path]) -> Iterator[tuple[Path, Service]]:
        """Apps whose own code launches. Their start-up and their handlers are one program."""
        launching = {each.path for each in self._index.launch_callers.found}
        near = self._index.graph.reaching(launching) & self._wanted if self._has_web_app else set()
        for path in self._matching(near - served, self._rows["gunicorn"].makes_app):
            yield path, Service("uvicorn", App(path))

    def _celery(self) -> Iterator[tuple[Path, Service]]:
        row = self._rows["celery"]
        if not (modules := self._starts(row)):
            return
        found = _workers(self._index.commands.deployed("celery")) or [
            *_workers(self._index.commands.mentioned("celery")),
            *self._index.commands.called("worker_main"),
            *(each for each in self._index.commands.called("start") if "worker" in each.words),
        ]
        apps = {each: self._celery_app(each) for each in found}
        for path in modules:
            # A repository may hold several projects, each with its own workers.
            nearness = {each: _shared(path, app.path) if app else 0 for each, app in apps.items()}
            own = [each for each in found if nearness[each] in (0, max(nearness.values()))]
            app = next(filter(None, map(apps.get, own)), None) or self._only_app(row)
            yield path, Service(row.package, app, tuple(own))

    @cached_property
    def _environment(self) -> tuple[tuple[str, str], ...]:
        found = []
        for name in _VARIABLES:
            settings = ("".join(each.words[:2]) for each in self._index.commands.deployed(name))
            # Of several, one that makes a fork safe may be the server's.
            values = (match[1] for each in settings if (match := _VALUE.match(each)))
            found += [(name, value) for value in sorted(values, key="1".__ne__)[:1]]
        return tuple(found)

    @cached_property
    def _has_web_app(self) -> bool:
        words = self._rows["gunicorn"].apps
        codes = (self._index.modules.outline(path).code for path in self._index.suspects)
        return any(word in code for code in codes for word in words)

    def _web_commands(self, program: str) -> list[Command]:
        def serving(commands: list[Command]) -> list[Command]:
            return [
                each for each in commands if self._app_of(each) or each.option("-c", "--config")
            ]

        found = serving(self._index.commands.deployed(program))
        return found or serving(self._index.commands.mentioned(program))

    def _starts(self, row: Launcher) -> list[Path]:
        index = self._index
        showing = {
            path
            for path in index.suspects
            for name in index.library_calls(path)
            if (row.package, name) in self._names
        }
        near = showing | (index.graph.reaching(showing) & self._wanted)
        return self._matching(near, row.starts_from)

    def _only_app(self, row: Launcher) -> App | None:
        found = self._matching(self._index.workspace.files, row.makes_app)
        return App(found[0]) if len(found) == 1 else None

    def _matching(self, paths: Iterable[Path], pattern: str) -> list[Path]:
        outline = self._index.modules.outline
        return sorted(path for path in paths if outline(path).matches(pattern))

    def _app_of(self, command: Command) -> App | None:
        for before, word in pairwise(("", *command.words)):
            match = _IMPORT_STRING.fullmatch(word)
            # Without a colon it could be any word of a sentence.
            if not match or not (match[2] or "wsgi" in word) or before in _NAME_OTHER_THINGS:
                continue
            if path := self._module(command, match[1]):
                return App(path, match[2] or "application")
        variable = next(filter(None, map(_APP_VARIABLE.fullmatch, command.words)), None)
        only = variable and self._only_app(self._rows["gunicorn"])
        return App(only.path, variable[1] or "") if variable and only else None

    def _config_of(self, command: Command) -> Path | None:
        named = command.option("-c", "--config")
        if named is None:
            app = self._app_of(command)
            folders = (command.path.parent, *(app.path.parents if app else ()))
            found = (folder / "gunicorn.conf.py" for folder in folders)
            return next((path for path in found if path in self._index.workspace.files), None)
        if named.startswith("python:"):
            return self._module(command, named.removeprefix("python:"))
        # An image has the project in another place, so the front of the path may differ.
        parts = Path(named.removeprefix("file:")).parts
        tails = (self._nearest(command, parts[start:]) for start in range(len(parts)))
        return next(filter(None, tails), None)

    def _celery_app(self, command: Command) -> App | None:
        module = (command.option("-A", "--app") or "").partition(":")[0]
        # It may be a package with a `celery.py`, or end in the app's own name.
        for name in (f"{module}.celery", module, module.rpartition(".")[0]) if module else ():
            if name and (path := self._module(command, name)):
                return App(path)
        return None

    def _module(self, command: Command, name: str) -> Path | None:
        *package, last = name.split(".")
        return self._nearest(command, (*package, f"{last}.py"), (*package, last, "__init__.py"))

    def _nearest(self, command: Command, *endings: tuple[str, ...]) -> Path | None:
        """The one file with such an ending that is nearest to where the command runs."""
        here = command.path.parent / (command.option("--chdir", "--app-dir") or "").lstrip("/")
        ranked = sorted(
            (-_shared(here / "_", path), len(path.parts), path)
            for path in self._index.workspace.files
            if any(path.parts[-len(ending) :] == ending for ending in endings)
        )
        is_clear = len(ranked) == 1 or (len(ranked) > 1 and ranked[0][:2] != ranked[1][:2])
        return ranked[0][2] if is_clear else None


def _workers(commands: list[Command]) -> list[Command]:
    """Less `celery beat`, and sentences that speak of a "celery worker"."""
    return [
        each
        for each in commands
        if {"worker", "multi"} & {*each.words}
        and any(word.startswith("-") for word in each.words[:2])
    ]


def _shared(one: Path, other: Path) -> int:
    """How many folders hold both."""
    return len(set(one.parents) & set(other.parents))
