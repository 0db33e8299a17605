"""OmegaConf's functions."""

from __future__ import annotations

from collections.abc import Sequence

from ...diagnostics.finding import Excerpt
from ...index.configuration.files import Format
from ...interpreter.branching import on_each
from ...interpreter.heap import contents, entries
from ...interpreter.inheritance import changed
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.symbols import flag
from ...timeline.facts import Item, State, Whole
from ...timeline.values import (
    NONE,
    TRUE,
    Class,
    Const,
    Flag,
    Kind,
    Obj,
    Value,
    is_section,
    known,
    objects,
    reached_from,
)
from ..registry import function, method
from ..tables.calls import Meaning
from .interpolation import keys_of, resolve, resolve_around
from .reading import load, not_understood
from .trees import copied, merge, nested, new_section, put


def section_from(m: Machine, value: Value) -> Obj | None:
    """A copy of a dictionary, or of a dataclass or its defaults. It is not yet resolved."""
    is_schema = isinstance(value, Class) and value.fields is not None
    copy = copied(m, m.call(value) if is_schema else value)
    return copy if is_section(copy) else None


def _created(m: Machine, value: Value) -> Value:
    section = section_from(m, value)
    return resolve(m, section) if section else m.unknown()


@function(Meaning.OMEGACONF_LOAD)
def _load(m: Machine, call: Invocation) -> Value:
    plain = load(m, call.get(0, "file_"), Format.YAML, lambda: not_understood(m, call))
    return on_each(m, plain, lambda each: _created(m, each) if is_section(each) else each)


@function(Meaning.OMEGACONF_CREATE)
def _create(m: Machine, call: Invocation) -> Value:
    if (given := call.get(0, "obj", "content")) is None:
        return resolve(m, new_section(m, exact=False))
    return on_each(m, given, lambda each: _created(m, each))


@function(Meaning.OMEGACONF_OVERRIDES)
def _overrides(m: Machine, call: Invocation) -> Value:
    """What the command line gives is not known, and what the program writes out is."""
    listed = contents(m, call.get(0), Kind.LIST)
    section = new_section(m, exact=False)
    for text in map(known, listed):
        if isinstance(text, str):
            override(m, section, text)
    return resolve(m, section)


def override(m: Machine, section: Obj, text: str, lines: tuple[Excerpt, ...] = ()) -> None:
    """Apply `a.b=1`."""
    path, _, written = text.lstrip("+").partition("=")
    is_word = written.replace(".", "_").isidentifier()
    words = {"true": True, "false": False, "null": None}
    value: Value = m.data()
    if written.isdecimal() and len(written) < 10:
        value = Flag(int(written), lines=lines)
    elif is_word:
        value = Flag(words.get(written.lower(), written), lines=lines)
    if is_section(source := nested(m, keys_of(path), value)):
        merge(m, section, source)


@function(Meaning.OMEGACONF_MERGE)
def _merge(m: Machine, call: Invocation) -> Value:
    if not call.open:
        return _merged(m, new_section(m), call.args)
    # `merge(*files)` takes as many as a loop has made, or what a run that resumes finds as well.
    sources: list[Value] = []
    for node, value in call.written:
        files = contents(m, value, Kind.LIST)
        known_files = [each for file in files for each in objects(file) if is_section(each)]
        if node.stars and not known_files:
            return m.unknown()
        sources += known_files if node.stars else [value]
    return _merged(m, new_section(m, exact=False), sources) if sources else m.unknown()


def _merged(m: Machine, target: Obj, sources: Sequence[Value]) -> Value:
    if not sources:
        return resolve(m, target)

    def add(source: Value) -> Value:
        if (section := section_from(m, source)) is None:
            # It may replace any value so far.
            return _merged(m, new_section(m, exact=False), sources[1:])
        merge(m, target, section)
        return _merged(m, target, sources[1:])

    return on_each(m, sources[0], add)


@method(Kind.DICT, "merge_with")
def _merge_with(m: Machine, target: Obj, call: Invocation) -> None:
    for source in call.args:
        if (section := section_from(m, source)) is not None:
            _note_changes(m, target, section)
            merge(m, target, section)
            continue
        m.store.update(target, exact=False)
        for key in list(target.items):
            put(m, target, key, m.unknown())
    changed(m, target, Whole.CONTENTS)
    resolve_around(m, target)


@method(Kind.DICT, "merge_with_dotlist merge_with_cli")
def _merge_with_overrides(m: Machine, target: Obj, call: Invocation) -> None:
    _merge_with(m, target, Invocation([_overrides(m, call)]))


def _note_changes(m: Machine, target: Obj, source: Obj) -> None:
    for key, value in entries(m, source):
        if is_section(old := target.items.get(key)) and is_section(value):
            _note_changes(m, old, value)
        else:
            changed(m, target, Item(key))


@function(Meaning.OMEGACONF_UPDATE)
def _update(m: Machine, call: Invocation) -> None:
    path, value = known(call.get(1, "key")), copied(m, call.get(2, "value") or NONE)
    for target in objects(call.get(0, "cfg"), Kind.DICT):
        source = nested(m, keys_of(path), value) if isinstance(path, str) else m.unknown()
        _merge_with(m, target, Invocation([source]))


@function(Meaning.OMEGACONF_SELECT)
def _select(m: Machine, call: Invocation) -> Value:
    found, path = call.get(0, "cfg"), known(call.get(1, "key"))
    if not isinstance(path, str):
        return m.unknown()
    for key in keys_of(path):
        if not is_section(found) or not (found.exact or key in found.items):
            return m.unknown()
        if (found := found.items.get(key)) is None:
            return flag(m, call.get(None, "default"))
    return found or m.unknown()


@function(Meaning.OMEGACONF_EXPORT)
def _to_container(m: Machine, call: Invocation) -> Value:
    def export(given: Value) -> Value:
        if not is_section(given) or State.ROOT_SECTION not in given.state:
            return not_understood(m, call)
        copy = copied(m, given)
        if call.last_name == "to_object" or call.get(None, "resolve") == TRUE:
            for each in reached_from([copy]):
                m.set_state(each, State.RESOLVED, TRUE)
        return copy

    return on_each(m, call.get(0, "cfg") or NONE, export)


@function(Meaning.OMEGACONF_REFERENCE)
def _reference(m: Machine, call: Invocation) -> Value:
    """A field's default that is an interpolation. `SI` is given the braces too."""
    if not isinstance(text := known(call.get(0, "interpolation")), str):
        return m.data()
    return Const(f"${{{text}}}" if call.last_name == "II" else text)
