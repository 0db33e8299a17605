"""The runs of a Hydra app that are checked: the default one, and one that the project writes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from posixpath import join
from typing import NamedTuple

from ...diagnostics.finding import Excerpt
from ...interpreter.machine import Machine
from ...source.commands import HYDRA_NAME, WORKER_OPTION, Overrides
from ...timeline.events import ConfigurationRead, Setting
from ...timeline.facts import ProcessState, Reach
from ...timeline.values import NONE, Obj, Value, is_section, known, reached_from
from . import command_lines
from .defaults_lists import Composer
from .interpolation import asks_hydra, keys_of, resolve
from .omegaconf import override


class Run(NamedTuple):
    name: str
    composer: Composer
    configuration: Obj


def compose(
    m: Machine,
    folder: Value | None,
    name: object,
    overrides: Sequence[tuple[str, tuple[Excerpt, ...]]] = (),
) -> Run | None:
    """None if the primary file is not known, or cannot be read."""
    if not isinstance(place := known(folder), Path):
        return None
    composer = Composer(m, place)
    if name is None and place.suffix == ".yaml":
        composer, name = Composer(m, place.parent, is_legacy=True), place.name
    values = [(text, lines) for text, lines in overrides if not composer.choose(text)]
    if not isinstance(name, str) or (whole := composer.compose(name)) is None:
        return None
    for text, lines in values:
        override(m, whole, text, lines)
    if composer.has_choices or any(map(asks_hydra, reached_from([whole]))):
        m.emit(ConfigurationRead(may_ask_hydra=True))
    return Run(name, composer, resolve(m, whole))


def of_main(m: Machine, folder: Value, name: Value) -> Sequence[Value]:
    """The configuration of each. If the decorator names no file that is there, a command may."""
    names = (known(name), *command_lines.given_to(m, [HYDRA_NAME]))
    plain = next(filter(None, (compose(m, folder, each) for each in names)), None)
    is_unread = plain is None and name != NONE
    if is_unread or (plain is not None and plain.composer.sets_up_logging):
        m.emit(Setting("logging.config.dictConfig", Reach.LIBRARY))
    if plain is None:
        return [m.unknown()]
    for command in known(m.setting(ProcessState.OVERRIDES)) or ():
        given = [(text, (line,)) for text, line in command.given]
        if _adds_to(plain, command) and (run := compose(m, folder, plain.name, given)):
            filled = plain.composer.unchosen.keys() - run.composer.unchosen.keys()
            can_run_plain = not any(plain.composer.unchosen[group] for group in filled)
            return [plain.configuration] * can_run_plain + [run.configuration]
    return [plain.configuration]


def _adds_to(plain: Run, command: Overrides) -> bool:
    """Whether it gives a group its first option or turns workers on, and can be run as written."""
    if Path(command.name or plain.name).stem != Path(plain.name).stem:
        return False
    composer, adds = plain.composer, False
    for key, _, value in (text.partition("=") for text, _ in command.given):
        group = key.lstrip("+").partition("@")[0]
        if not composer.is_group(group):
            adds |= value.isdecimal() and value != "0" and _has_no_workers(plain, group)
        elif value != "null" and not composer.has(join(group, value)):
            return False
        else:
            adds |= key.startswith("+") or group in composer.unchosen
    return adds


def _has_no_workers(run: Run, key: str) -> bool:
    found: Value | None = run.configuration
    for name in keys_of(key):
        found = found.items.get(name) if is_section(found) else None
    return known(found) == 0 and bool(WORKER_OPTION.fullmatch(f"--{key.rpartition('.')[2]}"))
