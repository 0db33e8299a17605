"""Hydra's ways in: `@hydra.main`, `compose` and the `ConfigStore`."""

from __future__ import annotations

import os
from pathlib import Path, PurePath
from posixpath import join

from ...interpreter.heap import entries
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...source.commands import HYDRA_NAME
from ...timeline.facts import ProcessState, StoredConfiguration
from ...timeline.values import NONE, Const, Kind, Obj, Value, is_section, known
from ..registry import function, method
from ..tables.calls import Meaning
from . import command_lines
from .defaults_lists import Composer
from .interpolation import resolve
from .omegaconf import override
from .reading import places_of, portable


def _folder(m: Machine, given: Value | None) -> Value:
    """It is relative to the file that names it."""
    name = "." if given in (None, NONE) else known(given)
    if not isinstance(name, str | PurePath):
        return _folder_ending(m, _known_end(given))
    return Const(Path(os.path.normpath(m.here.frame.unit.path.parent / portable(name))))


def _known_end(path: Value | None) -> str | None:
    """The whole components that follow what is not known of a path, as in `ROOT / "conf"`."""
    end = ""
    while isinstance(path, Obj) and path.text:
        parts = list(path.text)
        while len(parts) > 1 and isinstance(known(parts[-1]), str | PurePath):
            end = f"{known(parts.pop())}{end}"
        path = parts[-1] if len(parts) == 1 else None
    return portable(end).partition("/")[2] or None


def _folder_ending(m: Machine, end: str | None) -> Value:
    """The one such folder beside the program or above it."""
    places = places_of(m, end) if end else []
    found = [each for each in places if m.index.workspace.disk.is_folder(str(each))]
    return Const(found[0]) if len(found) == 1 else m.data()


def _composed(
    m: Machine, folder: Value | None, name: Value | None, overrides: Value | None = None
) -> Value:
    place, primary = known(folder), known(name)
    if not isinstance(place, Path):
        return m.unknown()
    composer = Composer(m, place)
    if primary is None and place.suffix == ".yaml":
        composer, primary = Composer(m, place.parent, is_legacy=True), place.name
    if not isinstance(primary, str):
        return m.unknown()
    given = entries(m, overrides) if isinstance(overrides, Obj) else []
    values = []
    for text in (known(each) for _, each in given):
        if not isinstance(text, str):
            continue  # It comes from the user, as the command line does.
        group, _, option = text.lstrip("+").partition("=")
        if not composer.is_group(group):
            values.append(text)
        elif text.startswith("+"):
            return m.unknown()
        else:
            composer.choices[group, group.replace("/", ".")] = [option]
    if (whole := composer.compose(primary)) is None:
        return m.unknown()
    for text in values:
        override(m, whole, text)
    return resolve(m, whole)


@function(Meaning.HYDRA_MAIN)
def _main(m: Machine, call: Invocation) -> Value:
    decorator = m.new(Kind.HYDRA_MAIN, call.name)
    decorator.attrs["folder"] = m.data() if call.open else _folder(m, call.get(0, "config_path"))
    decorator.attrs["name"] = call.get(1, "config_name") or NONE
    return decorator


@method(Kind.HYDRA_MAIN, "__call__")
def _decorate_or_run(m: Machine, main: Obj, call: Invocation) -> Value:
    task, given = main.attrs.get("__wrapped__"), call.get(0, "cfg_passthrough")
    if task is not None:
        return m.call(task, given or _for_main(m, main.attrs["folder"], main.attrs["name"]))
    decorated = m.new(Kind.HYDRA_MAIN, main.maker)
    decorated.attrs.update({**main.attrs, "__wrapped__": given or m.unknown()})
    return decorated


def _for_main(m: Machine, folder: Value, name: Value) -> Value:
    """If the decorator names no file that is there, a command of the project may."""
    written = map(Const, command_lines.given_to(m, [HYDRA_NAME]))
    composed = (_composed(m, folder, each) for each in (name, *written))
    return next(filter(is_section, composed), None) or m.unknown()


@function(Meaning.HYDRA_INITIALIZE)
def _initialize(m: Machine, call: Invocation) -> Value:
    m.configure(ProcessState.HYDRA_FOLDER, _folder(m, call.get(0, "config_path", "config_dir")))
    return m.data()


@function(Meaning.HYDRA_COMPOSE)
def _compose(m: Machine, call: Invocation) -> Value:
    folder = m.setting(ProcessState.HYDRA_FOLDER)
    return _composed(m, folder, call.get(0, "config_name"), call.get(1, "overrides"))


@function(Meaning.HYDRA_STORE)
def _config_store(m: Machine, call: Invocation) -> Value:
    return m.new(Kind.HYDRA_STORE, call.name)


@method(Kind.HYDRA_STORE, "store")
def _store(m: Machine, store: Obj, call: Invocation) -> None:
    name, group = known(call.get(0, "name")), known(call.get(2, "group"))
    stored = m.data()
    stored.attrs["node"] = call.get(1, "node") or m.unknown()
    if isinstance(known(package := call.get(3, "package")), str):
        stored.attrs["package"] = package or NONE
    m.configure(StoredConfiguration(join(str(group or ""), str(name))), stored)
