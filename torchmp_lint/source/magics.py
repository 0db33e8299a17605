"""Turns an IPython cell into Python of the same shape, so that every position still holds."""

from __future__ import annotations

import re
from typing import NamedTuple

from .tokens import tokens

# Cell magics that run their body as Python in the kernel.
_PYTHON_BODIES = frozenset({"capture", "debug", "memit", "prun", "time", "timeit"})
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w*).*\n")

# IPython also runs its line magics and aliases without their `%`.
_AUTOMAGICS = """
alias alias_magic autoawait autocall automagic autoreload aimport bookmark cat cd clear code_wrap
colors conda config cp debug dhist dirs doctest_mode ed edit env gui hist history killbgscripts
ldir less lf lk ll load load_ext loadpy logoff logon logstart logstate logstop ls lsmagic lx macro
magic mamba man matplotlib micromamba mkdir more mv notebook page pastebin pdb pdef pdoc pfile
pinfo pinfo2 pip popd pprint precision prun psearch psource pushd pwd pycat pylab quickref recall
rehashx reload_ext rep rerun reset reset_selective rm rmdir run save sc set_env sx system tb
tensorboard time timeit unalias unload_ext uv who who_ls whos xdel xmode
""".split()
# What follows such a name where it is a variable.
_PYTHON_GOES_ON = (
    r"[=,:;(\[#\\\n]|(?:and|or|if|in|is|not)\b|\.\w+[.(]|[-+*/%&|^@<>!]+(?:=|[ \t]+[\w(\[])"
)

_REST = r"(?:\\\n|.)*"
_TIMED = re.compile(r"%time(?=[ \t]+(?!(?:for|while|with|if|try|def|class|async)\b)[\w(\[])")
_COMMAND = re.compile(
    rf"[%!?]{_REST}"
    r"|[\w.*\[\]]+\?\??[ \t]*$"
    rf"|(?:{'|'.join(_AUTOMAGICS)})[ \t]+(?!{_PYTHON_GOES_ON})\S{_REST}",
    re.MULTILINE,
)
_CAPTURED = re.compile(rf"""(?:[\w.,()\[\]* \t]|'[^'\n]*'|"[^"\n]*")+=[ \t]*([%!]{_REST})""")
_MARGIN = re.compile(r"(?:[ \t]*\n)*([ \t]+)\S")
_INDENT = re.compile(r"[ \t\f]*")


class Masked(NamedTuple):
    code: str
    body: int
    """Where statements may start: after the line of a cell magic."""
    masks: tuple[tuple[int, int], ...]
    """The stretches of `code` that are not the cell's own text."""
    indented: bool
    """Whether the whole cell is indented, which IPython overlooks."""


def mask(cell: str) -> Masked | None:
    """The cell, whose lines all end in a line feed, as Python. None if it is another language."""
    masks: list[tuple[int, int, str]] = []
    body = 0
    while header := _CELL_MAGIC.match(cell, body):
        if header[1] not in _PYTHON_BODIES:
            return None
        body = header.end()
        masks.append((header.start(1) - 2, body - 1, "#"))

    at = body
    while at < len(cell):
        at = indent.end() if (indent := _INDENT.match(cell, at)) else at
        if found := _TIMED.match(cell, at):
            masks.append((at, found.end(), "pass;"))
        elif found := _COMMAND.match(cell, at):
            masks.append((at, found.end(), "pass" if len(found[0].split("\n")[0]) > 3 else "0"))
        elif found := _CAPTURED.match(cell, at):
            # IPython's name for an earlier result: a value that nothing is known about.
            masks.append((*found.span(1), "__" if len(found[1].split("\n")[0]) > 1 else "_"))
        at = _next_statement(cell, found.end() if found else at)

    pieces, done = [], 0
    for start, end, stand_in in masks:
        pieces += [cell[done:start], stand_in, re.sub(".", " ", cell[start + len(stand_in) : end])]
        done = end
    code = "".join(pieces) + cell[done:]
    if margin := _MARGIN.match(code, body):
        # Python counts a line's indentation from its last form feed.
        code = re.sub(f"(?m)^{margin[1]}", margin[1][1:] + "\f", code)
    return Masked(code, body, tuple(m[:2] for m in masks), bool(margin))


def _next_statement(cell: str, at: int) -> int:
    """Skip a logical line: inside brackets or a string, a leading `%` is no magic."""
    depth = 0
    for token in tokens(cell, at):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
        elif token[0] == "\n" and depth <= 0:
            return token.end()
    return len(cell)
