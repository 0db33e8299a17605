"""Checks what a user wrote, in pyproject.toml or as options, and turns it into Settings."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, get_args

from ..diagnostics.errors import UsageError
from .hosts import Platform
from .launcher_rows import checked_launchers
from .paths import absolute
from .patterns import is_valid
from .pyproject import Config
from .schema import Settings, StartMethod
from .selection import RuleNames, code_prefix
from .spelling import is_dotted_name, suggestion


class Options(TypedDict, total=False):
    """The settings, as keyword arguments. They override pyproject.toml, as flags do."""

    select: Sequence[str]
    ignore: Sequence[str]
    exclude: Sequence[str]
    extend_exclude: Sequence[str]
    per_file_ignores: Mapping[str, Sequence[str]]
    src: Sequence[str | os.PathLike[str]]
    default_start_method: StartMethod
    platforms: Sequence[str]
    target_version: str
    hogwild: bool
    strict: bool
    fast_start: bool
    runtime_module: str
    unsafe_fixes: bool
    launchers: Sequence[Mapping[str, object]]


class _Origin(NamedTuple):
    folder: Path
    """What the paths were written relative to."""
    base: Path
    """What the patterns of Settings are relative to."""
    rule_names: RuleNames


def settings_for(
    config: Config | None, options: Mapping[str, object], root: Path, rule_names: RuleNames
) -> Settings:
    base = config.path.parent if config else root
    settings = Settings(base=base)
    if config:
        try:
            settings = replace(
                settings, **_checked(config.table, _Origin(base, base, rule_names), "-")
            )
        except UsageError as error:
            raise UsageError(f"{config.path}: {error}") from None

    given = _checked(options, _Origin(Path.cwd(), base, rule_names), "_")
    # As in ruff: a new selection starts afresh, while a new `ignore` narrows the old one.
    if "select" in given:
        given.setdefault("ignore", ())
    elif "ignore" in given:
        given["select"] = tuple(s for s in settings.select if not s.startswith(given["ignore"]))
        given["ignore"] += settings.ignore
    if "extend_exclude" in given:
        given["extend_exclude"] = settings.extend_exclude + given["extend_exclude"]
    return replace(settings, **given)


def _checked(table: Mapping[str, object], origin: _Origin, separator: str) -> dict[str, Any]:
    fields = {field.replace("_", separator): field for field in _CHECKS}
    values = {}
    for key, value in table.items():
        if key not in fields:
            hint = suggestion(key, fields, f"the settings are {', '.join(fields)}")
            raise UsageError(f"unknown setting {key!r}{hint}")
        try:
            values[fields[key]] = _CHECKS[fields[key]](value, origin)
        except UsageError as error:
            raise UsageError(f"{key.replace('_', '-')}: {error}") from None
    return values


def _strings(value: object) -> list[str]:
    if isinstance(value, Sequence) and not isinstance(value, str):
        strings = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in value]
        if all(isinstance(item, str) for item in strings):
            return strings
    raise UsageError(f"expected a list of strings, not {value!r}")


def _rules(value: object, origin: _Origin) -> tuple[str, ...]:
    return tuple(code_prefix(each, origin.rule_names()) for each in _strings(value))


def _pattern(pattern: str, origin: _Origin) -> str:
    negation, body = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    if not is_valid(pattern):
        raise UsageError(f"{pattern!r} is not a valid pattern")
    if "/" not in body.rstrip("/") or body.startswith("**/"):
        return pattern
    # A pattern with a folder in it is tied to where it was written.
    is_absolute = Path(body).is_relative_to(origin.base)
    place = body if is_absolute else os.path.join(origin.folder, body.lstrip("/"))
    relative = os.path.relpath(place, origin.base).replace(os.sep, "/")
    return f"{negation}/{relative}" + "/" * body.endswith("/")


def _patterns(value: object, origin: _Origin) -> tuple[str, ...]:
    return tuple(_pattern(pattern, origin) for pattern in _strings(value))


def _rules_by_pattern(value: object, origin: _Origin) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(value, Mapping):
        raise UsageError(f"expected a table from patterns to lists of rules, not {value!r}")
    return tuple((_pattern(key, origin), _rules(rules, origin)) for key, rules in value.items())


def _folders(value: object, origin: _Origin) -> tuple[Path, ...]:
    folders: list[Path] = []
    for name in _strings(value):
        path = absolute(origin.folder / name)
        if os.path.isdir(path):
            folders.append(path)
            continue
        import glob

        pattern = os.path.join(glob.escape(str(origin.folder)), name, "")
        if not (found := sorted(glob.glob(pattern))):
            raise UsageError(f"there is no folder {name!r}")
        folders += map(absolute, found)
    return tuple(folders)


def _start_method(value: object, origin: _Origin) -> object:
    methods = get_args(StartMethod)
    if value == "forkserver":
        raise UsageError("'forkserver' counts as spawn here; did you mean spawn?")
    if value not in methods:
        hint = suggestion(str(value), methods)
        raise UsageError(f"expected one of {', '.join(methods)}, not {value!r}{hint}")
    return value


def _platforms(value: object, origin: _Origin) -> tuple[Platform, ...]:
    known = [each.value for each in Platform]
    # What `sys.platform` calls them.
    names = [
        {"darwin": "macos", "win32": "windows"}.get(n, n) for n in map(str.lower, _strings(value))
    ]
    for name in names:
        if name not in known:
            hint = suggestion(name, known, f"the platforms are {', '.join(known)}")
            raise UsageError(f"unknown platform {name!r}{hint}")
    if not names:
        raise UsageError(f"expected at least one of {', '.join(known)}")
    return tuple(map(Platform, names))


def _python_version(value: object, origin: _Origin) -> tuple[int, int]:
    # As a TOML number, 3.10 would be 3.1.
    match = re.fullmatch(r"(?:py3|3\.)([0-9]{1,2})", value) if isinstance(value, str) else None
    if match is None:
        raise UsageError(f'expected a version in quotes, such as "py313" or "3.13", not {value!r}')
    return 3, int(match[1])


def _switch(value: object, origin: _Origin) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"expected true or false, not {value!r}")
    return value


def _module(value: object, origin: _Origin) -> str:
    if not isinstance(value, str) or not is_dotted_name(value):
        raise UsageError(f"expected a module's name, such as mypackage._runtime, not {value!r}")
    return value


_CHECKS: dict[str, Callable[[object, _Origin], object]] = {
    "select": _rules,
    "ignore": _rules,
    "exclude": _patterns,
    "extend_exclude": _patterns,
    "per_file_ignores": _rules_by_pattern,
    "src": _folders,
    "default_start_method": _start_method,
    "platforms": _platforms,
    "target_version": _python_version,
    "hogwild": _switch,
    "strict": _switch,
    "fast_start": _switch,
    "runtime_module": _module,
    "unsafe_fixes": _switch,
    "launchers": lambda value, _: checked_launchers(value),
}
