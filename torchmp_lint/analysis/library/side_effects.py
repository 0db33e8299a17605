"""What library calls do besides their meaning: to their arguments, and to the whole process."""

from __future__ import annotations

from ...knowledge import names
from ...lowering import nodes as ir
from ..events import Hashing, Setting
from ..inheritance import PERHAPS, changed
from ..machine import Invocation, Machine
from ..values import CONTAINERS, VAGUE, Const, Kind, Obj, objects

_CHANGEABLE = (*CONTAINERS, *VAGUE, Kind.INSTANCE)


def result_is_dropped(m: Machine) -> bool:
    return isinstance(m.frame.statement, ir.Evaluate) and m.frame.statement.value is m.node


def note_call(m: Machine, call: Invocation) -> None:
    given = objects(call.get(0))
    is_foreign_view = call.name.startswith("numpy.") and objects(call.get(0), Kind.SHARED_VALUE)
    if is_foreign_view or names.is_setting(call.name) or call.last_name == "_new_shared":
        m.emit(Setting(call.name))
    elif call.name == "builtins.hash" and not _defines_hash(m):
        m.emit(Hashing())
    elif result_is_dropped(m) and not names.only_reads(call.name):
        # It is called for what it changes, as `shuffle(rows)` is.
        for each in given:
            if each.kind in _CHANGEABLE:
                changed(m, each, PERHAPS)


def _defines_hash(m: Machine) -> bool:
    return m.frame.function is not None and m.frame.function.code.name == "__hash__"


def note_order(m: Machine, values: Obj) -> None:
    """The order of a set follows the hashes of its strings, which spawn does not inherit."""
    consumer = m.frame.library_calls.get(m.node, "") if isinstance(m.node, ir.Call) else ""
    numbers = (
        values.exact
        and values.kind is Kind.LIST
        and all(
            isinstance(each, Const) and isinstance(each.value, int)
            for each in values.items.values()
        )
    )
    if not numbers and not names.ignores_order(consumer):
        m.emit(Hashing(is_order=True))
