"""Methods of strings and paths whose value is known."""

from __future__ import annotations

from pathlib import PurePath

from ...interpreter import dataflow
from ...interpreter.heap import entries, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.language import operators
from ...interpreter.machine import Machine
from ...interpreter.symbols import (
    MAX_TEXT,
    filled_in,
    is_name,
    is_setting,
    remembered,
    steady,
    text_from,
)
from ...timeline.values import SEQUENCES, Const, Flag, Kind, Obj, Value, computed, known, surely_set
from .. import refusals
from . import files

_RESPELLINGS = ("lower", "upper", "strip", "title", "capitalize")
_NORMALISE = ("lower", "strip")
_SPLITS = ("split", "rsplit", "partition", "rpartition")
_TEXT_METHODS = frozenset(
    {*_SPLITS, *"strip lstrip rstrip removeprefix removesuffix startswith endswith replace".split()}
)
_PATH_METHODS = ("joinpath", "with_name", "with_suffix", "as_posix")


def call_method(m: Machine, receiver: Const | Flag, call: Invocation) -> Value:
    plain, found = known(receiver), None
    if isinstance(plain, str | PurePath):
        of_its_type = _of_text if isinstance(plain, str) else _of_path
        found = of_its_type(m, receiver, call) or _of_file(m, receiver, call)
    if found is None and isinstance(receiver, Flag):
        found = of_unknown_text(m, receiver, call)
    if found is None:
        found = dataflow.compute(m, call.values, Kind.DATA)
        refusals.note_method(m, receiver, call, found)
    return found


def of_unknown_text(m: Machine, text: Value, call: Invocation) -> Value | None:
    """For a value that may be text, the methods that tests are made with."""
    if call.name in _RESPELLINGS and not call.values and is_setting(text):
        return steady(m, call.name, text)
    if call.name in ("startswith", "endswith") and len(call.values) == 1:
        return operators.has_affix(m, call.name, text, call.values[0])
    return None


def _of_file(m: Machine, path: Const | Flag, call: Invocation) -> Value | None:
    """A flag's default may be text of which the parser makes a path."""
    handle = files.path_method(m, path, call)
    if call.name in ("read_text", "read_bytes"):
        return files.named(surely_set(m.new(Kind.DATA)), path)
    return handle and files.named(handle, path)


def _of_path(m: Machine, path: Const | Flag, call: Invocation) -> Value | None:
    if call.name in ("resolve", "absolute", "expanduser"):
        return path
    found = _result(path, call) if call.name in _PATH_METHODS else None
    return None if found is None else computed(found, [path, *call.args], m.tick())


def _of_text(m: Machine, text: Const | Flag, call: Invocation) -> Value | None:
    if call.name == "join":
        return _joined(m, known(text), call)
    if call.name == "format":
        made = dataflow.compute(m, call.values, Kind.DATA)
        made.text = (text, *call.values)
        return filled_in(m, text, call.args, call.kwargs) or text_from(m, [text, m.data()]) or made
    is_respelling = call.name in _RESPELLINGS and not call.values
    found = _result(text, call) if is_respelling or call.name in _TEXT_METHODS else None
    operands = [text, *call.values]
    if found is None or len(str(found)) > MAX_TEXT:
        return None
    if is_respelling and isinstance(text, Flag) and _is_normal(text, call.name):
        return text  # Tests of a setting agree, whether or not they allow for sloppy spelling.
    if all(isinstance(each, Const) for each in operands):
        return sequence(m, map(Const, found)) if isinstance(found, list | tuple) else Const(found)
    if isinstance(found, list | tuple):
        return _parts(m, operands, list(found))
    if isinstance(found, str) and (is_respelling or is_name(found)):
        return remembered(m, call.name, operands, computed(found, operands, m.tick()))
    return None


def _is_normal(text: Flag, method: str) -> bool:
    """Whether the method leaves its default and its choices as they are."""
    values = map(str, (text.default, *text.choices))
    return method in _NORMALISE and all(getattr(each, method)() == each for each in values)


def _result(receiver: Const | Flag, call: Invocation) -> object:
    """That of the real method. None if an argument is not known, or it raises."""
    given = [known(each) for each in call.values]
    if call.open or None in given or any(len(str(each)) > MAX_TEXT for each in given):
        return None
    keywords = {name: known(each) for name, each in call.kwargs.items()}
    try:
        return getattr(known(receiver), call.name)(*given[: len(call.args)], **keywords)
    except (TypeError, ValueError):
        return None


def _parts(m: Machine, operands: list[Value], found: list[str]) -> Value | None:
    """Those of a setting: the parts of one name, or a list of names."""
    separator = known(operands[1]) if operands[1:] else " "
    if not all(is_name(each) or each in (separator, "") for each in found):
        return None
    parts = [
        remembered(m, (position, each), operands, computed(each, operands, m.tick()))
        for position, each in enumerate(found)
    ]
    return sequence(m, parts)


def _joined(m: Machine, separator: str, call: Invocation) -> Value | None:
    listed = call.get(0)
    if not (isinstance(listed, Obj) and listed.kind in SEQUENCES and listed.exact):
        return None
    parts = [each for _, each in entries(m, listed)]
    texts = [text for each in parts if isinstance(text := known(each), str)]
    is_known = len(texts) == len(parts) and is_name(text := separator.join(texts))
    return computed(text, parts, m.tick()) if is_known else None
