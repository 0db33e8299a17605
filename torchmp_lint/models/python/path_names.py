"""Works out the paths that a program puts together, and the folders that it imports from."""

from __future__ import annotations

import os
from pathlib import PurePath

from ...interpreter import dataflow
from ...interpreter.branching import on_each
from ...interpreter.heap import sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.symbols import folder_above
from ...timeline.values import Choice, Const, Flag, Kind, Scope, Value, computed, known, objects
from ..registry import function
from ..tables.calls import Meaning
from . import paths

_MAX_PATH = 4096


@function(Meaning.EXTEND_PATH)
def _extend_path(m: Machine, call: Invocation) -> None:
    given = call.args[-1:]
    for each in [v for s in objects(call.get(0), Kind.LIST) for v in s.items.values()] or given:
        if isinstance(folder := known(each), str | PurePath):
            # A relative folder is meant from where the script is run: beside it, or at the root.
            bases = (m.entry.path.parent, m.index.workspace.root)
            found = [os.path.normpath(base / folder) for base in bases]
            m.imports.roots = (
                [*found, *m.imports.roots]
                if call.last_name == "insert"
                else [*m.imports.roots, *found]
            )


@function(Meaning.WORKING_FOLDER)
def _working_folder(m: Machine, call: Invocation) -> Value:
    """What is joined to it is then looked for as any relative name is."""
    return Flag(PurePath() if call.last_name == "cwd" else os.curdir, m.tick(), is_estimate=True)


@function(Meaning.PACKAGE_FOLDER)
def _package_folder(m: Machine, call: Invocation) -> Value:
    given = call.get(0, "anchor", "package")
    name = known(given)
    is_name = isinstance(name, str) and all(map(str.isidentifier, name.split(".")))
    package = m.import_module(name) if is_name else given
    folder = package.folder if isinstance(package, Scope) else None
    return m.data() if folder is None else Const(PurePath(folder))


@function(Meaning.PATH_FUNCTION)
def _path_function(m: Machine, call: Invocation) -> Value:
    if (
        call.last_name == "str"
        and isinstance(choice := call.get(0), Choice)
        and not objects(choice)
    ):
        return on_each(m, choice, lambda each: _path_function(m, call.with_args([each])))
    parts = [known(each) for each in call.args]
    if call.last_name == "str" and len(parts) == 1 and parts[0] is not None:
        is_text = isinstance(parts[0], str)
        return call.args[0] if is_text else computed(str(parts[0]), call.args, m.tick())
    texts = [str(part) for part in parts if isinstance(part, str | PurePath)]
    is_known = texts and len(texts) == len(parts) and sum(map(len, texts)) <= _MAX_PATH
    if not is_known or (call.last_name == "expandvars" and "$" in texts[0]):
        made = dataflow.compute(m, call.args, Kind.DATA)
        is_folder = call.last_name == "dirname" and call.args
        made.text = paths.folder_of(m, call.args[0]) if is_folder else paths.joined(call.args)
        return made
    joined = os.path.join(*texts)
    if call.last_name == "Path":
        return computed(PurePath(joined), call.args, m.tick())
    if call.last_name != "dirname":
        path = os.path.normpath(joined)
    elif os.path.basename(joined) in (os.curdir, os.pardir):
        path = str(folder_above(PurePath(joined)))
    else:
        path = os.path.dirname(joined)
    return computed(path, call.args, m.tick())


@function(Meaning.PATH_PARTS)
def _parts(m: Machine, call: Invocation) -> Value:
    """Only of a file's name. A folder's may have lost a slash, or stand for the working folder."""
    path = known(call.get(0))
    if not (isinstance(path, str | PurePath) and PurePath(path).suffix):
        return dataflow.compute(m, call.args, Kind.DATA)
    found = getattr(os.path, call.last_name)(path)
    if isinstance(found, str):
        return computed(found, call.args, m.tick())
    return sequence(m, [computed(each, call.args, m.tick()) for each in found], Kind.TUPLE)
