"""OmegaConf's `${a.b}`. It resolves on access, so here all is resolved again after each change."""

from __future__ import annotations

import re
from collections.abc import Hashable

from ...interpreter.machine import Machine
from ...timeline.facts import State, Template
from ...timeline.values import CONTAINERS, Const, Flag, Kind, Obj, Value, computed, known

_REFERENCE = re.compile(r"\$\{\s*([^${}]*?)\s*\}")
_INNER = re.compile(r"(?P<before>[^${}]*\$\{[^${}]*)\$\{(?P<reference>[^${}]*)\}")
_WORD = re.compile(r"[\w-]{1,100}")
_DECODED_NUMBER = re.compile(r"oc\.decode:\s*['\"]?(\d{1,9})['\"]?")
_ENVIRONMENT = re.compile(r"(?:oc\.)?env:\s*\w+\s*,\s*['\"]?([^'\"]*)['\"]?")
_HYDRAS_RESOLVER = re.compile(r"\$\{\s*(?:hydra|now|python_version)\s*:")
_PATH = re.compile(r"(\.*)([\w\-.\[\]]+)")
_LONGEST_TEXT = 1000
_LONGEST_CHAIN = 50


def resolve(m: Machine, root: Obj) -> Obj:
    """An interpolation that leads nowhere keeps the value that it has."""
    resolver = _Resolver(root)
    for holder in resolver.parents:
        if holder.state.get(State.ROOT_SECTION) is not root:
            m.set_state(holder, State.ROOT_SECTION, root)
        for key in [each.key for each in holder.state if isinstance(each, Template)]:
            if (value := resolver.entry(holder, key)) is not None:
                m.store.set(holder, holder.items, key, value)
    return root


def resolve_around(m: Machine, section: Obj) -> None:
    if isinstance(root := section.state.get(State.ROOT_SECTION), Obj):
        resolve(m, root)


def asks_hydra(section: Obj) -> bool:
    """Hydra registers its resolvers as it starts, and OmegaConf asks them on each access."""
    return any(_HYDRAS_RESOLVER.search(str(known(each))) for each in section.state.values())


def keys_of(path: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", path)


class _Resolver:
    def __init__(self, root: Obj) -> None:
        self._root = root
        self._found: dict[tuple[Obj, Hashable], Value | None] = {}
        self._depth = 0
        self.parents: dict[Obj, Obj | None] = {root: None}
        pending = [root]
        while pending:
            holder = pending.pop()
            for key, child in holder.items.items():
                is_own = Template(key) not in holder.state and child not in self.parents
                if is_own and isinstance(child, Obj) and child.kind in CONTAINERS:
                    self.parents[child] = holder
                    pending.append(child)

    def entry(self, holder: Obj, key: Hashable) -> Value | None:
        template = holder.state.get(Template(key))
        if template is None:
            return holder.items.get(key)
        if (holder, key) not in self._found and self._depth < _LONGEST_CHAIN:
            self._found[holder, key] = None  # What refers to itself finds this.
            self._depth += 1
            self._found[holder, key] = self._expanded(holder, template)
            self._depth -= 1
        return self._found.get((holder, key))

    def _expanded(self, holder: Obj, template: Value) -> Value | None:
        if len(str(known(template))) >= _LONGEST_TEXT:
            return None
        if inner := _INNER.match(str(known(template))):
            return self._nested(holder, template, inner)
        pieces = _REFERENCE.split(str(known(template)))
        values = [self._referent(holder, each) for each in pieces[1::2]]
        flags = [each for each in values if isinstance(each, Const | Flag)]
        if pieces[::2] == ["", ""]:
            return computed(known(flags[0]), [template, *flags], 0) if flags else values[0]
        if not values or len(flags) < len(values) or any("${" in each for each in pieces[::2]):
            return None
        pieces[1::2] = [str(known(each)) for each in flags]
        text = "".join(pieces)
        return computed(text, [template, *flags], 0) if len(text) < _LONGEST_TEXT else None

    def _nested(self, holder: Obj, template: Value, inner: re.Match[str]) -> Value | None:
        """What the inner reference gives becomes part of the outer one."""
        found = self._referent(holder, inner["reference"].strip())
        if not isinstance(found, Const | Flag) or not _WORD.fullmatch(word := str(known(found))):
            return None
        text = inner["before"] + word + inner.string[inner.end() :]
        return self._expanded(holder, computed(text, [template, found], 0))

    def _referent(self, holder: Obj, reference: str) -> Value | None:
        if default := _ENVIRONMENT.fullmatch(reference):
            return Flag(default[1])
        if number := _DECODED_NUMBER.fullmatch(reference):
            return Flag(int(number[1]))
        if not (path := _PATH.fullmatch(reference)):
            return None
        start: Obj | None = holder if path[1] else self._root
        for _ in path[1][1:]:
            start = start and self.parents.get(start)
        found: Value | None = start
        for key in keys_of(path[2]):
            if not isinstance(found, Obj) or found.kind not in CONTAINERS:
                return None
            is_index = found.kind is not Kind.DICT and key.isdecimal()
            found = self.entry(found, int(key) if is_index else key)
        return found
