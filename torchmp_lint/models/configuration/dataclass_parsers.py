"""Parsers that make flags of a dataclass's fields: `HfArgumentParser` and `tyro.cli`."""

from __future__ import annotations

from collections.abc import Mapping

from ...index.configuration.files import Format
from ...interpreter.branching import on_each
from ...interpreter.heap import entries, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.symbols import flag
from ...syntax import nodes as ir
from ...timeline.facts import Tag
from ...timeline.values import (
    NONE,
    SEQUENCES,
    Class,
    Const,
    External,
    Function,
    Kind,
    Obj,
    Value,
    known,
    objects,
)
from ..python.commands import flags_for
from ..registry import ANY_METHOD, function, method
from ..tables.calls import Meaning
from . import command_lines
from .reading import load
from .trees import by_name, is_mapping

_FORMATS = {"parse_json_file": Format.JSON, "parse_yaml_file": Format.YAML}
_MAX_DEPTH = 6


def _instance(m: Machine, cls: Value, given: Mapping[str, Value] | None, depth: int = 0) -> Value:
    """With the values given, and flags for the other fields. With None, no field is known."""
    if isinstance(cls, External):
        return m.invoke(cls, Invocation(kwargs=dict(given or {}), open=not given))
    if not isinstance(cls, Class) or cls.fields is None or depth > _MAX_DEPTH:
        return m.unknown()
    if given is None:
        return m.invoke(cls, Invocation(kwargs={name: m.data() for name in cls.fields}))
    fields = {name: given.get(name) or _default(m, cls, name, depth) for name in cls.fields}
    if cls.library_base is None:
        return m.invoke(cls, Invocation(kwargs=fields))
    return m.invoke(cls, Invocation(kwargs={**given, **fields}, open=not given))


def _default(m: Machine, cls: Class, name: str, depth: int) -> Value:
    declared = cls.find(name)
    if isinstance(declared, Obj) and declared.tag is Tag.FIELD:
        factory = declared.attrs.get("default_factory")
        declared = m.call(factory) if factory else declared.attrs.get("default")
    if declared is None:
        return m.unknown()
    count = command_lines.count_for(m, command_lines.spellings(name), declared)
    return count or _as_flags(m, declared, depth)


def _as_flags(m: Machine, default: Value, depth: int) -> Value:
    if isinstance(default, Obj) and default.cls is not None and default.cls.fields is not None:
        if depth < _MAX_DEPTH:
            for name in default.cls.fields:
                value = _as_flags(m, m.attribute(default, name), depth + 1)
                m.store.set(default, default.attrs, name, value)
        return default
    return flag(m, default) if isinstance(default, Const) else default


@function(Meaning.DATACLASS_PARSER)
def _parser(m: Machine, call: Invocation) -> Value:
    parser = m.new(Kind.DATACLASS_PARSER, call.name)
    _keep_classes(m, parser, call)
    return parser


@method(Kind.DATACLASS_PARSER, "__init__")
def _keep_classes(m: Machine, parser: Obj, call: Invocation) -> None:
    given = call.get(0, "dataclass_types") or m.unknown()
    listed = [each for found in objects(given, *SEQUENCES) for _, each in entries(m, found)]
    for position, each in enumerate(listed or [given]):
        m.store.set(parser, parser.items, position, each)


def _parsed(m: Machine, parser: Obj, given: Mapping[str, Value] | None) -> list[Value]:
    return [
        on_each(m, cls, lambda each: _instance(m, each, given)) for cls in parser.items.values()
    ]


@method(Kind.DATACLASS_PARSER, "parse_args_into_dataclasses parse_args_and_config")
def _parse_arguments(m: Machine, parser: Obj, call: Invocation) -> Value:
    has_rest = known(call.get(1, "return_remaining_strings")) is True
    extras = [m.data()] if has_rest else []
    given = command_lines.settings_for(m, ["--config"]) if call.name.endswith("config") else {}
    return sequence(m, [*_parsed(m, parser, given), *extras], Kind.TUPLE)


@method(Kind.DATACLASS_PARSER, "parse_json_file parse_yaml_file parse_dict")
def _parse_file(m: Machine, parser: Obj, call: Invocation) -> Value:
    source = call.get(0, "json_file", "yaml_file", "args") or NONE
    if call.name in _FORMATS:
        name = source
        source = load(m, name, _FORMATS[call.name], m.data)
        if known(name) is None and not objects(source, Kind.DICT):
            # The user names the file, so it overrides the defaults as flags would.
            return sequence(m, _parsed(m, parser, {}), Kind.TUPLE)

    def parse(values: Value) -> Value:
        given = by_name(m, values) if is_mapping(values) else None
        return sequence(m, _parsed(m, parser, given), Kind.TUPLE)

    return on_each(m, source, parse)


@method(Kind.DATACLASS_PARSER, ANY_METHOD)
def _any_method(m: Machine, parser: Obj, call: Invocation) -> Value:
    return m.data()


@function(Meaning.TYRO)
def _tyro(m: Machine, call: Invocation) -> Value:
    if (default := call.get(None, "default")) is not None:
        return _as_flags(m, default, 0)

    def run(target: Value) -> Value:
        if not isinstance(target, Function):
            return _instance(m, target, {}) if isinstance(target, Class) else m.unknown()
        arguments = flags_for(m, target)
        for parameter in target.code.parameters:
            if parameter.name in target.defaults:
                arguments.kwargs[parameter.name] = _as_flags(m, target.defaults[parameter.name], 0)
            elif isinstance(parameter.annotation, ir.Name):
                cls = target.scope.attrs.get(parameter.annotation.id)
                if isinstance(cls, Class):
                    arguments.kwargs[parameter.name] = _instance(m, cls, {})
        return m.invoke(target, arguments)

    return on_each(m, call.get(0, "f") or NONE, run)
