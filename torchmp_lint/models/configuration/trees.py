"""Configuration as values: dictionaries and lists of flags, which can be copied and merged."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeGuard

from ...index.configuration.tree import MAX_DEPTH, OPAQUE, Node
from ...interpreter.heap import entries, many, sequence
from ...interpreter.machine import Machine
from ...timeline.facts import Tag, Template
from ...timeline.values import SEQUENCES, Const, External, Flag, Kind, Obj, Value, is_section, known

MISSING = "???"
_MAX_LISTED = 24
_MAX_COPY_STEPS = 10_000
"""A section may hold itself, or the same one very many times."""


def is_mapping(value: Value | None) -> TypeGuard[Obj]:
    return isinstance(value, Obj) and value.kind is Kind.DICT


def by_name(m: Machine, value: Value | None) -> dict[str, Value]:
    """The entries of a mapping, as keywords. Anything else has none."""
    return {str(key): each for key, each in entries(m, value)} if is_mapping(value) else {}


def new_section(m: Machine, *, exact: bool = True) -> Obj:
    section = m.new(Kind.DICT, tag=Tag.CONFIGURATION)
    section.exact = exact
    return section


def value_of(m: Machine, node: Node) -> Value:
    if isinstance(node.value, dict):
        # What is empty in the file is there to be filled, so a loop over it is not dead.
        section = new_section(m, exact=bool(node.value))
        section.items.update((key, value_of(m, child)) for key, child in node.value.items())
        return section
    if isinstance(node.value, list):
        if not 0 < len(node.value) <= _MAX_LISTED:
            return many(m, m.data(), len(node.value) or None)
        return sequence(m, [value_of(m, child) for child in node.value])
    return m.data() if node.value is OPAQUE else Flag(node.value, lines=(node.line,))


def copied(m: Machine, value: Value) -> Value:
    """OmegaConf's copy of a dictionary, list or dataclass. Its interpolations wait as templates."""
    return _copied(m, value, 0, m.clock + _MAX_COPY_STEPS)


def _copied(m: Machine, value: Value, depth: int, until: int) -> Value:
    if isinstance(value, Const):
        return Flag(value.value)
    if value == External("omegaconf.MISSING"):
        return Flag(MISSING)
    if not isinstance(value, Obj):
        return value
    if depth > MAX_DEPTH or m.clock > until:
        return m.data()
    found: list[tuple[Hashable, Value]]
    if value.kind is Kind.DICT:
        copy, found = new_section(m, exact=value.exact), entries(m, value)
    elif value.cls is not None and value.cls.fields is not None:
        copy = new_section(m)
        found = [(name, m.attribute(value, name)) for name in value.cls.fields]
    elif value.kind in SEQUENCES and value.exact:
        copy, found = m.new(Kind.LIST), entries(m, value)
    else:
        return value
    for key, item in found:
        if (template := value.state.get(Template(key))) is not None:
            copy.items[key], copy.state[Template(key)] = item, template
        else:
            put(m, copy, key, _copied(m, item, depth + 1, until))
    return copy


def put(m: Machine, holder: Obj, key: Hashable, value: Value) -> None:
    """Set an entry. One that interpolates, or is missing, is unknown until it is resolved."""
    text = known(value)
    is_template = isinstance(text, str) and (text == MISSING or "${" in text)
    m.store.set(holder, holder.state, Template(key), value if is_template else None)
    m.store.set(holder, holder.items, key, m.data() if is_template else value)


def merge(m: Machine, target: Obj, source: Obj) -> None:
    """Merge one copy into another. The source wins, unless its value is missing."""
    m.store.update(target, exact=target.exact and (source.exact or not source.items))
    for key, value in entries(m, source):
        old, template = target.items.get(key), source.state.get(Template(key))
        if known(template) == MISSING and old is not None:
            continue
        if template is None and is_section(old) and is_section(value):
            if Template(key) in target.state:  # It belongs to the key that it was taken from.
                put(m, target, key, old := copied(m, old))
            assert isinstance(old, Obj)
            merge(m, old, value)
        else:
            m.store.set(target, target.items, key, value)
            m.store.set(target, target.state, Template(key), template)


def nested(m: Machine, keys: list[str], value: Value) -> Value:
    """The value inside sections of these names, outermost first."""
    for key in reversed(keys):
        section = new_section(m)
        put(m, section, key, value)
        value = section
    return value
