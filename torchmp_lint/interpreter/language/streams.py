"""Whether a DataLoader's worker takes its samples from a stream that may shard itself."""

from __future__ import annotations

import re

from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.frames import Loop
from ...timeline.values import Bound, Class, Function, Kind, Obj
from ..machine import Machine

_SAMPLES = re.compile("sample|random|draw", re.IGNORECASE)
_ADVANCE = ("builtins.iter", "builtins.next")


def note_iteration(m: Machine, value: Obj) -> None:
    """Called when the elements of a value of unknown type are asked for."""
    if value.kind is Kind.UNKNOWN and m.here.process.form is Form.LOADER and _is_source(m, value):
        m.here.process.reads_foreign_stream = True


def note_yield(m: Machine) -> None:
    """`while True: yield source.sample()` is such a stream."""
    here = m.here
    endless = (e.site.statement for e in here.loops if e.endless and e.site.frame is here.frame)
    if here.process.form is not Form.LOADER or (loop := next(endless, None)) is None:
        return
    for call, callee, _ in here.frame.calls:
        name = here.frame.unit.text(call.func).rpartition(".")[2]
        if loop.start <= call.start < loop.end and not isinstance(callee, Function | Bound | Class):
            here.process.reads_foreign_stream |= bool(_SAMPLES.search(name))


def _is_source(m: Machine, value: Obj) -> bool:
    """False for what is only indexed, or gone through in building one sample."""
    here, statement = m.here, m.here.frame.statement
    if isinstance(here.node, ir.Subscript):
        return False
    loops = here.loops[len(here.process.loops) :]
    if not loops:
        return True
    if value.process is here.process and any(map(_is_over_data, set(loops) & set(value.loops))):
        return False
    return statement is not None and any(
        (isinstance(node, ir.Yield) and (node.is_from or isinstance(statement, ir.For)))
        or here.frame.library_name(node) in _ADVANCE
        for node in ir.walk(statement, into_functions=False)
    )


def _is_over_data(loop: Loop) -> bool:
    """False for one that may only repeat the stream, as a loop over epochs does."""
    names = set(map(loop.site.frame.library_name, ir.walk(loop.site.node)))
    counts = not names.isdisjoint(("builtins.range", "itertools.count", "itertools.repeat"))
    return not loop.is_while and (not counts or "builtins.len" in names)
