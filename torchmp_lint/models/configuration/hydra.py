"""Hydra's ways in: `@hydra.main`, `compose` and the `ConfigStore`."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path, PurePath
from posixpath import join

from ...interpreter.branching import one_of
from ...interpreter.heap import contents
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.events import Setting
from ...timeline.facts import ProcessState, Reach, StoredConfiguration
from ...timeline.values import NONE, Const, Flag, Kind, Obj, Value, alternatives, known
from ..registry import function, method
from ..tables.calls import Meaning
from . import hydra_runs
from .reading import look_for, places_of, portable


def _written(given: Value | None) -> Value | None:
    """The one that the program spells out, where the environment or a caller may give another."""
    found = [each for each in alternatives(given) if known(each) is not None]
    return found[0] if len(found) == 1 else given


def _folder(m: Machine, given: Value | None, primary: object = None) -> Value:
    """It is relative to the file that names it."""
    name = "." if given in (None, NONE) else known(given)
    if not isinstance(name, str | PurePath):
        return _folder_ending(m, _known_end(given), primary)
    folder = os.path.normpath(m.here.frame.unit.path.parent / portable(name))
    if isinstance(given, Flag) and not m.index.workspace.disk.is_folder(folder):
        # It may start from the working folder.
        return _folder_ending(m, portable(name), primary)
    return Const(Path(folder))


def _known_end(path: Value | None) -> str | None:
    """The whole components that follow what is not known of a path, as in `ROOT / "conf"`."""
    end = ""
    while isinstance(path, Obj) and path.text:
        parts = list(path.text)
        while len(parts) > 1 and isinstance(known(parts[-1]), str | PurePath):
            end = f"{known(parts.pop())}{end}"
        path = parts[-1] if len(parts) == 1 else None
    return portable(end).partition("/")[2] or None


def _folder_ending(m: Machine, end: str | None, primary: object) -> Value:
    """The one such folder beside the program or above it, or the one that has the primary file."""
    places = places_of(m, end) if end else []
    found = [each for each in places if m.index.workspace.disk.is_folder(str(each))]
    if len(found) > 1 and isinstance(primary, str):
        found = [e for e in found if look_for(m, e / f"{primary.removesuffix('.yaml')}.yaml")]
    return Const(found[0]) if len(found) == 1 else m.data()


@function(Meaning.HYDRA_MAIN)
def _main(m: Machine, call: Invocation) -> Value:
    decorator = m.new(Kind.HYDRA_MAIN, call.name)
    path, name = _written(call.get(0, "config_path")), _written(call.get(1, "config_name"))
    decorator.attrs["folder"] = m.data() if call.open else _folder(m, path, known(name))
    decorator.attrs["name"] = name or NONE
    return decorator


@method(Kind.HYDRA_MAIN, "__call__")
def _decorate_or_run(m: Machine, main: Obj, call: Invocation) -> Value:
    task, given = main.attrs.get("__wrapped__"), call.get(0, "cfg_passthrough")
    if task is not None:
        m.emit(Setting(main.maker, Reach.LIBRARY))
        folder, name = main.attrs["folder"], main.attrs["name"]
        found = [given] if given else hydra_runs.of_main(m, folder, name)
        return one_of(m, [partial(m.call, task, each) for each in found])
    decorated = m.new(Kind.HYDRA_MAIN, main.maker)
    decorated.attrs.update({**main.attrs, "__wrapped__": given or m.unknown()})
    return decorated


@function(Meaning.HYDRA_INITIALIZE)
def _initialize(m: Machine, call: Invocation) -> Value:
    m.configure(ProcessState.HYDRA_FOLDER, _folder(m, call.get(0, "config_path", "config_dir")))
    return m.data()


@function(Meaning.HYDRA_COMPOSE)
def _compose(m: Machine, call: Invocation) -> Value:
    folder = m.setting(ProcessState.HYDRA_FOLDER)
    listed = contents(m, call.get(1, "overrides"))
    # Any other comes from the user, as the command line does.
    given = [(text, ()) for each in listed if isinstance(text := known(each), str)]
    run = hydra_runs.compose(m, folder, known(call.get(0, "config_name")), given)
    return run.configuration if run else m.unknown()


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
