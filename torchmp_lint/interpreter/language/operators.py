"""Truth, comparison and arithmetic."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import Any, TypeGuard

from ...timeline.facts import Spread, State, Tag
from ...timeline.path_conditions import (
    ALWAYS,
    COMPARISONS,
    Condition,
    Subject,
    compared,
    compatible,
    truth_of,
    with_consequences,
)
from ...timeline.platforms import names_platform, subject_for
from ...timeline.values import (
    CONTAINERS,
    FALSE,
    NONE,
    NOTHING,
    SEQUENCES,
    TRUE,
    VAGUE,
    Choice,
    Const,
    External,
    Flag,
    Kind,
    Obj,
    Value,
    alternatives,
    computed,
    has_method,
    is_plain,
    join,
    known,
    objects,
    options,
    surely_set,
)
from .. import dataflow, heap, ranking, spreads
from ..branching import on_each
from ..invocation import Invocation
from ..machine import Machine
from ..symbols import MAX_TEXT, filled_in, is_setting, remembered, steady, text_from

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}
_ON_RANKS = ("+", "-", "//", "%")
# Each comparison as one of three, and whether it is that one's negation.
_NORMAL = {
    "==": ("==", False),
    "is": ("==", False),
    "!=": ("==", True),
    "is not": ("==", True),
    ">": (">", False),
    "<=": (">", True),
    ">=": (">=", False),
    "<": (">=", True),
    "in": ("in", False),
    "not in": ("in", True),
}
_ALWAYS_TRUE = (Tag.PREPROCESSOR, Tag.WORKER_INFO)
_NEVER_NONE = (Tag.COUNTER, Tag.DRAWN, *_ALWAYS_TRUE)
_OLDEST_PYTHON = (3, 10)
_LARGE = 2**40

Split = tuple[Condition | None, Condition | None]
"""What holds if a test is true and what if it is false. None where it cannot be."""


def test(m: Machine, value: Value) -> Split:
    return _split(m, value, "", None, lambda option: _truth(m, option))


def _split(
    m: Machine, value: Value, op: str, operand: object, decide: Callable[[Value], Split]
) -> Split:
    sides: tuple[list[Condition], list[Condition]] = ([], [])
    for condition, option in options(value):
        for side, predicates in zip(sides, decide(option), strict=True):
            if predicates is None:
                continue
            if predicates and condition and not compatible(predicates, condition):
                continue
            whole = with_consequences(predicates | condition, m.here.path)
            if whole is not None and (not whole or compatible(whole, m.here.path)):
                side.append(whole)
    true, false = ranking.side_of_test(m, sides[0]), ranking.side_of_test(m, sides[1])
    if true is None and false is None:
        return _either(Subject(m.tick()))
    if not isinstance(value, Choice) or true is None or false is None:
        return true, false
    if not compatible(true, false):
        return true, false
    # Nothing else tells the two sides apart, so that the next test of it would agree.
    own = compared(value.subject, op, operand, True)
    spreads.note_test(m, value)
    true, false = true | {own}, false | {own.negated()}
    return true if compatible(true, m.here.path) else None, false if compatible(
        false, m.here.path
    ) else None


def define_by_parts(whole: Choice, parts: list[Split], truth: bool) -> None:
    """Note that it has this truth if all the parts have, as `a and b` has."""
    enough = ALWAYS
    for true, false in parts:
        if true is None or false is None or compatible(true, false):
            return
        enough |= true if truth else false
    whole.subject.excludes = {compared(whole.subject, "", None, not truth): enough}


def as_tested(value: Value, truth: bool) -> Value:
    """A value that has this truth, so that each of its options has it too.

    A container that is false is empty, which a second test of the container itself would not know.
    """
    if not isinstance(value, Choice):
        return Const(()) if not truth and objects(value, *CONTAINERS) else value
    tested = (
        (
            condition | truth_of(option, truth) if _is_subject(option) else condition,
            as_tested(option, truth),
        )
        for condition, option in value.options
    )
    return Choice(tuple(tested), value.subject)


def _is_subject(value: Value) -> TypeGuard[Subject]:
    is_vague = isinstance(value, Obj) and value.kind in VAGUE and value.tag not in _ALWAYS_TRUE
    return is_vague or isinstance(value, Flag)


def _certain(answer: object) -> Split:
    return (ALWAYS, None) if answer else (None, ALWAYS)


def _either(subject: Subject, op: str = "", operand: object = None) -> Split:
    predicate = compared(subject, op, operand, True)
    return frozenset({predicate}), frozenset({predicate.negated()})


def _truth(m: Machine, value: Value) -> Split:
    if isinstance(value, Const):
        return _certain(value.value)
    if isinstance(value, External):
        return (
            _certain(False)
            if value.name == "typing.TYPE_CHECKING"
            else _either(subject_for(value.name))
        )
    if _is_subject(value):
        return _certain(value.choices[0]) if len(value.choices) == 1 else _either(value)
    if isinstance(value, Obj):
        if value.kind is Kind.TUPLE and value.exact:
            return _certain(value.items)
        sized = value.cls is not None and any(map(value.cls.find, ("__len__", "__bool__")))
        if sized or value.kind in (*CONTAINERS, Kind.TENSOR, Kind.PROXY):
            dataflow.read(m, [value])
            spread = value.spread if value.kind is Kind.TENSOR else Spread.UNKNOWN
            return _either(Subject(m.tick(), spread=spread))
    return _certain(True)


def boolean(m: Machine, split: Split) -> Value:
    true, false = split
    if true is None or false is None:
        return FALSE if true is None else TRUE
    return join([(true, TRUE), (false, FALSE)], m.tick()) or m.data()


def negation(m: Machine, value: Value) -> Value:
    true, false = test(m, value)
    return boolean(m, (false, true))


def is_comparison(op: str) -> bool:
    return op in _NORMAL


def compare(m: Machine, op: str, left: Value, right: Value) -> Value:
    normal, negated = _NORMAL[op]
    if not op.startswith("is") and (objects(left, Kind.TENSOR) or objects(right, Kind.TENSOR)):
        return dataflow.compute(m, [left, right], differentiable=False)
    if normal == "==" and isinstance(left, Const) and not isinstance(right, Const):
        left, right = right, left
    if normal == "==" and right == NONE and _may_be_none(m, left):
        return boolean(m, test(m, left)) if negated else negation(m, left)
    if normal == "==" and _is_other_type(m, left, right):
        return Const(negated)
    if normal == "in" and has_method(right, "__contains__"):
        m.call_method(right, "__contains__", left)
    if normal == "in" and isinstance(left, Const) and _has_known_options(right):
        return on_each(m, right, lambda each: compare(m, op, left, each))
    is_platform = isinstance(right, External) and names_platform(right.name)
    if normal == "in" and isinstance(left, Const) and (isinstance(right, Flag) or is_platform):
        normal, left, right = "contains", right, left
    if normal == "in" and (given := _is_given(m, left, right)) is not None:
        return Const(given != negated)
    if normal == "in" and isinstance(right, External):
        held = m.library.special(m, right, "__contains__", Invocation([left]))
        if held is not None:
            return negation(m, held) if negated else held
    # A list may change later, unless it is written in the test, as in `rank in [-1, 0]`.
    is_written = isinstance(right, Obj) and right.site.statement is m.here.frame.statement
    operand = _constant(right, any_container=is_written or bool(ranking.values_by_rank(m, left)))
    if operand is None:
        if normal == "==" and left is right and isinstance(left, Obj) and left.kind not in VAGUE:
            return Const(not negated)
        if (ranked := ranking.apply(m, normal, COMPARISONS[normal], [left, right])) is not None:
            return negation(m, ranked) if negated else ranked
        if is_setting(left) and is_setting(right):
            true, false = test(m, steady(m, normal, left, right))
            return boolean(m, (false, true) if negated else (true, false))
        result = dataflow.derived(m, [left, right])
        result.graph = NOTHING
        if normal == "in" or op.startswith("is"):
            result.spread = spreads.of_metadata(result.spread)
        return result
    true, false = _split(
        m, left, normal, operand.value, lambda each: _decide(m, normal, each, operand.value)
    )
    return boolean(m, (false, true) if negated else (true, false))


def has_affix(m: Machine, method: str, text: Value, affix: Value) -> Value | None:
    """`startswith` or `endswith`, if what is looked for is a constant."""
    if (wanted := _constant(affix, any_container=False)) is None:
        return None
    decide = partial(_decide, m, method, operand=wanted.value)
    return boolean(m, _split(m, text, method, wanted.value, decide))


def _may_be_none(m: Machine, value: Value) -> bool:
    """An optional library, or a variable such as `wandb.run`.

    No test for None spells out the name of a function or a class.
    """
    if not isinstance(value, External):
        return False
    is_spelt_out = "." in value.name and m.here.frame.unit.text(m.here.node).startswith(value.name)
    return is_spelt_out or value.is_optional


def _is_other_type(m: Machine, kind: Value, wanted: Value) -> bool:
    """`type(value) == dict`, of a value that is not even an instance of it."""
    given = kind.state.get(State.TYPE_OF) if isinstance(kind, Obj) else None
    return given is not None and m.call(External("builtins.isinstance"), given, wanted) == FALSE


def _is_given(m: Machine, name: Value, keywords: Value) -> bool | None:
    """`name in kwargs`, where all the keywords of the call are known, or a configured key."""
    if isinstance(name, Const) and isinstance(keywords, Obj) and keywords.tag is Tag.CONFIGURATION:
        return isinstance(keywords.items.get(name.value), Flag) or None
    if not (isinstance(name, Const) and isinstance(keywords, Obj) and keywords.tag is Tag.KEYWORDS):
        return None
    found = keywords.items.get(name.value)
    is_certain = keywords.exact and m.here.loops == keywords.loops and not isinstance(found, Choice)
    return found is not None if is_certain else None


def _constant(value: Value, *, any_container: bool) -> Const | None:
    kinds = SEQUENCES if any_container else (Kind.TUPLE,)
    if isinstance(value, Obj) and value.kind in kinds and value.exact:
        items = list(value.items.values())
        return Const(tuple(map(known, items))) if all(isinstance(i, Const) for i in items) else None
    return value if isinstance(value, Const) else None


def _decide(m: Machine, op: str, value: Value, operand: object) -> Split:
    if isinstance(value, Const):
        try:
            return _certain(COMPARISONS[op](value.value, operand))
        except TypeError:
            return _either(Subject(m.tick()))
    if operand is None and op == "==" and _is_never_none(value):
        return _certain(False)
    choices = value.choices if isinstance(value, Subject) and op in ("==", "in") else ()
    with suppress(TypeError):
        if choices and not any(COMPARISONS[op](each, operand) for each in choices):
            return _certain(False)
    least = value.least if isinstance(value, Obj) else None
    if op == "==" and least is not None and type(operand) is int and operand < least:
        return _certain(False)
    if value == External("sys.version_info") and op in (">", ">=") and _is_old(operand):
        return _certain(True)
    if isinstance(value, External):
        return _certain(False) if operand is None else _either(subject_for(value.name), op, operand)
    if isinstance(value, Flag) or (
        isinstance(value, Obj) and value.kind in VAGUE and not value.cls
    ):
        if op == "==" and type(operand) is bool:
            return truth_of(value, operand), truth_of(value, not operand)
        return _either(value, op, operand)
    return _certain(False) if operand is None else _either(Subject(m.tick()))


def _is_never_none(value: Value) -> bool:
    if isinstance(value, Obj) and (value.tag in _NEVER_NONE or value.text is not None):
        return True
    return isinstance(value, Subject) and value.never_none


def _is_old(version: object) -> bool:
    numbers = isinstance(version, tuple) and all(type(part) is int for part in version)
    return numbers and isinstance(version, tuple) and version < _OLDEST_PYTHON


def method_for(op: str, prefix: str = "") -> str:
    """The special method of a binary operator. Empty for one that is not followed."""
    return f"__{prefix}{_ARITHMETIC[op].__name__}__" if op in _ARITHMETIC else ""


def arithmetic(m: Machine, op: str, operands: list[Value]) -> Value:
    left, right = operands[0], operands[-1]
    if len(operands) == 2 and has_method(left, name := method_for(op)):
        return m.call_method(left, name, right)
    if op in ("*", "/", "//") and _is_zero(left) and _is_number(right):
        return left
    if op == "*" and _is_zero(right) and _is_number(left):
        return right
    if op in _ON_RANKS and (ranked := ranking.apply(m, op, _ARITHMETIC[op], operands)):
        return ranked
    is_known = all(isinstance(each, Const | Flag) for each in operands)
    if is_known and not spreads.spread_of(m, operands) and (folded := _fold(m, op, operands)):
        return folded
    if op == "%" and isinstance(known(left), str):
        fields = heap.contents(m, right, Kind.TUPLE) or [right]
        if (filled := filled_in(m, left, fields, {})) is not None:
            return filled
    if op in "+%" and (text := text_from(m, [left, m.data()])) is not None:
        return text
    # Of the things that count as lists, only sets and the keys of a dictionary have `&`.
    is_of_sets = op in "&|" or (op in "-^" and any(each.is_dict_view for each in objects(left)))
    if isinstance(left, Obj) and (left.tag is Tag.SET or (left.kind is Kind.LIST and is_of_sets)):
        result = m.new(Kind.DATA, tag=Tag.SET)
        result.in_hash_order = left.in_hash_order or heap.holds_strings(left)
        return result
    if (
        isinstance(left, Obj)
        and left.kind in CONTAINERS
        and (joined := _combine(m, op, left, right))
    ):
        return joined
    if op == "+" and len(operands) == 2 and _has_torchs_addition(left):
        return m.call(External("torch.utils.data.ConcatDataset"), heap.sequence(m, operands))
    if spreads.combines_with_agreed(m, op, operands):
        has_tensor = any(objects(each, Kind.TENSOR) for each in operands)
        agreed = dataflow.compute(m, operands, Kind.TENSOR if has_tensor else Kind.DATA)
        agreed.spread = Spread.AGREED
        return agreed
    if any(objects(each, Kind.TENSOR) for each in operands):
        return m.library.operate(m, operands)
    if len(operands) == 2 and _has_known_options(left) and known(right) is not None:
        return on_each(m, left, lambda each: arithmetic(m, op, [each, right]))
    if len(operands) == 2 and _has_known_options(right) and known(left) is not None:
        return on_each(m, right, lambda each: arithmetic(m, op, [left, each]))
    result = surely_set(dataflow.compute(m, operands, Kind.DATA))
    if op in ("+", "/") and len(operands) == 2:
        result.text = (left, right) if op == "+" else (left, Const("/"), right)
    return result


def _has_torchs_addition(value: Value) -> bool:
    datasets = objects(value, Kind.DATASET)
    return bool(datasets) and not any(each.cls and each.cls.find("__add__") for each in datasets)


def _is_zero(value: Value) -> bool:
    """Whether it is a count that is turned off, and so stays when it is scaled."""
    return isinstance(value, Flag) and type(value.default) is int and value.default == 0


def _is_number(value: Value) -> bool:
    if isinstance(value, Flag):
        return value.is_estimate
    return isinstance(value, Obj) and value.kind in VAGUE and not value.origin and is_plain(value)


def _has_known_options(value: Value) -> bool:
    return isinstance(value, Choice) and all(
        known(each) is not None for each in alternatives(value)
    )


def _fold(m: Machine, op: str, operands: list[Value]) -> Value | None:
    values = [known(each) for each in operands]
    if len(values) == 1:
        values.insert(0, 0)
    numbers = [value for value in values if isinstance(value, int | float)]
    textual = op in ("+", "/") and all(isinstance(value, str | PurePath) for value in values)
    if op not in _ARITHMETIC or not (textual or len(numbers) == 2):
        return None
    if any(abs(number) > _LARGE for number in numbers) or (op == "**" and abs(values[1]) > 64):
        return None
    if textual and sum(len(str(value)) for value in values) > MAX_TEXT:
        return None
    try:
        result = _ARITHMETIC[op](*values)
    except (TypeError, ArithmeticError):
        return None
    return remembered(m, op, operands, computed(result, operands, m.tick()))


def _combine(m: Machine, op: str, left: Obj, right: Value) -> Value | None:
    made = m.new(left.kind)
    if op == "|" and left.kind is Kind.DICT:
        heap.update(m, made, left)
        heap.update(m, made, right)
    elif op == "+" and left.kind in SEQUENCES:
        heap.extend(m, made, left)
        heap.extend(m, made, m.as_list(right))
    elif op == "*" and left.kind in SEQUENCES and left.items:
        times = known(right)
        count = times * len(left.items) if type(times) is int and times > 0 else None
        made = heap.many(m, heap.element(m, left), count)
        made.tag = Tag.REPEATED if heap.length(left) == 1 else None
    else:
        return None
    return made
