"""Values that depend on how the program is run."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import PurePath

from ..source.configuration import is_configuration
from ..timeline.events import Choose
from ..timeline.facts import Tag
from ..timeline.path_conditions import IN_MAIN
from ..timeline.values import (
    NONE,
    Bound,
    Choice,
    Const,
    External,
    Flag,
    Kind,
    Obj,
    Value,
    alternatives,
    computed,
    join,
    known,
)
from .branching import on_each
from .machine import Machine

_FIELD = re.compile(r"\{(\w*)\}|%s")
MAX_TEXT = 1000


def flag(m: Machine, default: Value | None, convert: Value | None = None) -> Value:
    """A setting that has this value unless the user gives another."""
    if default is None:
        return m.data()

    def soften(value: Value) -> Value:
        plain = known(value)
        if isinstance(plain, str) and plain.isdigit() and convert == External("builtins.int"):
            plain = int(plain)
        if isinstance(plain, str) and convert == External("pathlib.Path"):
            plain = PurePath(plain)
        if plain is None:
            unset = m.data()
            unset.is_none_by_default = value == NONE
            return unset
        return computed(plain, [value], 0) if isinstance(value, Flag) else Flag(plain)

    return on_each(m, default, soften)


def is_setting(value: Value) -> bool:
    """Whether it is fixed for the life of a process, by the code or by the user."""
    if isinstance(value, Obj):
        return value.tag in (Tag.SETTING, Tag.STEADY)
    return isinstance(value, Const | Flag)


def remembered(m: Machine, operation: Hashable, operands: Sequence[Value], result: Value) -> Value:
    """An operation on the same settings gives the same result, so that two tests of it agree."""
    if isinstance(result, Const) or not all(map(is_setting, operands)):
        return result
    return m.singleton((operation, *operands), result)


def as_before(m: Machine, found: Value, *source: Hashable) -> Value:
    """A choice that is read from the same place again is one subject, so that its tests agree."""
    if not isinstance(found, Choice):
        return found
    first = m.singleton(source, found)
    assert isinstance(first, Choice)
    return Choice(found.options, first.subject)


def steady(m: Machine, operation: Hashable, *operands: Value) -> Value:
    """What is not known of the way in which a process is run, but stays as it is."""
    return remembered(m, operation, operands, m.new(Kind.DATA, tag=Tag.STEADY))


def chosen_by(m: Machine, name: Value | None, found: Value, rivals: Iterable[Value] = ()) -> Value:
    """What was looked up under a name. Fixes have to know if that name is only a default."""
    if not isinstance(name, Flag):
        return found
    for each in alternatives(found):
        is_data = isinstance(each, Obj) and (
            each.kind is Kind.DATA or each.tag is Tag.CONFIGURATION
        )
        is_alike = _is_torchs(each) and all(map(_is_torchs, rivals))
        if not (is_data or is_alike or isinstance(each, Const | Flag)):
            m.emit(Choose(each.function if isinstance(each, Bound) else each, name))
    return found


def _is_torchs(value: Value) -> bool:
    """One of torch's layers or optimizers is as good as another."""
    return isinstance(value, External) and value.name.startswith(("torch.", "torchvision."))


def by_main(m: Machine, in_main: Value, on_import: Value) -> Value:
    """One value in the main process, and another where a spawned worker imports the script."""
    arms = [(frozenset({IN_MAIN}), in_main), (frozenset({IN_MAIN.negated()}), on_import)]
    return join(arms, m.tick()) or in_main


def text_from(m: Machine, parts: list[Value]) -> Value | None:
    """A string made of these parts, if they are constants or flags, or it names a CUDA device."""
    if all(isinstance(part, Const) or isinstance(known(part), str | PurePath) for part in parts):
        text = "".join(str(known(part)) for part in parts)
        return computed(text, parts, m.tick()) if len(text) < MAX_TEXT else None
    head = known(parts[0])
    return Flag("cuda", m.tick()) if isinstance(head, str) and head.startswith("cuda") else None


def filled_in(
    m: Machine, template: Value, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value | None:
    """A name from a template, such as `"conf/{}.yaml".format(name)` or `"models.%s" % name`."""
    pieces = _FIELD.split(known(template))
    named = {str(position): each for position, each in enumerate(args)} | dict(keywords)
    values = [named.get(field or str(n), NONE) for n, field in enumerate(pieces[1::2])]
    if not values or not all(isinstance(known(each), str | PurePath) for each in values):
        return None
    pieces[1::2] = [str(known(each)) for each in values]
    text = "".join(pieces)
    return computed(text, [template, *values], m.tick()) if is_name(text) else None


def is_name(text: str) -> bool:
    """That of a module, a class or a configuration file. Other text is not worth working out."""
    is_file = is_configuration(text) and {*"{%"}.isdisjoint(text)
    return len(text) < MAX_TEXT and (is_file or all(map(str.isidentifier, text.split("."))))


def folder_above(path: PurePath) -> PurePath:
    """A relative path stands for a resolved one too, so the working folder has a parent."""
    return path / ".." if path.name in ("", "..") and not path.is_absolute() else path.parent
