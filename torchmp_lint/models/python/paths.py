"""The paths that ranks read and write, in a form in which two can be compared."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePath

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.spreads import live, spread_of
from ...syntax import nodes as ir
from ...timeline.events import PathAction, PathName, PathUse, is_within
from ...timeline.facts import Spread, State, Tag
from ...timeline.frames import Loop
from ...timeline.path_conditions import Condition
from ...timeline.values import Const, Flag, Kind, Obj, Value, known, marks, objects

_MAX_DEPTH = 8
_MAX_PIECES = 4096
# By function, or by a method's bare name: what it does, and which argument is the path.
WHOLE_FILES = {
    "shutil.copy": (PathAction.WRITE, 1, "dst"),
    "shutil.copyfile": (PathAction.WRITE, 1, "dst"),
    "numpy.savez": (PathAction.WRITE, 0, "file"),
    "numpy.savez_compressed": (PathAction.WRITE, 0, "file"),
    "numpy.savetxt": (PathAction.WRITE, 0, "fname"),
    "numpy.loadtxt": (PathAction.READ, 0, "fname"),
    "safetensors.torch.save_file": (PathAction.WRITE, 1, "filename"),
    "safetensors.torch.load_file": (PathAction.READ, 0, "filename"),
    "to_csv": (PathAction.WRITE, 0, "path_or_buf"),
    "pandas.read_csv": (PathAction.READ, 0, "filepath_or_buffer"),
    "save_pretrained": (PathAction.WRITE, 0, "save_directory"),
    "from_pretrained": (PathAction.READ, 0, "pretrained_model_name_or_path"),
    "save_to_disk": (PathAction.WRITE, 0, "dataset_path"),
    "load_from_disk": (PathAction.READ, 0, "dataset_path"),
}

SUMMARY_WRITER = "torch.utils.tensorboard.SummaryWriter"
"""It makes the folder that it is given, if that is missing."""


@dataclass
class Turns:
    depth: int = 0
    """How many blocks are open that rank 0 goes through before the others."""


@dataclass
class _Folders:
    made_before_group: list[tuple[PathName, Condition]] = field(default_factory=list)
    """They exist by the time that the ranks have met."""


def folder_of(m: Machine, path: Value) -> tuple[Value, ...] | None:
    """The `text` of what comes before the path's last known slash."""
    name = _name_of(m, path)
    end = max((n for n, each in enumerate(name) if each == "/"), default=0)
    return tuple(each if isinstance(each, Value) else Const(each) for each in name[:end]) or None


def joined(parts: Sequence[Value]) -> tuple[Value, ...]:
    """The `text` of a path with these components."""
    return tuple(each for part in parts for each in (Const("/"), part))[1:]


def has_suffix(m: Machine, path: Value | None, suffix: str) -> bool:
    """Whether what is written out of it ends so."""
    pieces = _name_of(m, path) if path else ()
    return "".join(each for each in pieces if isinstance(each, str)).endswith(suffix)


def note_folder(m: Machine, path: Value | None, *, tolerant: bool) -> None:
    """One is made. That is no race if it is there already, and the call can bear that."""
    if path is None:
        return
    name, existing = _name_of(m, path), m.notes(_Folders).made_before_group
    if m.here.process.group is None:
        existing.append((name, _by_settings(m.here.path)))
        return
    is_there = any(is_within(each, name) for each, when in existing if when <= m.here.path)
    if not (is_there and (tolerant or _is_tested(m))):
        note_use(m, PathAction.MAKE_FOLDER, path, tolerant=tolerant)


def _is_tested(m: Machine) -> bool:
    statement = m.here.frame.statement
    return statement is not None and isinstance(statement.block.owner, ir.If)


def note_use(
    m: Machine,
    action: PathAction,
    path: Value | None,
    *,
    tolerant: bool = False,
    data: Sequence[Value] = (),
) -> PathUse | None:
    if path is None or m.here.process.group is None:
        return None
    if handles := objects(path, Kind.FILE):
        note_data(m, handles[0], data)
        return None
    name, is_folder = _name_of(m, path), action is PathAction.MAKE_FOLDER
    in_turn = m.notes(Turns).depth > 0 or _has_file_lock(m)
    # Without a test, the rank that comes second raises all the same.
    in_turn &= _is_tested(m) or not is_folder
    is_uniform = all(_is_uniform(m, each) for each in name) and name != tuple("/dev/null")
    # `dirname` may have left out the piece that has the rank.
    is_uniform &= not is_folder or spread_of(m, [path]) < Spread.VARYING
    is_local = spread_of(m, data) is Spread.LOCAL
    tolerant |= m.here.in_try or in_turn
    return m.emit(PathUse(action, name, is_uniform and not in_turn, tolerant, is_local))


def _by_settings(path: Condition) -> Condition:
    """Any other test around the making of a folder is taken to ask whether it is missing."""
    return frozenset(each for each in path if isinstance(each.subject, Flag))


def note_call(m: Machine, call: Invocation, receiver: Value | None = None) -> None:
    """A library's function or method that reads or writes a whole file, or a folder of them."""
    group = m.here.process.group
    if call.name == "shutil.rmtree":
        m.notes(_Folders).made_before_group.clear()
    if call.name == SUMMARY_WRITER and not (group and group.ranks(m.here.path).is_one_sided):
        note_folder(m, call.get(0, "log_dir"), tolerant=True)
    row = WHOLE_FILES.get(call.name) or WHOLE_FILES.get(call.last_name)
    if group is None or row is None or "mode" in call.kwargs:
        return
    # Called on every rank, it may well choose one of them itself.
    if call.last_name == "save_pretrained" and not group.ranks(m.here.path).is_one_sided:
        return
    action, position, keyword = row
    data = [*call.args[:position], *([receiver] if receiver else [])]
    note_use(m, action, call.get(position, keyword), data=data)


def note_data(m: Machine, handle: Obj, data: Sequence[Value]) -> None:
    """These values go into a file that is open."""
    for use in marks(handle.state.get(State.OPENED), m.here.path):
        if isinstance(use, PathUse) and use.path == m.here.path:
            use.has_local_data |= spread_of(m, data) is Spread.LOCAL


def _name_of(m: Machine, path: Value) -> PathName:
    """`./out//` is `out`."""
    pieces = list(islice(_pieces(m, path, 0), _MAX_PIECES))
    pieces = pieces[2:] if pieces[:2] == [".", "/"] else pieces
    ahead = zip(pieces, [*pieces[1:], "/"], strict=False)
    return tuple(each for each, following in ahead if not each == following == "/")


def _pieces(m: Machine, path: Value, depth: int) -> Iterator[Hashable]:
    if len(left := live(m, path)) == 1:
        path = left[0]
    if isinstance(path, Flag) and path.is_estimate:
        yield path
    # An empty default says nothing of where the user points the flag.
    elif isinstance(path, Const) or (isinstance(known(path), str | PurePath) and str(known(path))):
        yield from str(known(path))
    elif isinstance(path, Obj) and path.text is not None and depth < _MAX_DEPTH:
        for part in path.text:
            yield from _pieces(m, part, depth + 1)
    else:
        yield path


def _has_file_lock(m: Machine) -> bool:
    """One of `fcntl`'s is taken to last until the function that took it returns."""
    called = (name for site in m.site.stack() for name in site.frame.library_calls.values())
    is_held = any(each.tag is Tag.FILE_LOCK for each in m.here.locks)
    return is_held or any(name in ("fcntl.flock", "fcntl.lockf") for name in called)


def _is_uniform(m: Machine, piece: Hashable) -> bool:
    if isinstance(piece, str):
        return True
    if not isinstance(piece, Obj | Flag) or spread_of(m, [piece]) >= Spread.VARYING:
        return False
    if isinstance(piece, Flag):
        return not piece.is_estimate
    if piece.tag is Tag.SETTING:
        return True
    counts = [each for each in piece.origin if isinstance(each, Loop)]
    return piece.tag is Tag.COUNTER and not any(each in m.here.process.loops for each in counts)
