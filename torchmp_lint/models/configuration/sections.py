"""A section's keys as attributes, as OmegaConf, `EasyDict` and their like offer them."""

from __future__ import annotations

from ...interpreter import containers
from ...interpreter.heap import entries, mapping
from ...interpreter.inheritance import changed
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.facts import Item, State, Whole
from ...timeline.values import (
    CONTAINERS,
    NONE,
    Const,
    Flag,
    Kind,
    Obj,
    Value,
    is_section,
    known,
    reached_from,
)
from ..registry import attributes, function, special
from ..tables.calls import Meaning
from .interpolation import resolve_around
from .reading import not_understood
from .trees import copied, is_mapping, new_section, put

_METHODS = frozenset({*dir(dict), "pretty", "to_dict", "toDict"})


@attributes(Kind.DICT)
def _attribute(m: Machine, section: Obj, name: str) -> Value | None:
    if not is_section(section) or (name in _METHODS and name not in section.items):
        return None
    found = containers.lookup(m, section, Const(name))
    return found or m.store.remember(section, section.state, Item(name), m.unknown())


@special(Kind.DICT, "__setattr__ __setitem__")
def _set(m: Machine, section: Obj, call: Invocation) -> Value | None:
    key, value = call.args
    if not is_section(section) or not isinstance(key, Const):
        return None
    if State.ROOT_SECTION in section.state:
        put(m, section, known(key), value)
        changed(m, section, Whole.CONTENTS)
        changed(m, section, Item(known(key)))
        resolve_around(m, section)
    else:
        containers.store(m, section, key, value)
    return NONE


@function(Meaning.ATTRIBUTE_DICT)
def _attribute_dict(m: Machine, call: Invocation) -> Value:
    given = call.get(0) or (None if call.open else mapping(m, call.kwargs))
    if is_mapping(given) and not is_section(given) and given.items and _holds_settings(given):
        given = copied(m, given)
    if not is_section(given) or (call.args and call.kwargs):
        return not_understood(m, call)
    copy = new_section(m, exact=given.exact)
    copy.items.update(entries(m, given))
    return copy


def _holds_settings(given: Obj) -> bool:
    """Such dictionaries also hold batches and a model's outputs."""
    return all(
        part.kind in CONTAINERS
        and all(isinstance(v, Const | Flag | Obj) for v in part.items.values())
        for part in reached_from([given])
    )
