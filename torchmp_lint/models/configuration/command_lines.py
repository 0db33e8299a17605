"""The file or the worker count that an option gets from the project's shell scripts and READMEs."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...index.configuration.files import Format
from ...interpreter.heap import sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...source.commands import WORKER_OPTION
from ...timeline.facts import ProcessState
from ...timeline.values import Flag, Value, known
from .reading import load, locate
from .trees import by_name

_NAMES_CONFIGURATION = re.compile(r"conf|cfg|setting|param|ya?ml|json|toml", re.IGNORECASE)


def given_to(m: Machine, names: Sequence[str]) -> list[str]:
    """What the commands give to an option with these spellings, or at an index of `sys.argv`."""
    arguments = known(m.setting(ProcessState.ARGUMENTS)) or ()
    return [file for word, file in arguments if any(_is_spelt(name, word) for name in names)]


def file_for(m: Machine, names: Sequence[str], default: Value | None = None) -> Flag | None:
    """The first that is there, unless the option's own default is."""
    files = given_to(m, names)
    if not files or locate(m, known(default)):
        return None
    return next((Flag(each) for each in files if locate(m, each)), None)


def count_for(m: Machine, names: Sequence[str], default: Value | None) -> Flag | None:
    """The workers that a command asks for, if the option's default would have none or one."""
    if known(default) not in (0, 1) or not any(map(WORKER_OPTION.fullmatch, names)):
        return None
    counts = known(m.setting(ProcessState.WORKER_COUNTS)) or ()
    raised = (each for each in counts if each.option in names and each.count > known(default))
    return next((Flag(each.count, lines=(each.line,)) for each in raised), None)


def spellings(parameter: str) -> tuple[str, ...]:
    """Those of an option that is named after a parameter or a field."""
    return parameter, f"--{parameter}", f"--{parameter.replace('_', '-')}"


def settings_for(m: Machine, names: Sequence[str]) -> dict[str, Value]:
    """The top level of the YAML file that a library's own option gets."""
    file = file_for(m, names)
    return by_name(m, load(m, file, Format.YAML, m.data)) if file else {}


def written_for(m: Machine, option: Invocation, default: Value | None) -> Value | None:
    """For an option of argparse or click."""
    names = [name for each in option.args if isinstance(name := known(each), str)]
    file = file_for(m, names, default) or count_for(m, names, default)
    is_list = known(option.get(None, "nargs")) in ("*", "+")
    return sequence(m, [file]) if file and is_list else file


def for_parameter(m: Machine, name: str, default: Value | None) -> Flag | None:
    """For typer, fire and tyro, which name an option after a parameter."""
    return file_for(m, spellings(name), default) or count_for(m, spellings(name), default)


def _is_spelt(name: str, word: str) -> bool:
    """argparse takes the start of a long option for the whole. A bare file has no word."""
    if not word:
        return not name.startswith("-") and bool(_NAMES_CONFIGURATION.search(name))
    return name == word or (word.startswith("--") and len(word) > 2 and name.startswith(word))
