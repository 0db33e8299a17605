"""What library calls do besides their meaning: to their arguments, and to the whole process."""

from __future__ import annotations

from ..interpreter.inheritance import changed
from ..interpreter.invocation import Invocation
from ..interpreter.machine import Machine
from ..syntax import nodes as ir
from ..timeline.events import Cuda, Hashing, Setting
from ..timeline.facts import GlobalGenerator, LastSeed, Tag, Whole
from ..timeline.values import CONTAINERS, VAGUE, Const, Kind, Obj, known, objects
from .registry import special
from .tables import names

_CHANGEABLE = (*CONTAINERS, *VAGUE, Kind.INSTANCE)


def result_is_dropped(m: Machine) -> bool:
    return (
        isinstance(m.here.frame.statement, ir.Evaluate)
        and m.here.frame.statement.value is m.here.node
    )


def note_call(m: Machine, call: Invocation) -> None:
    given = objects(call.get(0))
    if "seed" in call.last_name and not names.is_harmless(call.name):
        for generator in GlobalGenerator:
            m.configure(LastSeed(generator), m.data())
    is_foreign_view = call.name.startswith("numpy.") and objects(call.get(0), Kind.SHARED_VALUE)
    if is_foreign_view or names.is_setting(call.name):
        m.emit(Setting(call.name))
    elif names.is_lost_by_spawn(call.name):
        m.emit(Setting(call.name, is_repeatable=False))
    elif call.name == "accelerate.Accelerator" and _takes_gpu(m, call):
        m.emit(Cuda("chooses its GPU", uses=True))
    elif call.name == "builtins.hash" and not _defines_hash(m):
        m.emit(Hashing())
    elif result_is_dropped(m) and not names.only_reads(call.name):
        # It is called for what it changes, as `shuffle(rows)` is.
        for each in given:
            if each.kind in _CHANGEABLE:
                changed(m, each, Whole.PERHAPS)


def _takes_gpu(m: Machine, call: Invocation) -> bool:
    launch = m.here.process.launch
    is_rank = launch is not None and launch.launcher.name == "notebook_launcher"
    return is_rank and known(call.get(None, "cpu") or Const(False)) is False


def _defines_hash(m: Machine) -> bool:
    return m.here.frame.function is not None and m.here.frame.function.code.name == "__hash__"


@special((Kind.LIST, Kind.DATA), "__iter__")
def _note_order(m: Machine, values: Obj, call: Invocation) -> None:
    """The order of a set follows the hashes of its strings, which spawn does not inherit."""
    if values.tag is not Tag.SET:
        return
    consumer = (
        m.here.frame.library_calls.get(m.here.node, "") if isinstance(m.here.node, ir.Call) else ""
    )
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
