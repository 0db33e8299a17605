"""Finding the file that a program names, and `yaml`, `json` and `toml` reading it."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path, PurePath, PureWindowsPath

from ...diagnostics.outcome import UnreadFile
from ...index.configuration import files
from ...index.configuration.files import Format
from ...index.configuration.tree import Document
from ...interpreter.branching import on_each
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...source.errors import UnreadableError
from ...timeline.events import ConfigurationRead, FileRead
from ...timeline.facts import State, Tag
from ...timeline.values import NONE, External, Kind, Obj, Value, is_section, known, objects
from .. import unknown
from ..python.converters import gives_plain_data
from ..registry import function
from ..tables.calls import Meaning
from ..tables.names import is_harmless
from .trees import value_of

_DECODERS = ("cls", "object_pairs_hook")


def look_for(m: Machine, path: Path) -> bool:
    """Whether a file is there. Either way, the program's result depends on it."""
    if not files.may_be_read(m.index.workspace, path):
        return False
    m.imports.files.add(path)
    return files.exists(m.index.workspace, path)


def read(m: Machine, path: Path, form: Format) -> Document | None:
    try:
        found = files.document(m.index.workspace, path, form)
    except UnreadableError as error:
        m.emit(ConfigurationRead(UnreadFile(error.location, error.reason)))
        return None
    m.emit(ConfigurationRead())
    return found


def portable(name: str | PurePath) -> str:
    """A program that was written on Windows may part its folders with backslashes."""
    return PureWindowsPath(name).as_posix()


def locate(m: Machine, name: object) -> Path | None:
    """A program may be run from its own folder or any above it, so only one may have the file."""
    if not isinstance(name, str | PurePath):
        return None
    found = [path for path in places_of(m, name) if look_for(m, path)]
    return found[0] if len(found) == 1 else None


def places_of(m: Machine, name: str | PurePath) -> list[Path]:
    """What a relative name means from the program's folder, and from each one above it."""
    root = m.index.workspace.root
    folders = (each for each in m.entry.path.parents if each.is_relative_to(root))
    return list(dict.fromkeys(Path(os.path.normpath(each / portable(name))) for each in folders))


def load(m: Machine, source: Value | None, form: Format, otherwise: Callable[[], Value]) -> Value:
    """The contents of a file that is given by its name, a handle or its text."""

    def contents(option: Value) -> Value:
        if isinstance(option, Obj) and (name := m.state(option, State.FILE_NAME)) is not None:
            return on_each(m, name, contents)
        path = locate(m, known(option))
        document = path and read(m, path, form)
        if not document or document.root.value is None:
            return otherwise()
        return value_of(m, document.root)

    return on_each(m, source or NONE, contents)


def not_understood(m: Machine, call: Invocation) -> Value:
    made = unknown.call_outside(m, call, plain=is_harmless(call.name))
    converters = (call.get(None, each) for each in (*_DECODERS, "object_hook"))
    for each in objects(made) if not all(map(gives_plain_data, converters)) else ():
        each.tag = Tag.CONVERTED
    return made


def _reader(form: Format) -> Callable[[Machine, Invocation], Value]:
    def parse(m: Machine, call: Invocation) -> Value:
        source = call.get(0, "stream", "fp", "f", "s")
        # The others would parse a name itself, and of them only ruamel's takes a path.
        takes_name = call.name == "toml.load" or isinstance(known(source), PurePath)
        has_own_decoder = not call.kwargs.keys().isdisjoint(_DECODERS)
        if has_own_decoder or not (objects(source) or takes_name):
            return not_understood(m, call)
        for handle in objects(source, Kind.FILE):
            m.emit(FileRead(handle))
        hook = call.get(None, "object_hook") or NONE
        unread = Invocation(kwargs={} if hook == NONE else {"object_hook": hook}, name=call.name)
        found = load(m, source, form, lambda: not_understood(m, unread))
        return found if hook == NONE else on_each(m, found, lambda each: _hooked(m, each, hook))

    return parse


def _hooked(m: Machine, value: Value, hook: Value) -> Value:
    """JSON's reader has the hook replace each object, from the innermost out."""
    for holder in objects(value, Kind.DICT, Kind.LIST):
        for key, each in list(holder.items.items()):
            m.store.set(holder, holder.items, key, _hooked(m, each, hook))
    return m.call(hook, value) if is_section(value) else value


function(Meaning.READ_YAML)(_reader(Format.YAML))
function(Meaning.READ_JSON)(_reader(Format.JSON))
function(Meaning.READ_TOML)(_reader(Format.TOML))


@function(Meaning.YAML_READER)
def _yaml_reader(m: Machine, call: Invocation) -> Value:
    reader = m.new(Kind.UNKNOWN, call.name)
    reader.attrs["load"] = External("yaml.load")
    return reader
