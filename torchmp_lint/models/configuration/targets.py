"""Hydra's `instantiate`: the call that a section describes, by its `_target_`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from ...index.configuration.files import Format
from ...interpreter.branching import on_each
from ...interpreter.heap import entries, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.symbols import chosen_by
from ...syntax import nodes as ir
from ...timeline.events import Obstacle, PossibleLaunch
from ...timeline.facts import State
from ...timeline.values import (
    NONE,
    Choice,
    Const,
    External,
    Kind,
    Obj,
    Value,
    is_section,
    known,
    objects,
)
from ..registry import function, member
from ..tables.calls import Meaning
from .reading import load, not_understood
from .trees import by_name, copied, is_mapping, merge, new_section

_DIRECTIVES = ("_target_", "_partial_", "_recursive_", "_convert_", "_args_")
# Interpolations can make a section hold itself, or the same one very many times.
_MAX_SECTIONS = 500
_MAX_DEPTH = 12
_LOADER = re.compile(r"\b(?:(?:train|val|valid|eval|test)_)?(?:data_?)?loaders?\b")
"""An unknown section of such a name may well describe a DataLoader."""


def named(m: Machine, given: Value) -> Value:
    """What a dotted name stands for."""
    name = known(given)
    if not isinstance(name, str) or not all(map(str.isidentifier, name.split("."))):
        return m.unknown()
    first, *rest = name.split(".")
    found = m.frames[0].scope if first == "__main__" else m.import_module(first)
    for part in rest:
        found = m.attribute(found, part)
    return chosen_by(m, given, found)


def constants_in(m: Machine, file: Path) -> dict[str, Value]:
    """Its numbers and switches. A string may be an interpolation, which takes the other files."""
    written = by_name(m, load(m, Const(file), Format.YAML, m.data))
    return {
        key: each
        for key, each in written.items()
        if key not in _DIRECTIVES and isinstance(known(each), int | float)
    }


@function(Meaning.HYDRA_LOCATE)
def _locate(m: Machine, call: Invocation) -> Value:
    return on_each(m, call.get(0, "path") or NONE, lambda name: named(m, name))


@function(Meaning.HYDRA_INSTANTIATE)
def _instantiate(m: Machine, call: Invocation) -> Value:
    # The call's text is not that of the library call that it makes, so no fix may edit it as one.
    if isinstance(m.here.node, ir.Call):
        m.here.frame.library_calls.pop(m.here.node, None)
    extra = {key: value for key, value in call.kwargs.items() if key != "config"}
    given = Invocation(call.args[1:], extra, call.open)
    named_as = [each.value for each, _ in call.written[:1]]

    def build(section: Value) -> Value:
        if is_mapping(section):
            return _Builder(m).section(section, given, 0)
        if section != NONE and any(_LOADER.search(m.site.unit.text(e)) for e in named_as):
            m.emit(PossibleLaunch(Obstacle.UNKNOWN_COUNT))
        return not_understood(m, call)

    return on_each(m, call.get(0, "config") or NONE, build)


@member(tuple(Meaning.HYDRA_INSTANTIATE.value.split()), "fit validate test predict")
def _run_unknown(m: Machine, built: Obj, call: Invocation) -> None:
    """A trainer that an unknown section describes may well start ranks."""
    if "trainer" in built.site.unit.text(built.site.node).lower():
        m.emit(PossibleLaunch(Obstacle.UNKNOWN_START_METHOD))


@dataclass
class _Builder:
    m: Machine
    sections: int = 0

    def value(self, value: Value, depth: int) -> Value:
        if isinstance(value, Choice):
            return on_each(self.m, value, lambda each: self.value(each, depth))
        if not isinstance(value, Obj) or value.kind not in (Kind.DICT, Kind.LIST):
            return value
        self.sections += 1
        if self.sections > _MAX_SECTIONS or depth > _MAX_DEPTH:
            return self.m.unknown()
        if value.kind is Kind.DICT:
            return self.section(value, Invocation(), depth)
        if not value.exact:
            return value
        return sequence(self.m, [self.value(v, depth + 1) for _, v in entries(self.m, value)])

    def section(self, section: Obj, given: Invocation, depth: int) -> Value:
        m = self.m
        written = {key: value for key, value in entries(m, section) if isinstance(key, str)}
        for key, value in given.kwargs.items():
            old = written.get(key)
            if is_section(old) and is_mapping(value):
                both, new = copied(m, old), copied(m, value)
                assert is_section(both) and is_section(new)
                merge(m, both, new)
                value = both
            written[key] = value
        target, partial, recursive, _, listed = (written.pop(key, None) for key in _DIRECTIVES)
        args = [each for found in objects(listed, Kind.LIST) for _, each in entries(m, found)]
        if known(recursive) is not False:
            args = [self.value(each, depth + 1) for each in args]
            # The program's own lists are passed as they are, for the loops that filled them.
            written = {
                key: self.value(value, depth + 1)
                if key not in given.kwargs or is_mapping(value)
                else value
                for key, value in written.items()
            }
        if target is None:
            made = new_section(m, exact=section.exact)
            made.items.update(written.items())
            return made if section.exact else m.unknown()
        callee = on_each(m, target, lambda each: named(m, each) if known(each) else each)
        call = Invocation(given.args or args, written, given.open or not section.exact)
        if known(partial) is True:
            return m.invoke(External("functools.partial"), call.with_args([callee, *call.args]))
        built = m.invoke(callee, call)
        for each in objects(built):
            m.set_state(each, State.CLASS_NAME, target)
        return built
