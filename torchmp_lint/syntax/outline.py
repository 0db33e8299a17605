"""A file's imports and definitions, and the words that they use, found without parsing."""

from __future__ import annotations

import re
import symtable
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from ..source.recall import NO_RECALL, Recall
from ..source.tokens import masked
from .limits import first_excess

_DEFINITION = re.compile(r"\n([ \t\f]*)(?:async[ \t]+)?(def|class)[ \t\\\n]+(\w+)")
_DECORATOR = re.compile(r"\n@[^\n]*(?:\n[ \t)\]][^\n]*)*")
# It begins with a literal, which the regex engine can search for quickly.
_IMPORT = re.compile(
    r"import(?:_module\(\s*['\"]([\w.]+)|\b(?:\s*(\([^)]*\))|([^\n#;\\]*(?:\\\n[^\n#;\\]*)*)))"
)
_BEFORE_IMPORT = re.compile(
    r"(?:[^#>]*[:;])?[ \t\f]*(?:lazy )?(?:from[ \t]*([\w.]+)(?:[ \t]|\\\n)*)?"
)
_IMPORTED = re.compile(r"#.*|([\w.]+|\*)(?:[\s\\]+as[\s\\]+(\w+))?")
_WORD = re.compile(r"\w+")
_ONLY_WORDS = {code: " " for code in range(128) if not _WORD.match(chr(code))}
# Read backwards, a call begins with a literal, which the regex engine finds quickly.
_CALLED_BACKWARDS = re.compile(r"\( ?([\w.]+)")
_DECLARED = re.compile(r"(?:global|nonlocal) ([\w, ]+)")
_ASSIGNED = re.compile(
    r"\.([^\W\d]\w*)(?= *(?:(?:[-+*/%&|^@]|//|\*\*|<<|>>)?=(?!=)|(:) *\w[^\n=:]*=(?!=)"
    r"|[,)](?:[\w., *)]|\[[^\]\n]*\]|(?<=, )\()*=(?!=)))"
)
# What comes before the attribute on its line, if that is no target after all.
_IN_ARGUMENTS_OR_ANNOTATION = re.compile(r"[\w\]][(\[][^()\[\]]*$|^ *[\w.*]+ *:(?<!else:)(?<!try:)")


class Import(NamedTuple):
    """One module that a statement imports, or that `import_module` is given by name."""

    start: int
    end: int
    module: str
    """As it is written, with its leading dots."""
    names: tuple[str, ...]
    """What `from` takes out of it."""
    aliases: tuple[tuple[str, str], ...]
    """Each name that `as` replaces, with its replacement."""


@dataclass(frozen=True, slots=True, eq=False)
class Definition:
    """A `def` or a `class`. Offsets are into the file's code."""

    name: str
    is_class: bool
    indent: int
    parent: Definition | None
    start: int
    """Where its name is."""
    body: int
    """Just after the header's colon, or `end` if the body is on the header's line."""
    end: int
    """Just after its last token."""


_Extent = tuple[str, bool, int, int, int, int]
"""A definition without its parent."""


class Outline:
    """Of code that is not valid Python, the outline is a guess."""

    def __init__(self, code: str, recall: Recall = NO_RECALL) -> None:
        self.code, self.recall = code, recall
        self._assigned: dict[Definition, list[str]] = {}
        self._mentions: dict[str, bool] = {}
        self._calls: dict[Definition, frozenset[str]] = {}
        self._words: dict[Definition, frozenset[str]] = {}

    @cached_property
    def text(self) -> str:
        """The code with its prose masked."""
        return masked(self.code)

    @cached_property
    def imports(self) -> list[Import]:
        """Every file is asked, so this spares the masking, and may take in a docstring's."""
        return self.recall("imports", list[Import], lambda: list(imports_in(self.code)))

    @cached_property
    def is_surely_valid(self) -> bool:
        """Whether the running Python accepts the code, within the limits. If not, libcst may."""
        return self.recall("valid", bool, self._is_accepted)

    def _is_accepted(self) -> bool:
        return not first_excess(self.text, is_valid=True) and self.refusal() is None

    def refusal(self) -> Exception | None:
        """What the running Python has against code that is within the limits."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                symtable.symtable(self.code, "<code>", "exec")
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                return error
        return None

    @cached_property
    def definitions(self) -> list[Definition]:
        """At every depth, in source order."""
        found: list[Definition] = []
        extents = self.recall("definitions", list[_Extent], lambda: list(self._extents()))
        for name, is_class, indent, start, body, end in extents:
            parent = _around(found[-1] if found else None, start)
            found.append(Definition(name, is_class, indent, parent, start, body, end))
        return found

    def _extents(self) -> Iterator[_Extent]:
        for match in _DEFINITION.finditer(f"\n{self.text}"):
            start, indent = match.start(3) - 1, len(match[1].rpartition("\f")[2])
            header_end = self._statement_end(start, _line_end(None))
            header = self.text[start:header_end].rstrip()
            last = self._statement_end(header_end, _line_end(indent))
            end = start + len(self.text[start:last].rstrip())
            body = start + len(header) if header.endswith(":") else end
            yield match[3], match[2] == "class", indent, start, body, end

    @cached_property
    def functions(self) -> list[Definition]:
        """Those that are inside no other function."""
        found: list[Definition] = []
        for each in self.definitions:
            if not each.is_class and (not found or found[-1].end <= each.start):
                found.append(each)
        return found

    @cached_property
    def has_star_import(self) -> bool:
        return "import *" in self.code

    @cached_property
    def bases(self) -> list[tuple[str, str]]:
        """Each word of each class's header, with the name of the class."""

        def search() -> list[tuple[str, str]]:
            return [
                (word, each.name)
                for each in self.definitions
                if each.is_class
                for word in _WORD.findall(self.text, each.start + len(each.name), each.body)
            ]

        return self.recall("bases", list[tuple[str, str]], search)

    @cached_property
    def top_level(self) -> str:
        """The text outside the unindented definitions and their decorators."""
        parts, done = [], 0
        for each in self.definitions:
            if each.indent == 0:
                lead = f"\n{self.text[done : each.start]}"
                parts.append(lead.rpartition("\n")[0])
                done = each.end
        return _DECORATOR.sub("", "\n".join([*parts, self.text[done:]]))

    def function_at(self, offset: int) -> Definition | None:
        """The one of `functions` whose name starts there."""
        return self._functions_by_start.get(offset)

    def definition_at(self, offset: int) -> Definition | None:
        """Likewise of `definitions`."""
        return self._definitions_by_start.get(offset)

    @cached_property
    def _functions_by_start(self) -> dict[int, Definition]:
        return {each.start: each for each in self.functions}

    @cached_property
    def _definitions_by_start(self) -> dict[int, Definition]:
        return {each.start: each for each in self.definitions}

    def words(self, function: Definition) -> frozenset[str]:
        """Those of its body."""
        if function not in self._words:
            self._words[function] = words_in(self.text[function.body : function.end])
        return self._words[function]

    def assigned_in(self, function: Definition) -> list[str]:
        """The attributes that it may set, sorted."""
        if function not in self._assigned:
            found = _ASSIGNED.finditer(self.text, function.body, function.end)
            self._assigned[function] = sorted({each[1] for each in found})
        return self._assigned[function]

    def functions_in(self, start: int, end: int) -> list[Definition]:
        first, last = (bisect_left(self.functions, at, key=_start_of) for at in (start, end))
        return self.functions[first:last]

    def without_bodies(self, start: int, end: int) -> str:
        """A stretch of the text, less the bodies of its functions."""
        inside = self.functions_in(start, end)
        starts, ends = [start, *(f.end for f in inside)], [*(f.body for f in inside), end]
        return "".join(self.text[a:b] for a, b in zip(starts, ends, strict=True))

    def is_code(self, offset: int) -> bool:
        """Whether the character is in neither a comment nor a string."""
        return self.text[offset] == self.code[offset]

    def mentions(self, word: str) -> bool:
        if word not in self._mentions:
            # Most files fail before their prose is masked.
            self._mentions[word] = self.recall(
                f"mentions {word}",
                bool,
                lambda: has_word(self.code, word) and has_word(self.text, word),
            )
        return self._mentions[word]

    def matches(self, pattern: str) -> bool:
        """Whether a line of the code does, prose aside. Most files fail before that is masked."""

        def search() -> bool:
            found = re.compile(pattern, re.MULTILINE).search
            return bool(found(self.code) and found(self.text))

        return self.recall(f"matches {pattern}", bool, search)

    def calls(self, function: Definition) -> frozenset[str]:
        if function not in self._calls:
            start = function.start + len(function.name)
            self._calls[function] = calls_in(self.text[start : function.end])
        return self._calls[function]

    def calls_any(self, function: Definition, names: Set[str]) -> bool:
        # Listing a function's calls is slow, and most functions hold none of the names.
        find, start, end = self.text.find, function.start, function.end
        is_quick = len(names) < 20 and function not in self._calls
        likely = not is_quick or any(find(name, start, end) >= 0 for name in names)
        return likely and not self.calls(function).isdisjoint(names)

    def changing(self) -> Iterator[str]:
        """Attributes set outside `__init__`, and names declared `global` or `nonlocal`."""
        for match in _ASSIGNED.finditer(self.text):
            before = bisect_right(self.definitions, match.start(), key=_start_of)
            home = _around(self.definitions[before - 1] if before else None, match.start())
            if (home is None or home.name != "__init__") and self._is_target(match):
                yield match[1]
        for names in _DECLARED.findall(self.text):
            yield from _WORD.findall(names)

    def _is_target(self, match: re.Match[str]) -> bool:
        before = self.text[self.text.rfind("\n", 0, match.start()) + 1 : match.start()][-200:]
        if match[2]:
            return before.strip().replace(".", "").isidentifier()
        return not _IN_ARGUMENTS_OR_ANNOTATION.search(before)

    def _statement_end(self, start: int, line_end: re.Pattern[str]) -> int:
        """The first such line end that is outside all brackets."""
        count, depth = self.text.count, 0
        for match in line_end.finditer(self.text, start):
            end = match.start()
            depth += count("(", start, end) + count("[", start, end) + count("{", start, end)
            depth -= count(")", start, end) + count("]", start, end) + count("}", start, end)
            if depth <= 0:
                return end
            start = end
        return len(self.text)


def imports_in(code: str) -> Iterator[Import]:
    for match in _IMPORT.finditer(code):
        at, end = match.span()
        if match[1]:
            yield Import(at, at, match[1], (), ())
            continue
        # A line that is longer than this before its `import` is prose, or has a statement first.
        floor = max(at - 200, 0)
        start = max(code.rfind("\n", floor, at) + 1, floor)
        if code.endswith("\\\n", 0, start):
            start = max(code.rfind("\n", floor, start - 1) + 1, floor)
        if (lead := _BEFORE_IMPORT.fullmatch(code, start, at)) is None:
            continue
        listed = [each for each in _IMPORTED.findall(match[2] or match[3]) if each[0]]
        if lead[1]:
            aliases = tuple(each for each in listed if each[1])
            yield Import(lead.start(1), end, lead[1], tuple(name for name, _ in listed), aliases)
            continue
        for name, alias in listed:
            if name[0] != ".":
                yield Import(
                    at, end, name, (), ((name.rpartition(".")[2], alias),) if alias else ()
                )


def has_word(text: str, word: str) -> bool:
    at = text.find(word)
    while at >= 0:
        end = at + len(word)
        if not _WORD.search(text[max(at - 1, 0) : at] + text[end : end + 1]):
            return True
        at = text.find(word, end)
    return False


def words_in(text: str) -> frozenset[str]:
    if not text.isascii():
        return frozenset(_WORD.findall(text))
    return frozenset(text.translate(_ONLY_WORDS).split())  # This is quicker than the regex.


def calls_in(text: str) -> frozenset[str]:
    """The last name of each callee: `start` for `p.start()`."""
    last_names = (each.rpartition(".")[2] for each in dotted_calls_in(text.replace("$", "(")))
    return frozenset(filter(None, last_names))


def dotted_calls_in(text: str) -> set[str]:
    """Each callee as it is written. A leading dot shows a method of some result."""
    return {each[::-1] for each in set(_CALLED_BACKWARDS.findall(text[::-1]))}


@cache
def _line_end(indent: int | None) -> re.Pattern[str]:
    """Matches an unescaped line end: any, or one before code that is indented no deeper."""
    following = "" if indent is None else rf"(?:[ \t\f]*\f)?[ \t]{{0,{indent}}}\S"
    return re.compile(rf"\n(?<!\\\n)(?={following})")


def _start_of(definition: Definition) -> int:
    return definition.start


def _around(last: Definition | None, offset: int) -> Definition | None:
    """The innermost definition that holds an offset, given the last to start before it."""
    while last is not None and last.end <= offset:
        last = last.parent
    return last
