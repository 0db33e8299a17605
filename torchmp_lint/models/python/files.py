"""Opening, reading and writing files."""

from __future__ import annotations

import re

from ...interpreter import dataflow
from ...interpreter.heap import storages_in
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.payloads import payload
from ...source.configuration import is_configuration
from ...timeline.events import Export, FileRead, FileWrite, PathAction
from ...timeline.facts import State, Tag
from ...timeline.values import (
    FALSE,
    NONE,
    NOTHING,
    Const,
    Kind,
    Mark,
    Obj,
    Value,
    alternatives,
    known,
    objects,
    reached_from,
)
from .. import threads
from ..registry import ANY_METHOD, function, method, special
from ..tables.calls import FILE_WRITING_METHODS, Meaning
from ..torch import memory
from ..torch.tensors import placed
from . import paths

TEXT_READING_MODES = ("r", "rt", "r+", "w+", "a+")
_EITHER = re.compile(r"""\bnpy\b|NpzFile|["']files["']|AttributeError|endswith|suffix|splitext""")
_WITHOUT_MODE = ("lmdb.open", "cv2.VideoCapture", "decord.VideoReader")
_TAGS = {"h5py.File": Tag.HDF5, "lmdb.open": Tag.MEMORY_MAP}
_MODES = {"r": PathAction.READ, "w": PathAction.WRITE}
_PATH_ACTIONS = {
    "read_text": PathAction.READ,
    "read_bytes": PathAction.READ,
    "write_text": PathAction.WRITE,
    "write_bytes": PathAction.WRITE,
}
_QUIET_FILE_METHODS = frozenset(
    """close flush fileno keys namelist infolist getinfo getnames getmember isOpened release
    get_avg_fps""".split()
)


@function(Meaning.OPEN)
def _open(m: Machine, call: Invocation) -> Value:
    sources = objects(call.get(0, "file", "fileobj"))
    if sources and all(each.maker == "io.BytesIO" for each in sources):
        return m.data()  # Each process has its own position in a copy of the bytes.
    if call.name == "numpy.load":
        paths.note_use(m, PathAction.READ, call.get(0, "file"))
        is_mapped = known(call.get(1, "mmap_mode")) is not None
        path = call.get(0, "file")
        if paths.has_suffix(m, path, ".npz") and (known(path) or not _loads_either(m)):
            return m.new(Kind.FILE, call.name)
        array = m.new(Kind.DATA, "numpy.memmap" * is_mapped)
        may_be_mapped = not isinstance(call.get(1, "mmap_mode") or NONE, Const)
        if may_be_mapped or not (is_mapped or paths.has_suffix(m, path, ".npy")):
            array.tag = Tag.ARRAY_OR_ARCHIVE
        array.origin = NOTHING.union(*(each.origin for each in sources))
        return array
    if call.name == "builtins.open":
        path = call.get(0, "file")
        return named(_open_path(m, call, path, call.get(1, "mode")), path)
    handle = _handle(m, call, None if call.name in _WITHOUT_MODE else call.get(1, "mode"))
    return named(handle, call.get(0, "filename")) if call.name == "codecs.open" else handle


def _loads_either(m: Machine) -> bool:
    """Whether this function tells archives from arrays, by a test that is not followed."""
    frame = m.here.frame
    return frame.function is not None and bool(
        _EITHER.search(frame.unit.body_text(frame.function.code))
    )


def named(made: Obj, name: Value | None) -> Obj:
    """Note the file that a new handle or text is from, if that may hold configuration."""
    if name is not None and any(is_configuration(str(known(n))) for n in alternatives(name)):
        made.state[State.FILE_NAME] = name
    return made


def _open_path(m: Machine, call: Invocation, path: Value | None, mode: Value | None) -> Obj:
    handle = _handle(m, call, mode)
    handle.tag = Tag.READ_TEXT if known(mode) in (None, *TEXT_READING_MODES) else None
    action = _MODES.get("r" if mode is None else str(known(mode))[:1])
    if action is not None and (use := paths.note_use(m, action, path)) is not None:
        handle.state[State.OPENED] = Mark(use)
    return handle


def path_method(m: Machine, path: Value, call: Invocation) -> Obj | None:
    """What a method of a plain value does to files. Returns the handle, if it opens one."""
    if call.name == "open":
        return _open_path(m, call, path, call.get(0, "mode"))
    if call.name == "mkdir":
        paths.note_folder(m, path, tolerant=call.get(2, "exist_ok") not in (None, FALSE))
    elif call.name in _PATH_ACTIONS:
        paths.note_use(m, _PATH_ACTIONS[call.name], path, data=call.args)
    if call.name in FILE_WRITING_METHODS or (call.name == "mkdir" and not _is_repeatable(m, call)):
        m.emit(FileWrite())
    return None


def _handle(m: Machine, call: Invocation, mode: Value | None) -> Obj:
    if mode is not None and (known(mode) is None or set(str(known(mode))) & set("wax+")):
        m.emit(FileWrite())
    return m.new(Kind.FILE, call.name, _TAGS.get(call.name))


@method(Kind.FILE, ANY_METHOD)
def use_file(m: Machine, handle: Obj, call: Invocation) -> Value:
    if handle.tag is Tag.MEMORY_MAP:
        # Its readers have no position to share.
        return m.data()
    if call.name == "get" and handle.maker in ("h5py.File", "cv2.VideoCapture"):
        return handle if handle.tag is Tag.HDF5 else m.data()
    if call.name.startswith("write"):
        paths.note_data(m, handle, call.values)
        m.emit(FileWrite())
    elif call.name not in _QUIET_FILE_METHODS:
        m.emit(FileRead(handle))
    result = m.new(Kind.DATA)
    result.never_none = call.name.startswith(("read", "__next__"))
    is_whole = call.name == "read" and not call.args
    return named(result, handle.state.get(State.FILE_NAME)) if is_whole else result


@special(Kind.FILE, "__iter__ __getitem__")
def _read(m: Machine, handle: Obj, call: Invocation) -> Value | None:
    m.emit(FileRead(handle))
    # A dataset in an HDF5 file reads through the file's handle.
    return handle if handle.tag is Tag.HDF5 and isinstance(known(call.get(0)), str) else None


def _is_repeatable(m: Machine, call: Invocation) -> bool:
    """Whether doing it again changes nothing: appending to a log, or making a missing folder."""
    if call.name.startswith("logging.config"):
        return _only_appends(call.get(0, "config"))
    if call.name.startswith("logging"):
        mode = call.get(1 if "Handler" in call.name else None, "filemode", "mode")
        return known(mode) in (None, "a")
    is_checked = call.last_name in ("mkdir", "makedirs") and bool(m.here.path or m.here.catching)
    return is_checked or known(call.get(None, "exist_ok")) is True


def _only_appends(configuration: Value | None) -> bool:
    """Whether the handlers that it describes are all known, and none empties its file."""
    parts = reached_from([configuration or NONE])
    modes = (each.items["mode"] for each in parts if "mode" in each.items)
    is_known = bool(objects(configuration, Kind.DICT)) and all(each.exact for each in parts)
    return is_known and all(known(each) == "a" for each in modes)


@function(Meaning.WRITE_FILES)
def _write_files(m: Machine, call: Invocation) -> Value:
    if call.name in ("os.mkdir", "os.makedirs"):
        tolerant = call.get(2, "exist_ok") not in (None, FALSE)
        paths.note_folder(m, call.get(0, "name", "path"), tolerant=tolerant)
    if not _is_repeatable(m, call):
        m.emit(FileWrite())
    if not call.last_name[:1].isupper():
        return m.data()
    writer = m.new(Kind.UNKNOWN, call.name)
    threads.note_made(m, writer)
    return writer


@function(Meaning.SAVE)
def _save(m: Machine, call: Invocation) -> Value:
    saved = payload(m, call.values)
    storages = storages_in(m, saved.objects)
    dataflow.compute(
        m, [*call.values, memory.parameter_view(m, storages)] if storages else call.values
    )
    to_file = not call.last_name.endswith("dumps")
    m.emit(Export(saved, to_file))
    if call.name in ("torch.save", "numpy.save", "pickle.dump"):
        data, path = (1, 0) if call.name == "numpy.save" else (0, 1)
        written = call.args[data : data + 1]
        paths.note_use(m, PathAction.WRITE, call.get(path, "f", "file"), data=written)
    if to_file:
        m.emit(FileWrite())
    return m.data()


@function(Meaning.LOAD)
def _load(m: Machine, call: Invocation) -> Value:
    paths.note_use(m, PathAction.READ, call.get(0, "f"))
    return placed(m, m.new(Kind.DATA, call.name, Tag.CHECKPOINT), call.get(1, "map_location"))
