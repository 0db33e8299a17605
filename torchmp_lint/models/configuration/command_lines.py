"""The configuration file that an option gets from the project's shell scripts and READMEs."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...index.configuration.files import Format
from ...interpreter.heap import sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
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


def settings_for(m: Machine, names: Sequence[str]) -> dict[str, Value]:
    """The top level of the YAML file that a library's own option gets."""
    file = file_for(m, names)
    return by_name(m, load(m, file, Format.YAML, m.data)) if file else {}


def written_for(m: Machine, option: Invocation, default: Value | None) -> Value | None:
    """For an option of argparse or click."""
    names = [name for each in option.args if isinstance(name := known(each), str)]
    file = file_for(m, names, default)
    is_list = known(option.get(None, "nargs")) in ("*", "+")
    return sequence(m, [file]) if file and is_list else file


def for_parameter(m: Machine, name: str, default: Value | None) -> Flag | None:
    """For typer, fire and tyro, which name an option after a parameter."""
    return file_for(m, (name, f"--{name}", f"--{name.replace('_', '-')}"), default)


def _is_spelt(name: str, word: str) -> bool:
    """argparse takes the start of a long option for the whole. A bare file has no word."""
    if not word:
        return not name.startswith("-") and bool(_NAMES_CONFIGURATION.search(name))
    return name == word or (word.startswith("--") and len(word) > 2 and name.startswith(word))
