"""Finds the imports in a file's bytes, without parsing. It errs towards more."""

from __future__ import annotations

import re

from ..knowledge.names import DESCRIBED

Imports = dict[str, list[str]]
"""Each module, as it is written, with the names that are taken from it."""

# Each begins with a literal, which the regex engine can search for quickly.
_IMPORT = re.compile(
    rb"import(?:_module\(\s*['\"]([\w.]+)"
    rb"|\b(?:\s*(\([^)]*\))|([^\n\r#;\\]*(?:\\\r?\n[^\n\r#;\\]*)*)))"
)
_USUAL_LEAD = re.compile(rb"[ \t]*(?:from ([\w.]+) )?")
_FROM = re.compile(rb"from[ \t]*([\w.\x80-\xff]+)(?:[ \t]|\\\r?\n?)*\Z")
_NAME = re.compile(r"[\w.]+")


def imports_in(code: bytes) -> Imports:
    found: Imports = {}
    for match in _IMPORT.finditer(code):
        module = "" if match[1] else _source(code, match.start())
        if module is None or module.partition(".")[0] in DESCRIBED:
            continue
        names = _NAME.findall(match[match.lastindex or 0].decode(errors="replace"))
        if module:
            found.setdefault(module, []).extend(names)
        else:
            for name in names:
                if name[0] != "." and name.partition(".")[0] not in DESCRIBED:
                    found.setdefault(name, [])
    return found


def _source(code: bytes, end: int) -> str | None:
    """The module after `from`, or nothing, for the `import` at this offset. None for mere prose."""
    floor = max(end - 200, 0)
    start = max(code.rfind(b"\n", floor, end) + 1, floor)
    is_continued = code.endswith((b"\\\n", b"\\\r\n"), 0, start)
    if not is_continued and (lead := _USUAL_LEAD.fullmatch(code, start, end)):
        return (lead[1] or b"").decode()
    if code[start:end].lstrip().startswith((b"#", b">>>")) and b"\r" not in code[start:end]:
        return None
    before = code[floor:end]
    if b"from" in before and (source := _FROM.search(before)):
        return source[1].decode(errors="replace")
    # The last is the end of a byte order mark.
    statement_starts = (b"\n", b"\r", b":", b";", b"lazy", b"\xbf")
    return "" if before.rstrip(b" \t\f").endswith(statement_starts) else None
