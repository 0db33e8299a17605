"""`LightningCLI`, which builds its classes from flags and a file, and then runs the Trainer."""

from __future__ import annotations

from ...index.configuration.files import Format
from ...interpreter.branching import on_each
from ...interpreter.heap import contents, entries, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.values import (
    FALSE,
    NONE,
    Class,
    External,
    Function,
    Kind,
    Obj,
    Value,
    known,
)
from ..configuration import command_lines
from ..configuration.reading import load
from ..configuration.targets import named
from ..configuration.trees import by_name
from ..processes import launching
from ..python.commands import flags_for
from ..registry import member

_CLASS = "class_path"


@member("lightning.cli.LightningCLI", "__init__")
def _run(m: Machine, cli: Obj, call: Invocation) -> Value:
    # The file may name the command's own class.
    is_first = m.singleton(_run, cli) is cli
    written = _written(m, call) if is_first else {}
    written |= by_name(m, written.get("fit"))

    def part(position: int, name: str, key: str) -> Value:
        given = call.get(position, f"{name}_class") or NONE
        return on_each(m, given, lambda cls: _built(m, cls, by_name(m, written.get(key))))

    options = launching.arguments(m, None, call.get(None, "trainer_defaults"))
    options.kwargs |= _arguments(m, by_name(m, written.get("trainer")))
    parts = {"model": part(0, "model", "model"), "datamodule": part(1, "datamodule", "data")}
    trainer = m.invoke(External("lightning.Trainer"), options)
    for name, value in {**parts, "trainer": trainer}.items():
        m.store.set(cli, cli.attrs, name, value)
    if call.get(None, "run") != FALSE:
        m.invoke(m.attribute(trainer, "fit"), Invocation(kwargs=parts))
    return NONE


def _written(m: Machine, call: Invocation) -> dict[str, Value]:
    """The file of a command, or else the last of the parser's default ones."""
    options = by_name(m, call.get(None, "parser_kwargs"))
    options |= by_name(m, options.get("fit"))
    defaults = contents(m, options.get("default_config_files"))
    if (given := command_lines.settings_for(m, ["--config", "-c"])) or not defaults:
        return given
    return by_name(m, load(m, defaults[-1], Format.YAML, m.data))


def _built(m: Machine, cls: Value, section: dict[str, Value]) -> Value:
    """The section holds the arguments of the class, or names another with its own."""
    if _CLASS in section:
        # A bare name is looked for among the subclasses that have been imported.
        cls = named(m, section[_CLASS]) if "." in str(known(section[_CLASS])) else m.unknown()
        section = by_name(m, section.get("init_args")) | by_name(m, section.get("dict_kwargs"))
    if not isinstance(cls, Class | External):
        return cls if cls == NONE else m.unknown()
    initialiser = cls.find("__init__") if isinstance(cls, Class) else None
    call = Invocation()
    if isinstance(initialiser, Function):
        call = flags_for(m, initialiser, is_bound=True)
    call.kwargs |= _arguments(m, section)
    return m.invoke(cls, call)


def _arguments(m: Machine, section: dict[str, Value]) -> dict[str, Value]:
    return {name: _argument(m, value) for name, value in section.items()}


def _argument(m: Machine, value: Value) -> Value:
    if _CLASS in (section := by_name(m, value)):
        return _built(m, NONE, section)
    if isinstance(value, Obj) and value.kind is Kind.LIST and value.exact:
        return sequence(m, [_argument(m, each) for _, each in entries(m, value)])
    return m.data() if "${" in str(known(value)) else value
