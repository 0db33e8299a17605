"""The attributes and items of a library's modules and globals."""

from __future__ import annotations

from collections.abc import Callable

from ..interpreter.heap import contents
from ..interpreter.machine import Machine
from ..interpreter.ranking import known_by_rank
from ..interpreter.symbols import steady
from ..timeline.facts import EnvironmentVariable, LibraryGlobal
from ..timeline.values import NONE, Const, External, Kind, Value, known, objects
from .configuration import command_lines
from .python import flags
from .side_effects import note_store
from .tables import names, unpicklable

_ENVIRON = External("os.environ")


def attribute(m: Machine, owner: External, name: str) -> Value:
    dotted = names.member(owner.name, name)
    if dotted in names.CONSTANTS:
        return Const(names.CONSTANTS[dotted])
    defined = m.setting(LibraryGlobal(dotted)) if owner.name in names.HOLD_FLAGS else None
    return defined or External(dotted, owner.context, refusal=unpicklable.GLOBALS.get(dotted))


def _set_attribute(m: Machine, owner: External, name: Value, value: Value) -> Value:
    note_store(m, names.member(owner.name, known(name)), value)
    return NONE


def _item(m: Machine, owner: External, index: Value) -> Value:
    if owner == _ENVIRON:
        return flags.get_variable(m, index, None)
    if owner.name == "sys.version_info" and index == Const(0):
        return attribute(m, owner, "major")
    if owner.name == "sys.path" and index == Const(0):
        return Const(str(m.entry.path.parent))
    if owner.name == "sys.argv":
        if type(known(index)) is not int:
            return m.data()
        return command_lines.file_for(m, [str(known(index))]) or steady(m, owner, index)
    if owner.name.endswith(".Annotated"):
        marks = (each for value in contents(m, index, Kind.TUPLE) for each in objects(value))
        return next((each for each in marks if each.maker == names.DEPENDS), owner)
    return owner  # It is taken for a generic type.


def _set_item(m: Machine, owner: External, index: Value, value: Value) -> Value:
    note_store(m, owner.name, value)
    if owner == _ENVIRON:
        flags.set_variable(m, known(index), value)
    return NONE


def _delete_item(m: Machine, owner: External) -> Value:
    note_store(m, owner.name, NONE)
    return NONE


def _contains(m: Machine, owner: External, item: Value) -> Value | None:
    is_set_by_launcher = known(item) in ("RANK", "LOCAL_RANK", "WORLD_SIZE")
    if owner == _ENVIRON and is_set_by_launcher:
        return known_by_rank(m, (True, True))
    is_given = owner == _ENVIRON and m.setting(EnvironmentVariable(known(item))) is None
    if (is_given or owner.name == "sys.argv") and isinstance(item, Const):
        return steady(m, (owner, "in"), item)
    return None


SPECIAL_METHODS: dict[str, Callable[..., Value | None]] = {
    "__contains__": _contains,
    "__setattr__": _set_attribute,
    "__getitem__": _item,
    "__setitem__": _set_item,
    "__delitem__": _delete_item,
}
