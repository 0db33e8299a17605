"""Hydra's composition: one configuration out of the files that defaults lists name."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from posixpath import dirname, join, normpath

from ...index.configuration.files import Format
from ...interpreter.heap import entries
from ...interpreter.machine import Machine
from ...timeline.facts import StoredConfiguration, Template
from ...timeline.values import Const, Obj, Value, alternatives, is_section, known, reached_from
from .omegaconf import section_from
from .reading import look_for, read
from .trees import MISSING, merge, nested, new_section, value_of

_HEADER = re.compile(r"(?:[ \t]*(?:#.*)?\n)*?[ \t]*#[ \t]*@package[ \t]+([\w.]+)")
_KEY = re.compile(r"((?:override |optional )*)\s*([^@]*)(?:@(.*))?", re.DOTALL)
_GROUP = re.compile(r"\$\{([\w/]+)\}")
_SELF = "_self_"
_MAX_FILES = 200
_OWN_LOGGING = ("class", "()", "filters")
_LOGGING, _STOCK_LOGGING = "job_logging", ("default", "stdout", "disabled", "none")

Package = list[str]


@dataclass(frozen=True)
class _Default:
    """One entry of a defaults list. Paths are from the top of the configuration folder."""

    group: str
    package: Package
    is_placed: bool
    """Whether the entry itself names the package, which a file's header then cannot."""
    options: list[object]
    is_choice: bool
    """Whether it is `group: option`, which can be overridden, rather than a plain name."""
    is_override: bool
    is_optional: bool


@dataclass
class Composer:
    m: Machine
    folder: Path
    is_legacy: bool = False
    """Before Hydra 1.0 all files shared one package, and a file came before its defaults."""
    choices: dict[tuple[str, str], list[object]] = field(default_factory=dict)
    """By group and package. The first to choose wins."""
    unchosen: dict[str, bool] = field(default_factory=dict)
    """The groups that got no option that is there, each with whether it has to get one."""
    has_choices: bool = False
    """Whether the command line could choose another file for some group."""
    sets_up_logging: bool = False
    """Whether `hydra.job_logging` is other than one of those with stock handlers."""
    _added: list[_Default] = field(default_factory=list)
    _files: int = 0

    def compose(self, name: str) -> Obj | None:
        """None if the primary file cannot be read."""
        # They come last, so their own overrides are the first to choose.
        added = [part for each in self._added for part in self._chosen(each)]
        parts = self._parts(name, _package_of(dirname(name)), is_placed=False)
        if parts is None:
            return None
        whole = new_section(self.m)
        for package, content in [*parts, *added]:
            if is_section(placed := nested(self.m, package, content)):
                merge(self.m, whole, placed)
            else:  # It may replace any value so far.
                whole = new_section(self.m, exact=False)
        return whole

    def choose(self, override: str) -> bool:
        """Take `group=option` or `+group=option`. False for any other override."""
        key, _, option = override.partition("=")
        default = self._default(nested(self.m, [key.lstrip("+")], Const(option)), "", [])
        if not (default and self.is_group(default.group)):
            return False
        if key.startswith("+"):
            self._added.append(default)
        else:
            self.choices[default.group, ".".join(default.package)] = default.options
        return True

    def is_group(self, name: str) -> bool:
        return self.m.index.workspace.disk.is_folder(str(self.folder / name))

    def has(self, name: str) -> bool:
        return self._load(name)[0] is not None

    def _parts(
        self, name: str, package: Package, is_placed: bool
    ) -> list[tuple[Package, Value]] | None:
        """What a file and its defaults contribute, in the order in which it is merged."""
        content, header = self._load(name)
        if content is None:
            return None
        if header and not is_placed:
            package = _within([], header.replace("_group_", dirname(name).replace("/", ".")))
            package = [each.replace("_name_", Path(name).stem) for each in package]
        listed = content.items.pop("defaults", None)
        own = content.items.pop("hydra", None)
        logging = reached_from(alternatives(own.items.get(_LOGGING))) if is_section(own) else ()
        self.sets_up_logging |= any(key in each.items for each in logging for key in _OWN_LOGGING)
        written = [v for _, v in entries(self.m, listed)] if isinstance(listed, Obj) else []
        if _SELF not in map(known, written):
            written.insert(0 if self.is_legacy else len(written), content)
        defaults = [self._default(each, dirname(name), package) for each in written]
        for each in defaults:
            if each and each.is_override:
                self.choices.setdefault((each.group, ".".join(each.package)), each.options)
        defaults = self._interpolated(defaults)
        parts: list[tuple[Package, Value]] = []
        # Backwards, as Hydra goes, since a later file may override the choice of an earlier entry.
        for entry, default in reversed(list(zip(written, defaults, strict=True))):
            if entry is content or known(entry) == _SELF:
                parts.insert(0, (package, content))
            elif default and not default.is_override:
                parts[:0] = self._chosen(default)
        return parts

    def _interpolated(self, listed: list[_Default | None]) -> list[_Default | None]:
        """An option may be put together from those of other groups, as `${data}_${model}` is."""
        chosen = {
            each.group: options[0]
            for each in listed
            if each and len(options := self._options(each)) == 1
        }

        def filled(option: object) -> object:
            is_text = isinstance(option, str)
            return _GROUP.sub(lambda e: str(chosen.get(e[1])), str(option)) if is_text else option

        return [each and replace(each, options=list(map(filled, each.options))) for each in listed]

    def _options(self, default: _Default) -> list[object]:
        key = (default.group, ".".join(default.package))
        return self.choices.get(key, default.options) if default.is_choice else default.options

    def _chosen(self, default: _Default) -> list[tuple[Package, Value]]:
        self.has_choices |= default.is_choice
        parts: list[tuple[Package, Value]] = []
        for option in self._options(default):
            found = None
            if option in (None, MISSING):
                self.unchosen[default.group] = option is not None and not default.is_optional
            elif isinstance(option, str | int):
                name = join(default.group, str(option))
                found = self._parts(name, default.package, default.is_placed)
                if found is None and default.is_choice and not default.is_optional:
                    self.unchosen[default.group] = True
            if found is None and option is not None and not default.is_optional:
                found = [(default.package, self.m.unknown())]
            parts += found or ()
        return parts

    def _default(self, entry: Value, group: str, package: Package) -> _Default | None:
        key, options = known(entry), []
        if is_section(entry) and entry.items:
            key, chosen = next(iter(entry.items.items()))
            if isinstance(chosen, Obj) and chosen.items and chosen.exact:
                options = [known(each) for each in chosen.items.values()]
            else:
                template = entry.state.get(Template(key), chosen)
                options = [MISSING if isinstance(template, Obj) else known(template)]
        written = _KEY.fullmatch(key) if isinstance(key, str) and key != _SELF else None
        if written is None:
            return None
        keywords, path, placed = written.groups()
        is_choice = bool(options)
        if not is_choice:
            path, _, option = (path if "/" in path else f"./{path}").rpartition("/")
            path, options = path or "/", [option]
        own = normpath(join("/", group, path)).strip("/")
        if own.partition("/")[0] == "hydra":
            is_stock = all(each in _STOCK_LOGGING for each in options)
            self.sets_up_logging |= own == f"hydra/{_LOGGING}" and not is_stock
            return None
        inner = [] if self.is_legacy else _package_of(path)
        where = [*package, *inner] if placed is None else _within(package, placed)
        is_override, is_optional = "override" in keywords, "optional" in keywords
        return _Default(own, where, bool(placed), options, is_choice, is_override, is_optional)

    def _load(self, name: str) -> tuple[Obj | None, str]:
        """A file's content, and the package that its header names."""
        m, self._files = self.m, self._files + 1
        if self._files > _MAX_FILES:
            return None, ""
        stem = name.removesuffix(".yaml")
        # Hydra 1.0 takes `.yml` too, if the name has it.
        file = name if name.endswith(".yml") else f"{stem}.yaml"
        path = Path(os.path.normpath(self.folder / file))
        if not look_for(m, path):
            stored = m.setting(StoredConfiguration(stem))
            if not isinstance(stored, Obj):
                return None, ""
            return section_from(m, stored.attrs["node"]), known(stored.attrs.get("package")) or ""
        if (document := read(m, path, Format.YAML)) is None:
            return None, ""
        header = _HEADER.match(document.text)
        is_empty = document.root.value is None
        content = new_section(m) if is_empty else section_from(m, value_of(m, document.root))
        if content is not None:
            content.state.pop(Template("defaults"), None)
        return content, header[1] if header else ""


def _package_of(group: str) -> Package:
    return [part for part in group.split("/") if part.strip(".")]


def _within(package: Package, written: str) -> Package:
    found = list(package)
    for part in written.split("."):
        # Hydra searches for the keyword, and skips the character after it: `__global__` works too.
        is_global = part in ("_global_", "__global__")
        found = [] if is_global else found if part in ("_here_", "") else [*found, part]
    return found
