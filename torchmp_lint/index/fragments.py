"""Cuts a file's text into what runs on import, and what waits until something names it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from ..syntax.outline import Definition, Import, Outline, imports_in, words_in

_EXPORTS = re.compile(r"\n__all__ = [\[(][\w\s,'\"]*[\])]")
_ATTRIBUTE = re.compile(r"\.[\s\\]*([^\W\d]\w*)")
_STRING = re.compile(r"""(['"])(?<![\w'"$].)(\w+)\1(?![\w'"$])""")
_MAIN_BLOCK = re.compile(
    r"""\nif __name__ ?== ?["']__main__["']:[^\n]*(?:\n(?:[ \t][^\n\f]*)?$)*""", re.M
)
_UNCALLED = re.compile(r"([^\W\d](?<![\w.].)\w*)(?:\.(\w+))*(?![\w.(])")
_DECORATOR = re.compile(r"\n[ \t]*@\W*(\w+)(\.setter\n)?")
_HEADER = re.compile(r"(?:^|def |class )\w+ ?\(?")
# A call, an import, or a store into something else.
_EFFECT = re.compile(r"[\w)\]] ?[($]|\bimport\b|\n[ \t]*\w+[.\[]")
_BUILTIN_DECORATORS = frozenset({"property", "staticmethod", "classmethod"})
# With these, the analysis may import what the graph does not show.
_UNTRACKED = re.compile(r"sys\.path|import_module|__import__|instantiate|LightningCLI")
_RENAMES_PATH = re.compile(r"from sys import[^\n]*(?:path|\*|\()|import sys as ")


class Fragment:
    """Text that is live as a whole, or not at all. `imported` is None if any name may be."""

    def __init__(self, text: str, imported: frozenset[str] | None) -> None:
        self._text, self._imported = text, imported

    @cached_property
    def words(self) -> frozenset[str]:
        """As a string, "spawn" is a start method and not the launcher."""
        return self.names.union(s for _, s in _STRING.findall(self._code) if s != "spawn")

    @cached_property
    def names(self) -> frozenset[str]:
        """Its words, less strings. Those name a definition only beside its module as a value."""
        return words_in(_STRING.sub("", self._code))

    @cached_property
    def outward(self) -> frozenset[str]:
        """The names that may be of another file's definitions: imports and attributes."""
        if self._imported is None:
            return self.names
        return (self.names & self._imported).union(_ATTRIBUTE.findall(self._code))

    @cached_property
    def hides_imports(self) -> bool:
        return bool(_UNTRACKED.search(self._code) or _RENAMES_PATH.search(self._text))

    @cached_property
    def values(self) -> frozenset[str]:
        """The names of what it imports and then uses as a value, as it might a module."""
        if self._imported is not None and self._imported.isdisjoint(self.names):
            return frozenset()
        return frozenset(
            last or first
            for first, last in _UNCALLED.findall(self._code.replace(".__dict__", ""))
            if self._imported is None or first in self._imported
        )

    @cached_property
    def imports(self) -> list[Import]:
        return list(imports_in(self._text))

    @cached_property
    def _code(self) -> str:
        """An import runs nothing that it names, and neither does `__all__`."""
        starts, ends = [0, *(i.end for i in self.imports)], [*(i.start for i in self.imports), None]
        return _EXPORTS.sub(
            "", " ".join(self._text[a:b] for a, b in zip(starts, ends, strict=True))
        )


class Fragments:
    """`is_local` tells whether a module may be the project's. `namesakes` are left out."""

    def __init__(
        self, outline: Outline, is_local: Callable[[str], bool], namesakes: Iterable[str]
    ) -> None:
        self._outline = outline
        text = outline.text
        for call in namesakes:
            text = re.sub(rf"(?<![\w.]){re.escape(call)}", "(".rjust(len(call), "_"), text)
        local: set[str] = set()
        foreign = set(_BUILTIN_DECORATORS)
        has_star = False
        self.aliases: list[tuple[str, str]] = []
        for _, _, module, names, aliases in imports_in(text):
            self.aliases += aliases
            words = {*(names or module.split(".")), *(new for _, new in aliases)} - {"*"}
            (local if is_local(module) else foreign).update(words)
            has_star |= is_local(module) and "*" in names
        self._foreign = foreign - local - {each.name for each in outline.definitions}
        imported = None if has_star else frozenset(local)

        self.whole = Fragment(f"{text}\n{' '.join(local | foreign)}", None)
        """All that the module holds, what it imports included."""
        self.named = [(new, Fragment(f"{old}()", None)) for old, new in self.aliases]
        running, done = [], 0
        for each in outline.definitions:
            if each.parent is None:
                lead, own = f"\n{text[done : each.start]}", text[each.start : each.end]
                running += [lead, *([own] if self._is_handed_over(lead) else self._evaluated(each))]
                self.named.append((each.name, Fragment(own, imported)))
                done = each.end
        top = "\n".join([*running, "", text[done:]])
        self.as_script = Fragment(top, imported)
        self.on_import = Fragment(_MAIN_BLOCK.sub("", top), imported)

    def _is_handed_over(self, lead: str) -> bool:
        """Whether a decorator here may be the project's, which may call or keep what it gets."""
        found = _DECORATOR.findall(lead)
        return any(name not in self._foreign and not is_setter for name, is_setter in found)

    def _evaluated(self, definition: Definition) -> Iterator[str]:
        """What may run of a definition's own text, when it is made."""
        outline = self._outline
        headers = outline.without_bodies(definition.start, definition.end)
        rest = _HEADER.sub(" ", headers)
        if not _EFFECT.search(rest) and not self._is_handed_over(headers):
            return
        yield rest
        words, done = words_in(rest), definition.start
        for method in outline.functions_in(definition.start + 1, definition.end):
            if method.name in words or self._is_handed_over(outline.text[done : method.start]):
                yield outline.text[method.start : method.end]
            done = method.end
