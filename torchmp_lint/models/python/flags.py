"""Where settings come from: command-line flags and the environment."""

from __future__ import annotations

from ...interpreter.heap import contents, entries, leaves, sequence
from ...interpreter.inheritance import changed, observe
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...interpreter.ranking import known_by_rank
from ...interpreter.symbols import flag, is_name
from ...source.configuration import is_configuration
from ...timeline.facts import EnvironmentVariable, LibraryGlobal, ProcessState, Tag, Trait, Whole
from ...timeline.path_conditions import Subject, truth_of
from ...timeline.ranks import RANK
from ...timeline.values import (
    NONE,
    SEQUENCES,
    TRUE,
    Const,
    External,
    Flag,
    Function,
    Kind,
    Obj,
    Value,
    join,
    known,
    objects,
)
from ..configuration import command_lines
from ..registry import ANY_METHOD, function, method
from ..tables.calls import Meaning
from ..tables.collectives import RANK_FLAGS, RANK_VARIABLES, SIZE_VARIABLES
from ..tables.torch_api import THREAD_VARIABLES
from . import converters, files

_SWITCHES = {"store_true": False, "store_false": True}
_PLAIN_TYPES = (
    None,
    *map(External, "builtins.int builtins.float builtins.str pathlib.Path".split()),
)
_CORE_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "NSLOTS")
"""A cluster's scheduler sets them, so a default says nothing of a real run."""
_FILE_TYPES = ("argparse.FileType", "click.File")


def _destination(call: Invocation) -> str | None:
    names = [name for each in call.args if isinstance(name := known(each), str)]
    long = [name for name in names if name.startswith("--")]
    # Click takes the parameter's own name after those of the options.
    bare = [name for name in names if not name.startswith("-")]
    name = known(call.get(None, "dest")) or next(iter(bare or long or names), None)
    return name.lstrip("-").replace("-", "_") if isinstance(name, str) else None


def _value(m: Machine, option: Invocation, default: Value | None) -> Value:
    written = command_lines.written_for(m, option, default)
    if isinstance(written, Obj):
        return written
    names = contents(m, default, Kind.LIST)
    if names and all(isinstance(name := known(each), str) and is_name(name) for each in names):
        return sequence(m, [flag(m, each) for each in names])
    convert = option.get(None, "type")
    value = flag(m, written or default, convert)
    if isinstance(value, Flag):
        value.declared = m.site
    is_opened = isinstance(convert, Obj) and convert.maker in _FILE_TYPES
    return (
        files.named(m.new(Kind.FILE, "builtins.open", Tag.READ_TEXT), value) if is_opened else value
    )


@function(Meaning.PARSER)
def _parser(m: Machine, call: Invocation) -> Value:
    parser = m.new(Kind.PARSER)
    for parent in leaves(m, [call.get(None, "parents") or NONE]):
        parser.items.update(parent.items)
        parser.tag = parser.tag or parent.tag
    return parser


@method(Kind.PARSER, "add_argument add")
def _add_argument(m: Machine, parser: Obj, call: Invocation) -> Value:
    default, action = call.get(None, "default"), known(call.get(None, "action"))
    if default is None and action in _SWITCHES:
        default = Const(_SWITCHES[action])
    if action is None and "action" in call.kwargs and not _is_argparses(call.kwargs["action"]):
        m.store.update(parser, exact=False)  # The program's own action may set any option.
        m.store.forget_choices(parser.items)
    if not all(converters.gives_plain_data(call.get(None, each)) for each in ("type", "action")):
        m.store.update(parser, tag=Tag.CONVERTED)
    if (name := _destination(call)) is not None:
        is_rank = not RANK_FLAGS.isdisjoint(map(known, call.args))
        value = known_by_rank(m, RANK) if is_rank else _value(m, call, default)
        if isinstance(value, Obj) and not is_rank:
            value.tag = Tag.SETTING
            value.view_of = next(iter(objects(default, Kind.LIST, Kind.DICT)), None)
        # Another subcommand or option may give it other values.
        if isinstance(value, Subject) and not is_rank and name not in parser.items:
            value.choices = _choices(m, call, default)
            value.never_none = parser.exact and _is_always_set(call, default)
        m.store.set(parser, parser.items, name, value)
    changed(m, parser, Whole.CONTENTS)
    return m.data()


def _is_argparses(action: Value) -> bool:
    return isinstance(action, External) and action.name.startswith("argparse.")


def _is_always_set(option: Invocation, default: Value | None) -> bool:
    """Whether no command line leaves it None. The program's own `type` or `action` might."""
    is_positional = not str(known(option.get(0))).startswith("-")
    is_given = option.get(None, "required") == TRUE or (is_positional and known(option.get(0)))
    return (
        not option.open
        and bool(is_given or (isinstance(default, Const) and default != NONE))
        and option.get(None, "type") in _PLAIN_TYPES
        and option.get(None, "nargs") in (None, Const("+"))
        and (known(option.get(None, "action")) in _SWITCHES or "action" not in option.kwargs)
    )


def _choices(m: Machine, option: Invocation, default: Value | None) -> tuple[object, ...]:
    """If they are all written out. argparse does not hold the default to them."""
    listed, action = option.get(None, "choices"), known(option.get(None, "action"))
    if action in _SWITCHES and default == Const(not _SWITCHES[action]):
        return (known(default),)  # The switch sets what it already is.
    is_single = not option.open and option.kwargs.keys().isdisjoint(("nargs", "action"))
    if not (is_single and isinstance(listed, Obj) and listed.kind in SEQUENCES and listed.exact):
        return ()
    values = [*(each for _, each in entries(m, listed)), default or NONE]
    is_written = listed.site.statement is m.here.frame.statement
    are_constant = all(isinstance(each, Const) for each in values)
    # It converts a default that is text.
    is_converted = isinstance(known(default), str) and default not in values[:-1]
    return tuple(map(known, values)) if is_written and are_constant and not is_converted else ()


@method(Kind.PARSER, "set_defaults")
def _set_defaults(m: Machine, parser: Obj, call: Invocation) -> None:
    if call.open:
        m.store.forget_choices(parser.items)
    for name, value in call.kwargs.items():
        if isinstance(value, Const | Flag):
            value = flag(m, value)
        elif name in parser.items:
            # Each subcommand sets its own function, and one run takes one of them.
            chosen = Subject()
            arms = [(truth_of(chosen), value), (truth_of(chosen, False), parser.items[name])]
            value = join(arms, m.tick()) or value
        m.store.set(parser, parser.items, name, value)


@method(Kind.PARSER, "parse_args parse_known_args")
def _parse_args(m: Machine, parser: Obj, call: Invocation) -> Value:
    namespace = m.new(Kind.DATA, "argparse.Namespace", parser.tag)
    namespace.attrs.update(entries(m, parser))
    observe(m, parser, Whole.CONTENTS, namespace)
    for given in objects(call.get(1, "namespace")):
        if given.cls is None:
            m.store.forget_choices(namespace.attrs)  # What it has already takes no default.
        for name, value in namespace.attrs.items():
            m.set_attribute(given, str(name), value)
        namespace = given
    return (
        namespace if call.name == "parse_args" else sequence(m, [namespace, m.data()], Kind.TUPLE)
    )


@method(Kind.PARSER, "error")
def _refuse(m: Machine, parser: Obj, call: Invocation) -> Value:
    return m.call(External("sys.exit"), Const(2))


@method(Kind.PARSER, "add_subparsers")
def _add_subparsers(m: Machine, parser: Obj, call: Invocation) -> Value:
    m.store.update(parser, exact=False)  # A run lacks the options of the other subcommands.
    return parser


@method(Kind.PARSER, ANY_METHOD)
def _same_parser(m: Machine, parser: Obj, call: Invocation) -> Value:
    """Groups and subcommands all end up in the one namespace."""
    return parser


@function(Meaning.CLICK_OPTION)
def _click_option(m: Machine, call: Invocation) -> Value:
    option = m.new(Kind.OPTION)
    if (name := _destination(call)) is not None:
        default = call.get(None, "default")
        if (
            "callback" in call.kwargs
            and isinstance(known(default), str)
            and not is_configuration(known(default))
        ):
            default = None  # It may parse the text into anything.
        option.items[name.partition("/")[0]] = _value(m, call, default)
    return option


@method(Kind.OPTION, "__call__")
def _apply_option(m: Machine, option: Obj, call: Invocation) -> Value | None:
    for command in call.args:
        if isinstance(command, Function):
            given = {str(name): value for name, value in option.items.items()}
            m.store.update(command, defaults={**command.defaults, **given})
            m.store.update(command, traits=command.traits | {Trait.OTHER_SIGNATURE})
    return call.get(0)


@function(Meaning.ABSL_FLAG)
def _define_flag(m: Machine, call: Invocation) -> Value:
    name = f"absl.flags.FLAGS.{known(call.get(0, 'name'))}"
    m.configure(LibraryGlobal(name), flag(m, call.get(1, "default")))
    return m.data()


def get_variable(m: Machine, name: Value, default: Value | None) -> Value:
    if known(name) in RANK_VARIABLES:
        return known_by_rank(m, ("0", "1"))
    if known(name) in SIZE_VARIABLES:
        return known_by_rank(m, ("2", "2"))
    key = EnvironmentVariable(known(name))
    is_core_count = known(name) in _CORE_VARIABLES
    return m.setting(key) or m.singleton(key, flag(m, None if is_core_count else default))


def set_variable(m: Machine, name: object, value: Value) -> None:
    m.configure(EnvironmentVariable(name), value)
    if name in THREAD_VARIABLES and not m.imports.has_torch:
        count = known(value)
        m.configure(ProcessState.THREADS, Const(int(count)) if str(count).isdigit() else m.data())


@function(Meaning.GET_ENVIRONMENT)
def _getenv(m: Machine, call: Invocation) -> Value:
    return get_variable(m, call.get(0, "key") or NONE, call.get(1, "default"))


@function(Meaning.SET_ENVIRONMENT)
def _setenv(m: Machine, call: Invocation) -> Value:
    if call.last_name == "setdefault":
        set_variable(m, known(call.get(0)), call.get(1) or m.data())
    else:
        given = [pair for each in objects(call.get(0), Kind.DICT) for pair in entries(m, each)]
        for name, value in (*given, *call.kwargs.items()):
            set_variable(m, name, value)
    return m.data()


@function(Meaning.CPU_COUNT)
def _cpu_count(m: Machine, call: Invocation) -> Value:
    return Flag(8, is_estimate=True)
