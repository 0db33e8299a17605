"""Classes that only hold fields: pydantic's models, and copies of dataclasses."""

from __future__ import annotations

import re
from functools import partial

from ...interpreter.branching import on_each
from ...interpreter.heap import mapping, spread_keywords
from ...interpreter.invocation import Invocation
from ...interpreter.language.classes import field_default, field_options
from ...interpreter.machine import Machine
from ...timeline.events import Opaque
from ...timeline.values import (
    NONE,
    Class,
    External,
    Kind,
    Obj,
    Value,
    alternatives,
    is_plain,
    known,
    objects,
)
from ..registry import ANY_MAKER, function, member
from ..tables.calls import Meaning

_FROM_ENVIRONMENT = ("pydantic.BaseSettings", "pydantic_settings.BaseSettings")
_MODELS = ("pydantic.BaseModel", *_FROM_ENVIRONMENT)
_MAX_DEPTH = 4
_ONE_CLASS = re.compile(r"""["']?(?:Optional\[)?["']?(\w+)["']?(?:\]| *\| *None)?["']?""")


def _is_model(cls: Value | None) -> bool:
    base = cls.library_base if isinstance(cls, Class) else None
    return base is not None and base.name in _MODELS


def _fields(cls: Class | None) -> list[str]:
    if cls is None or not _is_model(cls):
        return (cls and cls.fields) or []
    names = (name for each in reversed(cls.mro) if each.node for name in each.node.fields)
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]


@member(_MODELS, "__init__")
def _fill(m: Machine, made: Obj, call: Invocation) -> Value:
    if made.cls is not None:
        may_be_given = call.open or made.maker in _FROM_ENVIRONMENT
        for name in _fields(made.cls):
            alias = known(field_options(made.cls, name).get("alias"))
            given = call.get(None, alias or name, name)
            if given is not None and (part := _model_of_field(made.cls, name)) is not None:
                given = on_each(m, given, partial(_as_model, m, part))
            value = given or field_default(m, made.cls.find(name), may_be_given)
            m.store.set(made, made.attrs, name, value)
    return NONE


def _model_of_field(cls: Class, name: str) -> Class | None:
    for each in cls.mro:
        if each.node is not None and name in each.node.fields:
            named = _ONE_CLASS.fullmatch(each.node.annotations[each.node.fields.index(name)])
            found = each.site.frame.scope.module.attrs.get(named[1]) if named else None
            return found if isinstance(found, Class) and _is_model(found) else None
    return None


def _as_model(m: Machine, cls: Class, value: Value) -> Value:
    """pydantic makes a model of a dictionary that such a field is given."""
    return _built(m, cls, value) if objects(value, Kind.DICT) else value


def _built(m: Machine, cls: Obj, values: Value) -> Value:
    given = Invocation()
    spread_keywords(m, given, values)
    return m.invoke(cls, given)


@member(ANY_MAKER, "model_validate parse_obj")
def _validate(m: Machine, cls: Obj, call: Invocation) -> Value | None:
    if not _is_model(cls):
        return None
    m.emit(Opaque())  # Its validators are not followed.
    return _built(m, cls, call.get(0, "obj") or m.unknown())


@member(ANY_MAKER, "model_validate_json parse_raw")
def _validate_json(m: Machine, cls: Obj, call: Invocation) -> Value | None:
    if not _is_model(cls):
        return None
    parsed = m.call(External("json.loads"), call.get(0, "json_data", "b") or m.unknown())
    return _validate(m, cls, Invocation([parsed]))


@member(_MODELS, "model_dump dict")
def _dump(m: Machine, model: Obj, call: Invocation) -> Value | None:
    return None if call.values or call.open else _as_dict(m, model, 0)


@function(Meaning.FIELDS_AS_DICT)
def _asdict(m: Machine, call: Invocation) -> Value:
    return on_each(m, call.get(0, "obj") or m.data(), lambda each: _as_dict(m, each, 0))


def _as_dict(m: Machine, value: Value, depth: int) -> Value:
    """It holds copies, of which only the plain ones are known."""
    if all(map(is_plain, alternatives(value))):
        return value if depth else m.data()
    fields = _fields(value.cls) if isinstance(value, Obj) and depth < _MAX_DEPTH else []
    found = {name: _as_dict(m, m.attribute(value, name), depth + 1) for name in fields}
    return mapping(m, found) if found else m.data()


@function(Meaning.REPLACE_FIELDS)
def _replace(m: Machine, call: Invocation) -> Value:
    def rebuilt(record: Value) -> Value:
        if not isinstance(record, Obj) or record.cls is None or record.cls.fields is None:
            return m.data()
        kept = {
            name: m.data() if call.open else m.attribute(record, name) for name in record.cls.fields
        }
        return m.invoke(record.cls, Invocation(kwargs=kept | call.kwargs))

    return on_each(m, call.get(0) or m.data(), rebuilt)
