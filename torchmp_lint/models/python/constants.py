"""Methods of strings and paths whose value is known."""

from __future__ import annotations

from pathlib import PurePath

from ...interpreter import dataflow
from ...interpreter.heap import entries, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.language import operators
from ...interpreter.machine import Machine
from ...interpreter.symbols import as_before, filled_in, is_dotted_name, is_name, text_from
from ...timeline.facts import Tag
from ...timeline.values import SEQUENCES, Const, Flag, Kind, Obj, Value, computed, known
from .. import refusals
from . import files

_TEXT_METHODS = frozenset(
    """lower upper strip lstrip rstrip removeprefix removesuffix startswith endswith split rsplit
    partition rpartition""".split()
)
_CASES = ("lower", "upper")
_RESPELLINGS = (*_CASES, "strip", "title", "capitalize")
_PATH_METHODS = ("joinpath", "with_name", "with_suffix", "as_posix")


def call_method(m: Machine, receiver: Const | Flag, call: Invocation) -> Value:
    plain = known(receiver)
    if isinstance(plain, PurePath) and call.name in ("resolve", "absolute", "expanduser"):
        return receiver
    if isinstance(plain, str | PurePath) and call.name in ("read_text", "read_bytes"):
        files.path_method(m, receiver, call)
        return files.named(m.new(Kind.DATA, tag=Tag.NEVER_NONE), receiver)
    if isinstance(plain, PurePath) and (path := _other_path(m, receiver, call)) is not None:
        return path
    if isinstance(plain, str) and (parts := _split(m, receiver, call)) is not None:
        return parts
    if isinstance(plain, str) and call.name == "join" and (name := _joined(m, plain, call)):
        return name
    if isinstance(plain, str) and call.name == "replace" and (name := _replaced(m, receiver, call)):
        return name
    if isinstance(plain, str) and call.name == "format":
        made = dataflow.compute(m, call.values, Kind.DATA)
        made.text = (receiver, *call.values)
        filled = filled_in(m, receiver, call.args, call.kwargs)
        return filled or text_from(m, [receiver, m.data()]) or made
    # A flag's default may be text of which the parser makes a path.
    if isinstance(plain, PurePath | str) and (handle := files.path_method(m, receiver, call)):
        return files.named(handle, receiver)
    if isinstance(plain, str) and call.name in _RESPELLINGS and not call.args:
        respelt = getattr(plain, call.name)()
        if respelt == plain and call.name in _CASES:
            return receiver
        return as_before(m, call.name, [receiver], computed(respelt, [receiver], m.tick()))
    if isinstance(receiver, Flag) and (found := of_unknown_text(m, receiver, call)) is not None:
        return found
    arguments = [known(each) for each in call.args]
    constant = all(isinstance(each, Const) for each in (receiver, *call.args))
    if (
        constant
        and not call.kwargs
        and call.name in _TEXT_METHODS
        and all(isinstance(t, str) for t in (plain, *arguments))
    ):
        try:
            result = getattr(plain, call.name)(*arguments)
        except (TypeError, ValueError):
            return m.data()
        return Const(result) if isinstance(result, str | bool) else sequence(m, map(Const, result))
    made = dataflow.compute(m, call.values, Kind.DATA)
    refusals.note_method(m, receiver, call, made)
    return made


def of_unknown_text(m: Machine, text: Value, call: Invocation) -> Value | None:
    """The methods that tests are made with. Names are taken to be written in one case."""
    if call.name in _CASES and not call.values:
        return text
    if call.name in ("startswith", "endswith") and len(call.values) == 1:
        return operators.has_affix(m, call.name, text, call.values[0])
    return None


def _texts(values: list[Value]) -> list[str] | None:
    texts = [known(each) for each in values]
    return texts if all(isinstance(each, str) for each in texts) else None


def _other_path(m: Machine, path: Const | Flag, call: Invocation) -> Value | None:
    if call.name not in _PATH_METHODS or _texts(call.args) is None:
        return None
    try:
        found = getattr(known(path), call.name)(*map(known, call.args))
    except (TypeError, ValueError):
        return None
    return computed(found, [path, *call.args], m.tick())


def _split(m: Machine, name: Const | Flag, call: Invocation) -> Value | None:
    """A dotted name as its module and its member."""
    arguments = [known(each) for each in call.values]
    is_dotted = (call.name, arguments) == ("split", ["."]) and is_dotted_name(known(name))
    if not is_dotted and (call.name, arguments) not in (
        ("rsplit", [".", 1]),
        ("rpartition", ["."]),
    ):
        return None
    parts = getattr(known(name), call.name)(*arguments)
    return sequence(m, [computed(part, [name], m.tick()) for part in parts])


def _joined(m: Machine, separator: str, call: Invocation) -> Value | None:
    listed = call.get(0)
    if not (isinstance(listed, Obj) and listed.kind in SEQUENCES and listed.exact):
        return None
    parts = [each for _, each in entries(m, listed)]
    text = separator.join(_texts(parts) or ())
    is_module = separator == "." and text.isidentifier()
    return computed(text, parts, m.tick()) if is_module or is_name(text) else None


def _replaced(m: Machine, receiver: Const | Flag, call: Invocation) -> Value | None:
    match _texts(call.values):
        case [old, new] if old and is_name(text := known(receiver).replace(old, new)):
            return computed(text, [receiver, *call.values], m.tick())
    return None
