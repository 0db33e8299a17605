"""What library calls do besides their meaning: to their arguments, and to the whole process."""

from __future__ import annotations

from itertools import filterfalse
from pathlib import PurePath

from ..interpreter.inheritance import changed
from ..interpreter.invocation import Invocation
from ..interpreter.machine import Machine
from ..syntax import nodes as ir
from ..timeline.effects import Effect
from ..timeline.events import Hashing, LibraryCall, Setting
from ..timeline.facts import GlobalGenerator, LastSeed, ProcessState, Reach, Tag, Whole
from ..timeline.frames import Frame
from ..timeline.values import CONTAINERS, NONE, VAGUE, Const, External, Kind, Obj, Value, objects
from .registry import special
from .tables import names
from .tables.call_effects import Behaviour, behaviour_of, behaviour_of_method

_IMMUTABLE = frozenset(f"builtins.{name}" for name in "str int float bool len".split())
_OF_LOGGING = ("handlers", "filters", "formatter", "terminator")
_SEEDS = ("random_state", "generator", "seed")
_CHANGEABLE = (*CONTAINERS, *VAGUE, Kind.INSTANCE)


def result_is_dropped(m: Machine) -> bool:
    return (
        isinstance(m.here.frame.statement, ir.Evaluate)
        and m.here.frame.statement.value is m.here.node
    )


def result_is_lost(m: Machine) -> bool:
    """Whether it is dropped here, or by the callers that it is returned to."""
    for site in reversed(m.site.stack()):
        match site.statement:
            case ir.Evaluate(value=value) if value is site.node:
                return True
            case ir.Jump(kind="return", value=value) if value is site.node:
                if _is_called_by_name(site.frame):
                    continue
        break
    return False


def _is_called_by_name(frame: Frame) -> bool:
    """A library that calls a hook takes its result, whatever the program does with its own."""
    if frame.function is None or frame.call is None:
        return False
    return ir.called_name(frame.call.node) == frame.function.code.name


def note_call(m: Machine, call: Invocation) -> None:
    """A call of a library's function that is no launcher."""
    behaviour = behaviour_of(call.name)
    if "seed" in call.last_name and not names.is_harmless(call.name):
        for generator in GlobalGenerator:
            m.configure(LastSeed(generator), m.data())
    if call.name == "resource.setrlimit" and call.get(0) == External("resource.RLIMIT_NOFILE"):
        limits = [each.items.get(0) for each in objects(call.get(1), Kind.TUPLE)]
        m.configure(ProcessState.OPEN_FILES, next(iter(limits), None) or m.data())
    if call.name.startswith("numpy.") and objects(call.get(0), Kind.SHARED_VALUE):
        m.emit(Setting(call.name, Reach.FORK))
    elif call.name == "builtins.hash" and not _defines_hash(m):
        m.emit(Hashing())
    else:
        _record(m, call.name, behaviour, call)
    if result_is_dropped(m) and not behaviour.keeps_arguments:
        # It is called for what it changes, as `shuffle(rows)` is.
        for each in filterfalse(is_immutable, objects(call.get(0), *_CHANGEABLE)):
            changed(m, each, Whole.PERHAPS)


def is_immutable(value: Obj) -> bool:
    maker = value.site.library_name
    return value.kind is Kind.DATA and (maker in _IMMUTABLE or maker.startswith("os.path."))


def note_method(m: Machine, receiver: Value, call: Invocation) -> None:
    """A call of a method of a library's object, such as a path or a logger."""
    behaviour = behaviour_of_method(call.name)
    if call.name in ("append", "insert") and isinstance(receiver, Obj) and receiver.member_of:
        note_attribute(m, *receiver.member_of)
    if behaviour.effect is Effect.CONFIGURE:
        _record(m, f"logging.{call.name}", behaviour, call)
    elif behaviour.effect:
        _record(m, call.name, behaviour, call.with_args([receiver]))


def note_attribute(m: Machine, owner: Value, name: object) -> None:
    """A change to an attribute of a library's object."""
    if isinstance(owner, Obj) and owner.maker.startswith("logging.") and name in _OF_LOGGING:
        m.emit(Setting(f"logging.{name}", Reach.LIBRARY))


def note_store(m: Machine, name: str, value: Value) -> None:
    """An assignment to a library's variable, or to an item of one."""
    behaviour = behaviour_of(name)
    is_listed = behaviour.effect is Effect.CONFIGURE
    m.emit(Setting(name, _reach(behaviour, [value]) if is_listed else Reach.IMPORT))


def _record(m: Machine, name: str, behaviour: Behaviour, call: Invocation) -> None:
    effect = behaviour.effect
    is_seeded = effect is Effect.DRAW and call.get(None, *_SEEDS) not in (None, NONE)
    if effect is Effect.CONFIGURE:
        m.emit(Setting(name, _reach(behaviour, call.values)))
    elif effect and not is_seeded and (m.at_import or effect is not Effect.PRINT):
        constants = (each.value for each in call.args[:2] if isinstance(each, Const))
        paths = [str(each) for each in constants if isinstance(each, str | PurePath)]
        # The second argument of `open` is its mode, and a rename has two paths.
        is_first = effect is Effect.READ_FILE and isinstance(call.get(0), Const)
        is_only = effect is Effect.WRITE_FILE and len(paths) == 1
        m.emit(LibraryCall(name, effect, paths[0] if paths and (is_first or is_only) else None))


def _reach(behaviour: Behaviour, given: list[Value]) -> Reach:
    """The runtime carries stock streams, handlers and formatters, and not the program's own."""
    is_own = any(each.cls is not None or each.kind is Kind.UNKNOWN for each in _parts(given))
    return Reach.IMPORT if is_own and behaviour.reach is Reach.RUNTIME else behaviour.reach


def _parts(values: list[Value]) -> list[Obj]:
    outer = [each for value in values for each in objects(value)]
    return outer + [o for each in outer for item in each.items.values() for o in objects(item)]


def _defines_hash(m: Machine) -> bool:
    return m.here.frame.function is not None and m.here.frame.function.code.name == "__hash__"


@special((Kind.LIST, Kind.DATA), "__iter__")
def _note_order(m: Machine, values: Obj, call: Invocation) -> None:
    """The order of a set follows the hashes of its strings, which spawn does not inherit."""
    if values.tag is not Tag.SET:
        return
    consumer = m.site.library_name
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
