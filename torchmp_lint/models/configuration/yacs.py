"""The `CfgNode` of yacs, whose defaults are written in Python and then overridden by files."""

from __future__ import annotations

from ...index.configuration.files import Format
from ...interpreter.branching import on_each
from ...interpreter.heap import contents, entries
from ...interpreter.inheritance import changed
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.symbols import flag
from ...timeline.facts import Item, Whole
from ...timeline.values import (
    NONE,
    Const,
    Kind,
    Obj,
    Value,
    alternatives,
    is_section,
    known,
    objects,
)
from ..registry import function, method
from ..tables.calls import Meaning
from .omegaconf import override
from .reading import load, not_understood
from .trees import copied, is_mapping, merge, nested, new_section


@function(Meaning.YACS_NODE)
def _node(m: Machine, call: Invocation) -> Value:
    given = call.get(0, "init_dict") or NONE
    if given == NONE:
        return new_section(m)
    return on_each(m, given, lambda e: copied(m, e) if is_mapping(e) else not_understood(m, call))


@method(Kind.DICT, "clone")
def _clone(m: Machine, node: Obj, call: Invocation) -> Value:
    return copied(m, node) if is_section(node) else m.data()


@method(Kind.DICT, "merge_from_list")
def _merge_from_list(m: Machine, node: Obj, call: Invocation) -> None:
    """It takes keys and values in turn."""
    _open_up(m, node, None, set())
    given = call.get(0, "cfg_list")
    words = contents(m, given) if isinstance(given, Obj) and given.exact else []
    for key, value in zip(words[::2], words[1::2], strict=False):
        if not isinstance(path := known(key), str):
            continue
        if isinstance(text := known(value), str):
            override(m, node, f"{path}={text}")  # It reads text as a literal.
        elif is_section(source := nested(m, path.split("."), value)):
            merge(m, node, source)


@method(Kind.DICT, "merge_from_file merge_from_other_cfg")
def _merge_from(m: Machine, node: Obj, call: Invocation) -> None:
    """What is not known comes from the user, and overrides the defaults as flags would."""
    source = call.get(0, "cfg_filename", "cfg_other") or NONE
    if call.name == "merge_from_file":
        source = load(m, source, Format.YAML, m.unknown)
    sources = [copy for each in objects(source) if is_section(copy := copied(m, each))]
    _open_up(m, node, sources[0] if len(sources) == len(alternatives(source)) == 1 else None, set())
    on_each(m, m.any_of(sources), lambda each: merge(m, node, each) if is_section(each) else None)


def _open_up(m: Machine, node: Obj, source: Obj | None, seen: set[Obj]) -> None:
    """Make flags of the defaults, and note those as changed that the source may give."""
    seen.add(node)
    m.store.update(node, exact=False)
    changed(m, node, Whole.CONTENTS)
    for key, value in entries(m, node):
        given = source.items.get(key) if source else None
        if is_section(value):
            inner = given if is_section(given) else source and new_section(m)
            if value not in seen:
                _open_up(m, value, inner, seen)
            continue
        if isinstance(value, Const):
            m.store.set(node, node.items, key, flag(m, value))
        if source is None or given is not None:
            changed(m, node, Item(key))
