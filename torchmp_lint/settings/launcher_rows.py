"""Checks the rows of `[[tool.torchmp-lint.launchers]]`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any

from ..diagnostics.errors import UsageError
from .launchers import Form, Launcher, Pickler, Start
from .spelling import is_dotted_name, suggestion

_COMMON = ("call", "form", "signature", "start", "context", "pickler", "daemon", "help")
_SWITCHES = ("rank", "ranks", "serial", "zips")
_POOL = ("workers", "initializer", "initargs")
_KEYS_OF_FORM = {
    Form.PROCESS: ("target", "args", "kwargs"),
    Form.CALL: ("target", "args", "kwargs", "workers", "rank", "ranks", "join", "serial"),
    Form.MAP: ("target", "items", "serial", *_POOL),
    Form.POOL: ("zips", *_POOL),
    Form.EXECUTOR: _POOL,
    Form.LOADER: ("target", "workers", "initializer"),
}
KEYS = tuple(dict.fromkeys([*_COMMON, *(key for keys in _KEYS_OF_FORM.values() for key in keys)]))
_REQUIRED = {
    Form.PROCESS: ("target",),
    Form.CALL: ("target",),
    Form.MAP: ("target", "items"),
    Form.LOADER: ("target", "workers"),
}
_CHOICES: dict[str, Sequence[Enum]] = {
    "form": list(_KEYS_OF_FORM),
    "start": [each for each in Start if each not in (Start.RERUN, Start.RUNTIME, Start.UNKNOWN)],
    "pickler": list(Pickler),
}


def checked_launchers(rows: object) -> tuple[Launcher, ...]:
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        raise UsageError("expected a list of tables; head each [[tool.torchmp-lint.launchers]]")
    found: dict[str, Launcher] = {}
    for number, row in enumerate(rows, 1):
        try:
            launcher = _launcher(row)
            if found.setdefault(launcher.call, launcher) is not launcher:
                raise UsageError("an earlier row has the same `call`")
        except UsageError as error:
            name = f" ({row['call']})" if isinstance(row.get("call"), str) else ""
            raise UsageError(f"row {number}{name}: {error}") from None
    return tuple(found.values())


def _launcher(row: Mapping[str, Any]) -> Launcher:
    for key in row:
        if key not in KEYS:
            hint = suggestion(str(key), KEYS, f"the keys are {', '.join(KEYS)}")
            raise UsageError(f"unknown key {key!r}{hint}")
    _require(row, ("call", "form"))
    if (
        not isinstance(row["call"], str)
        or "." not in row["call"]
        or not is_dotted_name(row["call"])
    ):
        raise UsageError(f"call: expected a name such as mypackage.run, not {row['call']!r}")
    chosen = {key: _choice(key, row[key]) for key in _CHOICES if key in row}
    launcher = Launcher(**{**row, **chosen})
    _require(row, _REQUIRED.get(launcher.form, ()))
    _check_signature(launcher)
    for key, value in row.items():
        if key not in (*_COMMON, *_KEYS_OF_FORM[launcher.form]):
            raise UsageError(f"the form {launcher.form.value!r} takes no `{key}`")
        if key == "help":
            _check_help(value)
        elif key not in (*_CHOICES, "call", "signature"):
            _check_argument(launcher, key, value)
    return launcher


def _require(row: Mapping[str, object], keys: Sequence[str]) -> None:
    for key in keys:
        if key not in row:
            raise UsageError(f"`{key}` is missing")


def _choice(key: str, value: object) -> Enum:
    choices = {each.value: each for each in _CHOICES[key]}
    if not isinstance(value, str) or value not in choices:
        hint = suggestion(str(value), choices)
        raise UsageError(f"{key}: expected one of {', '.join(choices)}, not {value!r}{hint}")
    return choices[value]


def _check_signature(launcher: Launcher) -> None:
    with suppress(SyntaxError, ValueError, TypeError):
        if isinstance(launcher.signature, str) and launcher.parameters is not None:
            return
    raise UsageError(
        "signature: expected parameters with literal defaults, such as 'fn, items, jobs=1',"
        f" not {launcher.signature!r}"
    )


def _check_help(value: object) -> None:
    if not isinstance(value, Mapping) or not all(
        re.fullmatch(r"TMP\d{0,3}", str(code)) and isinstance(text, str)
        for code, text in value.items()
    ):
        raise UsageError(
            f'help: expected texts by code, as in {{ TMP1 = "pass spawn=True." }}, not {value!r}'
        )


def _check_argument(launcher: Launcher, key: str, value: object) -> None:
    """A key names a parameter, and some may give a fixed value instead."""
    if isinstance(value, str) and key not in _SWITCHES:
        if value not in launcher.parameters:
            hint = suggestion(value, launcher.parameters)
            raise UsageError(f"{key}: `signature` has no parameter {value!r}{hint}")
    elif key in (*_SWITCHES, "daemon", "join"):
        if not isinstance(value, bool):
            raise UsageError(f"{key}: expected true or false, not {value!r}")
    elif key != "workers" or type(value) is not int or value < 1:
        also = " or a count above 0" if key == "workers" else ""
        raise UsageError(f"{key}: expected the name of a parameter{also}, not {value!r}")
